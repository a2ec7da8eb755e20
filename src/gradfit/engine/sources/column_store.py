"""A copy of some standardised columns, each in one piece, for methods that work a column at a time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numba import uint64

from gradfit.engine.arrays import Array
from gradfit.engine.blocks import rows
from gradfit.engine.blocks.block import Block, stack
from gradfit.engine.blocks.columns import select_columns
from gradfit.engine.blocks.jit import helper, kernel, summing_helper
from gradfit.engine.blocks.tile import Scaling, Tile
from gradfit.engine.sources.base import Source

_BYTES_PER_VALUE, _BYTES_PER_ROW = 12, 100  # a value with its row's index; a row's target, score, curvature and move


class ColumnStore:
    """Holds the intercept's column, and those that are fetched, within the source's spare memory.

    Column j of theta has ``counts[j]`` entries from ``starts[j]``. ``indices`` gives their rows, unless it is full.
    """

    def __init__(self, source: Source, scaling: Scaling) -> None:
        self._source, self._scaling, self.rows = source, scaling, source.rows
        room = max(0, source.spare_bytes - _BYTES_PER_ROW * source.rows) // _BYTES_PER_VALUE
        size = min(room, source.entries + source.rows)
        # Only the pages that are written to take memory.
        self.values, self.indices = np.empty(size), np.empty(size, np.uint32)
        self.starts, self.counts = np.zeros((2, 1 + source.columns), np.uint64)
        self._missing = np.ones(source.columns, bool)
        self.values[: self.rows], self.counts[0], self._used = 1.0, self.rows, self.rows

    def fetch(self, columns: Array) -> bool:
        """Copy those of these sorted columns of X that are missing. Says whether there was room."""
        columns, source = columns[self._missing[columns]], self._source
        if not len(columns):
            return self._used <= len(self.values)
        if not source.in_memory and self._used + source.reduce(_size, columns) > len(self.values):
            return False
        blocks = source.reduce(_selected, columns, source.is_large)
        width = blocks[0].dense.shape[1]
        counts = np.full(len(columns), self.rows)
        counts[width:] = 0
        for block in blocks:
            if block.sparse is not None:
                counts[width:] += np.bincount(block.sparse.indices, minlength=len(columns) - width)
        ends = self._used + np.cumsum(counts)
        if ends[-1] > len(self.values):
            return False
        self.starts[columns + 1], self.counts[columns + 1], self._missing[columns] = ends - counts, counts, False
        scaling, places = self._scaling.of_columns(columns), self.starts[columns[width:] + 1]
        dense = self.values[self._used :][: width * self.rows].reshape(width, self.rows)
        for block in blocks:
            part = dense[:, block.first :][:, : block.rows]
            np.multiply(block.dense.T - scaling.centre[:width, None], scaling.inverse_scale[:width, None], out=part)
            if block.sparse is not None:
                arguments = scaling.centre[width:], scaling.inverse_scale[width:], places, self.values, self.indices
                _transpose(*rows.csr_parts(block.sparse), block.first, *arguments)
        self._used = int(ends[-1])
        return True

    def scores(self, theta: Array) -> Array:
        """Xθ as (outputs, rows). Every column with a nonzero coefficient must have been fetched."""
        z = np.zeros((len(theta), self.rows))
        outputs, columns = theta.nonzero()
        _scores(
            self.values, self.indices, self.starts[columns], self.counts[columns], outputs, theta[outputs, columns], z
        )
        return z


def rows_without_columns(source: Source) -> Tile:
    """Every row's target, weight and offset, in main memory."""
    none = np.empty(0, np.intp)
    return Tile(stack(source.reduce(_selected, none, False)), Scaling(np.empty(0), np.empty(0)), compiled=True)


def _selected(block: Block, columns: Array, large: bool) -> list[Block]:
    return [replace(select_columns(block, columns, large), extras={}).on_host()]


def _size(block: Block, columns: Array) -> int:
    return select_columns(block, columns).entries


@kernel
def _transpose(
    data: Array,
    indices: Array,
    indptr: Array,
    first: int,
    centre: Array,
    inverse_scale: Array,
    places: Array,
    values: Array,
    value_rows: Array,
) -> None:
    for row in range(len(indptr) - 1):
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            j = indices[entry]
            values[places[j]], value_rows[places[j]] = (data[entry] - centre[j]) * inverse_scale[j], first + row
            places[j] += uint64(1)


@kernel
def _scores(values: Array, indices: Array, starts: Array, counts: Array, outputs: Array, coef: Array, z: Array) -> None:
    for c in range(len(coef)):
        add_column(values, indices, starts[c], counts[c], coef[c], z[outputs[c]])


@helper
def add_column(values: Array, indices: Array, start: int, count: int, factor: float, vector: Array) -> None:
    if count == len(vector):
        for i in range(count):
            vector[i] += factor * values[start + i]
    else:
        for entry in range(start, start + count):
            vector[indices[entry]] += factor * values[entry]


@summing_helper
def weighted_dot(values: Array, indices: Array, start: int, count: int, weights: Array, vector: Array) -> float:
    total = 0.0
    if count == len(vector):
        for i in range(count):
            total += values[start + i] * weights[i] * vector[i]
    else:
        for entry in range(start, start + count):
            total += values[entry] * weights[indices[entry]] * vector[indices[entry]]
    return total
