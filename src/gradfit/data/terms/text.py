"""Free text as tf-idf of words and of pairs of words. In a script without spaces, each character is a word."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gradfit.data.terms.expressions import Columns, Expression
from gradfit.data.types.cells import Cells
from gradfit.data.types.numerals import Markers
from gradfit.engine.arrays import Array, SparseMatrix
from gradfit.engine.blocks.block import csr

_UNSPACED = (
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan and Burmese
    (0x1780, 0x17FF),  # Khmer
    (0x2E80, 0x312F),  # radicals, kana and bopomofo
    (0x31F0, 0x9FFF),  # Chinese characters
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
)


class Documents(NamedTuple):
    """Some rows of text, counted. A phrase is a word or a pair of words, and is known everywhere by a 64-bit hash.

    codes:                  each row's document. Equal cells share one.
    ends, phrases, counts:  as in a CSR matrix, each document's phrases and how often it has them.
    hashes, spans:          for each phrase, its hash, and where it starts and stops in ``characters``.
    """

    codes: Array
    ends: Array
    phrases: Array
    counts: Array
    hashes: Array
    spans: Array
    characters: Array

    @classmethod
    def of(cls, cells: Cells, markers: Markers) -> Documents:
        texts, codes = cells.distinct()
        longest = 2 + max(map(len, markers.spellings))  # with a space on each side
        return cls.counted(["" if len(text) <= longest and text in markers else text for text in texts], codes)

    @classmethod
    def counted(cls, texts: Sequence[str], codes: Array) -> Documents:
        from gradfit.data.terms.text_kernels import count_phrases

        if not unicodedata.is_normalized("NFC", whole := "".join(texts)):
            whole = "".join(texts := [unicodedata.normalize("NFC", text) for text in texts])
        stops = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
        characters = _folded(np.frombuffer(whole.encode("utf-32-le", "surrogatepass"), np.uint32))
        ends, most = np.zeros(len(texts) + 1, np.int64), 2 * len(characters)
        phrases, counts = np.empty(most, np.int32), np.empty(most, np.uint16)
        room, found = 1 << max(8, (len(characters) // 8).bit_length()), -1
        while found < 0:  # the hash table was too small
            table, hashes, spans = (
                np.zeros(2 * room, np.int32),
                np.empty(room, np.uint64),
                np.empty((room, 2), np.int64),
            )
            latest = np.empty(room, np.int64)
            found = count_phrases(characters, stops, table, hashes, spans, latest, ends, phrases, counts)
            room *= 4
        for array in (phrases, counts):
            array.resize(ends[-1], refcheck=False)
        return cls(
            codes.astype(np.int32), ends, phrases, counts, hashes[:found].copy(), spans[:found].copy(), characters
        )

    def frequencies(self) -> Array:
        """How many of the rows have each phrase."""
        from gradfit.data.terms.text_kernels import count_rows

        found = np.zeros(len(self.hashes), np.int64)
        count_rows(self.codes, self.ends, self.phrases, found)
        return found

    def spelled(self, phrases: Array) -> list[str]:
        from gradfit.data.terms.text_kernels import spell

        spans = self.spans[phrases]
        lines = np.empty(int((spans[:, 1] - spans[:, 0]).sum()) + len(spans), np.uint32)
        return lines[: spell(self.characters, spans, lines)].tobytes().decode("utf-32-le").split("\n")[:-1]


@dataclass(frozen=True, eq=False)
class Text:
    """A row's value for a phrase is (1 + log of its count) × its ``idf``, and each row is then scaled to length 1."""

    name: str
    expression: Expression
    words: tuple[str, ...]
    idf: Array

    @cached_property
    def hashes(self) -> Array:
        documents = Documents.counted(self.words, np.empty(0))
        # A pair is counted after its two words, so a vocabulary's entry is the last phrase of its own text.
        return np.append(documents.hashes[documents.phrases], np.uint64(0))[documents.ends[1:] - 1]

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        order = self.hashes.argsort().astype(np.int32)
        return self.hashes[order], order

    def matrix(self, columns: Columns, first: int, width: int) -> SparseMatrix:
        """A CSR matrix of this width, in which the vocabulary starts at column ``first``."""
        from gradfit.data.terms.text_kernels import tf_idf

        documents = Documents(**columns.documents(self.expression[1]))
        known, order = self._sorted
        places = places_among(known, documents.hashes)
        most = int(np.diff(documents.ends)[documents.codes].sum())
        index = np.int32 if most < 2**31 else np.int64
        values, indices, ends = np.empty(most), np.empty(most, index), np.zeros(columns.rows + 1, index)
        tf_idf(*documents[:4], np.where(places < 0, -1, order[places]), self.idf, first, values, indices, ends)
        for array in (values, indices):
            array.resize(ends[-1], refcheck=False)
        return csr(values, indices, ends, width)


def places_among(known: Array, hashes: Array) -> Array:
    """Each hash's place among sorted ones, or −1. Looking for them in order keeps the search in the cache."""
    order, places = hashes.argsort(), np.empty(len(hashes), np.intp)
    places[order] = known.searchsorted(hashes[order]).clip(max=len(known) - 1)
    return np.where(known[places] == hashes, places, -1)


def is_unspaced(character: str) -> bool:
    return any(low <= ord(character) <= high for low, high in _UNSPACED)


@cache
def _fold_table() -> Array:
    """For each code point, what it is folded to. An entry is 0 until its character has been met."""
    return np.zeros(0x110000, np.uint32)


def _folded(characters: Array) -> Array:
    table = _fold_table()
    folded = table.take(characters)
    if folded.all():
        return folded
    for point in np.flatnonzero(np.bincount(characters[folded == 0])).tolist():
        table[point] = _fold(chr(point))
    return table.take(characters)


def _fold(character: str) -> int:
    """Lower case and narrow. Letters, digits and accents make words, and a symbol such as $ or an emoji is one."""
    from gradfit.data.terms.text_kernels import ALONE, SPACE

    if len(narrow := unicodedata.normalize("NFKC", character)) == 1:
        character = narrow
    character = character.lower()[0]
    group = unicodedata.category(character)
    if group[0] in "LNM":
        return ord(character) | ALONE * is_unspaced(character)
    return ord(character) | ALONE if group in ("So", "Sc") else SPACE
