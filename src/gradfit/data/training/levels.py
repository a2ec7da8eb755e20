"""Counting the levels of a text column: exactly while they fit in memory, and by a sketch after that."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Collection

import numpy as np

from gradfit.engine.arrays import Array

_ENTRY_BYTES = 140  # for a level beside its text: its place in a dict, its number and its counts
_SKETCH_SIZE = 1 << 16  # the estimate's standard error is one over the root of this, or 0.4%
_SCRAMBLE = np.uint32(2654435761)  # Knuth's multiplier, as the checksums of consecutive ids are not spread evenly


class SeenLevels:
    """The levels of a text column so far, numbered as they first appeared. Number 0 is for missing values."""

    def __init__(self) -> None:
        self.numbers = {"": 0}
        self.counts = np.zeros(1, np.int64)
        self.size = 0  # an estimate, in bytes

    def add(self, levels: list[str], codes: Array) -> Array:
        """Count rows that have these positions among the levels. Returns their level numbers."""
        numbers, before = self.numbers, len(self.numbers)
        rows = np.array([numbers.setdefault(level, len(numbers)) for level in levels], np.int32)[codes]
        if len(numbers) > before:
            sample = levels[:: 1 + len(levels) // 200]
            self.size += (len(numbers) - before) * (_ENTRY_BYTES + sum(map(sys.getsizeof, sample)) // len(sample))
        if len(numbers) > len(self.counts):
            self.counts = np.append(self.counts, np.zeros(len(numbers), np.int64))
        np.add.at(self.counts, rows, 1)
        return rows

    @property
    def distinct(self) -> int:
        return int(np.count_nonzero(self.counts[1:]))

    @property
    def rows(self) -> int:
        """How many have a level."""
        return int(self.counts[1:].sum())

    def sketch(self) -> LevelSketch:
        sketch = LevelSketch()
        sketch.add(list(self.numbers), self.counts[: len(self.numbers)])
        return sketch

    def forget(self) -> None:
        """Free the spellings, once the encoding has them."""
        self.numbers, self.counts, self.size = {}, self.counts[:0].copy(), 0


class LevelSketch:
    """A K-minimum-values sketch: the smallest hashes of a column's levels show how many levels it has.

    The result doesn't depend on the order of the rows, or on how they are cut into parts.
    """

    def __init__(self) -> None:
        self._hashes = np.zeros(0, np.uint32)
        self.rows = 0

    def add(self, levels: Collection[str], counts: Array) -> None:
        """Count so many rows of each level."""
        used = (counts > 0) & np.fromiter(map(bool, levels), bool, len(levels))
        checksums = (zlib.crc32(level.encode(errors="surrogatepass")) for level in levels)
        self._keep(np.fromiter(checksums, np.uint32, len(levels))[used] * _SCRAMBLE)
        self.rows += int(counts[used].sum())

    def absorb(self, other: LevelSketch) -> None:
        self._keep(other._hashes)
        self.rows += other.rows

    @property
    def distinct(self) -> int:
        """A lower bound: the estimate less five standard errors."""
        if len(self._hashes) < _SKETCH_SIZE:
            return len(self._hashes)
        return int((_SKETCH_SIZE - 5 * _SKETCH_SIZE**0.5) * 2**32 / int(self._hashes[-1]))

    def _keep(self, hashes: Array) -> None:
        if len(self._hashes) == _SKETCH_SIZE:
            hashes = hashes[hashes < self._hashes[-1]]
        self._hashes = np.union1d(self._hashes, hashes)[:_SKETCH_SIZE].copy()
