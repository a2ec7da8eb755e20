"""LIBSVM and SVMlight text: a label, then index:value pairs."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gradfit.data.readers.files import File
from gradfit.engine.arrays import Array
from gradfit.engine.sources.threads import ordered_map
from gradfit.errors import InputError
from gradfit.output.wording import shown

MAX_INDEX = 50_000_000
PIECE = 1 << 20
_ASIDES = re.compile(rb"#[^\n]*|qid:\d+")
_ONE_A_LINE = bytes.maketrans(b" \t:", b"\n\n\n")
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_OPENING = re.compile(rf"\s*(?:{_NUMBER}(?:,\d+)*\s+)?(?:qid:\d+\s+)?\d+:{_NUMBER}(?:\s+\S+:\S*)*\s*")
_CLOCK = re.compile(r"\s*(?:\S+\s+)?\d\d?:[0-5]\d\s*")


@dataclass(frozen=True)
class SparseRows:
    """Rows in CSR form, with the indices as the file has them. A row without a label has NaN."""

    labels: Array
    values: Array
    indices: Array
    indptr: Array


def is_libsvm(file: File) -> bool:
    with closing(file.lines(1 << 14)) as text:
        lines = [line.partition("#")[0] for line in b"".join(islice(text, 2)).decode().split("\n")]
    lines = [line for line in lines if line.strip() and not re.fullmatch(rf"\s*{_NUMBER}\s*", line)]
    return bool(lines) and _OPENING.fullmatch(lines[0]) is not None and not all(map(_CLOCK.fullmatch, lines))


def read_libsvm(file: File, *, labelled: bool) -> Iterator[SparseRows]:
    line = 1
    with file.unchanging(), closing(file.lines(PIECE)) as texts:
        for text, rows in ordered_map(lambda text: (text, _parse(text, labelled)), texts):
            if rows is None:
                raise _fault(text, line, labelled, file.origin)
            yield rows
            line += text.count(b"\n")


def _parse(text: bytes, labelled: bool) -> SparseRows | None:
    """None if anything is amiss. Arrow parses the numbers, and the character on each side tells what they are."""
    data = b"\n" + text
    if b"#" in data or b"q" in data:
        data = _ASIDES.sub(b"", data)
    characters = np.frombuffer(data, np.uint8)
    colon = characters == ord(":")
    within = (characters > ord(" ")) & ~colon
    edges = np.flatnonzero(within[1:] != within[:-1])
    before, after = edges[::2], edges[1::2] + 1
    numbers = _numbers(data) if len(edges) else np.zeros(0)
    if numbers is None or len(numbers) != len(before) or not np.isfinite(numbers).all():
        return None
    is_index, is_value = colon[after], colon[before]
    is_label = ~(is_index | is_value)
    opens = np.zeros(len(numbers) + 1, bool)
    opens[np.searchsorted(before, np.flatnonzero(characters == ord("\n")))] = True
    opens = opens[:-1]
    pairs = np.flatnonzero(is_index)
    paired = len(pairs) == np.count_nonzero(colon) == np.count_nonzero(is_value) and not (is_index & is_value).any()
    if not paired or (is_label & ~opens).any() or (labelled and (opens & ~is_label).any()):
        return None
    indices, values = numbers[pairs], numbers[pairs + 1]
    if ((indices < 0) | (indices > MAX_INDEX) | (indices != np.floor(indices))).any():
        return None
    starts = np.flatnonzero(opens)
    indptr = np.append(np.searchsorted(pairs, starts), len(pairs)).astype(np.int32)
    keys = np.repeat(np.arange(len(starts)) * (MAX_INDEX + 1.0), np.diff(indptr)) + indices
    if (np.diff(keys) <= 0).any():
        order = np.argsort(keys)
        if not np.diff(keys[order]).all():
            return None
        indices, values = indices[order], values[order]
    return SparseRows(np.where(is_label[starts], numbers[starts], np.nan), values, indices.astype(np.int32), indptr)


def _numbers(data: bytes) -> Array | None:
    import pyarrow
    import pyarrow.csv

    from gradfit.data.readers.arrow import cells_of

    try:
        parsed = pyarrow.csv.read_csv(
            pyarrow.BufferReader(data.translate(_ONE_A_LINE)),
            pyarrow.csv.ReadOptions(column_names=["number"], use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(quote_char=False),
            pyarrow.csv.ConvertOptions(column_types={"number": pyarrow.float64()}, null_values=[]),
        )
    except pyarrow.ArrowInvalid:
        return None
    return cells_of(parsed["number"]).numbers


def _fault(text: bytes, line: int, labelled: bool, origin: str) -> InputError:
    """Find the first faulty line by halving, and say what is wrong with it."""
    lines = text.split(b"\n")
    while len(lines) > 1:
        half = len(lines) // 2
        if _parse(b"\n".join(lines[:half]) + b"\n", labelled) is None:
            lines = lines[:half]
        else:
            lines, line = lines[half:], line + half
    return InputError(f"{origin}, line {line}: {_reason(lines[0].decode(), labelled)}.")


def _reason(line: str, labelled: bool) -> str:
    words = _ASIDES.sub(b"", line.encode()).decode().split() or [line]
    if labelled or ":" not in words[0]:
        label = words.pop(0)
        if not re.fullmatch(_NUMBER, label):
            return f"the label {shown(label)} is not one finite number"
    seen = set()
    for word in words:
        pair = re.fullmatch(rf"(\d{{1,30}}):({_NUMBER})", word)
        if not pair or not np.isfinite(float(pair[2])):
            return f"{shown(word)} is not an index and a finite value, as in 3:0.5"
        if int(pair[1]) > MAX_INDEX:
            return f"the index in {shown(word)} is above the limit of {MAX_INDEX:,}"
        if int(pair[1]) in seen:
            return f"index {pair[1]} appears twice"
        seen.add(int(pair[1]))
    return f"{shown(line)} is not a label followed by index:value pairs"
