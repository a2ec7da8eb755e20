"""The compiled loops over text. The arrays are those of ``text.Documents``."""

import math

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.jit import helper, kernel

SPACE, ALONE = 32, 1 << 31  # what every separator is folded to, and the flag on a character that is a word by itself
_NEW_LINE = 10
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing
_HALF = np.uint64(32)


@helper
def _mixed(state: np.uint64, value: int) -> np.uint64:
    state = (state ^ np.uint64(value)) * _ODD
    return (state ^ (state >> _HALF)) * _ODD + _HALF


@kernel
def count_phrases(
    characters: Array,
    stops: Array,
    table: Array,
    hashes: Array,
    spans: Array,
    latest: Array,
    ends: Array,
    phrases: Array,
    counts: Array,
) -> int:
    """Gives the number of distinct phrases, or −1 if ``hashes`` has no room for them.

    ``table`` is open-addressed, and holds 1 + a phrase's number. ``latest`` is where each phrase was last written.
    """
    mask, found, size, at = len(table) - 1, 0, 0, 0
    for document in range(len(stops)):
        stop, previous, previous_start, previous_stop = stops[document], _ODD, -1, -1
        while at < stop:
            if characters[at] == SPACE:
                at += 1
                continue
            start, word = at, _mixed(_ODD, characters[at])
            at += 1
            while characters[start] < ALONE and at < stop and characters[at] < ALONE and characters[at] != SPACE:
                word = _mixed(word, characters[at])
                at += 1
            for pair in range(1 + (previous_start >= 0)):
                key = _mixed(_mixed(previous, start > previous_stop), word) if pair else word
                slot = np.int64(key >> _HALF) & mask
                while table[slot] and hashes[table[slot] - 1] != key:
                    slot = (slot + 1) & mask
                if not table[slot]:
                    if found == len(hashes):
                        return -1
                    hashes[found], latest[found] = key, -1
                    spans[found, 0], spans[found, 1] = previous_start if pair else start, at
                    found += 1
                    table[slot] = found
                phrase = table[slot] - 1
                if latest[phrase] < ends[document]:
                    latest[phrase], phrases[size], counts[size] = size, phrase, 1
                    size += 1
                elif counts[latest[phrase]] < 0xFFFF:
                    counts[latest[phrase]] += 1
            previous, previous_start, previous_stop = word, start, at
        ends[document + 1] = size
    return found


@kernel
def spell(characters: Array, spans: Array, lines: Array) -> int:
    """Writes a line for each span, with one space for each run of them. Gives the number of characters written."""
    size = 0
    for phrase in range(len(spans)):
        for at in range(spans[phrase, 0], spans[phrase, 1]):
            if characters[at] != SPACE or characters[at - 1] != SPACE:
                lines[size] = characters[at] & (ALONE - 1)
                size += 1
        lines[size] = _NEW_LINE
        size += 1
    return size


@kernel
def count_rows(codes: Array, ends: Array, phrases: Array, found: Array) -> None:
    for code in codes:
        for at in range(ends[code], ends[code + 1]):
            found[phrases[at]] += 1


@kernel
def tf_idf(
    codes: Array,
    ends: Array,
    phrases: Array,
    counts: Array,
    columns: Array,
    idf: Array,
    first: int,
    values: Array,
    indices: Array,
    row_ends: Array,
) -> None:
    """``columns`` has each phrase's place in the vocabulary, or −1."""
    size = 0
    for row in range(len(codes)):
        squares = 0.0
        for at in range(ends[codes[row]], ends[codes[row] + 1]):
            column = columns[phrases[at]]
            if column >= 0:
                value = idf[column] if counts[at] == 1 else idf[column] * (1 + math.log(counts[at]))
                values[size], indices[size] = value, first + column
                squares += value * value
                size += 1
        scale = 1 / math.sqrt(squares)
        for at in range(row_ends[row], size):
            values[at] *= scale
        row_ends[row + 1] = size
