"""A first look at the columns: where to centre them, how to scale them, and which are constant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import EPSILON, Array, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.columns import select_columns
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.sources.base import Source
from gradfit.errors import InputError

_PILOT_ROWS = 63
_PILOT_PLACES = np.sort(np.arange(_PILOT_ROWS) * 0.6180339887498949 % 1)


@dataclass
class FiniteCheck:
    """Looks for NaN and infinity in X, once. A pass that meets one calls it, so clean data isn't read for this."""

    source: Source
    names: Sequence[str]
    passed: bool = False

    def __call__(self) -> None:
        if not self.passed and (found := self.source.reduce(_first_not_finite)):
            row, column, value = found[0]
            raise InputError(f"Column {self.names[column]!r} holds {value} in row {row} (counting from 0).")
        self.passed = True


def _first_not_finite(block: Block) -> list[tuple[int, int, float]]:
    found = []
    bad = to_host(~np.isfinite(block.dense))
    if bad.any():
        row, column = np.argwhere(bad)[0]
        found.append((block.first + int(row), int(column), float(block.dense[row, column])))
    if block.sparse is not None and len(entries := np.flatnonzero(~np.isfinite(block.sparse.data))):
        row = np.searchsorted(block.sparse.indptr, entries[0], side="right") - 1
        column = block.dense.shape[1] + block.sparse.indices[entries[0]]
        found.append((block.first + int(row), int(column), float(block.sparse.data[entries[0]])))
    return sorted(found)[:1]


def column_statistics(source: Source, intercept: bool, require_finite: FiniteCheck) -> tuple[Scaling, Array, int]:
    """A scaling that outliers don't sway, a mask of the columns that can add nothing, and the number that are dense.

    It need only be rough, as the optimizer undoes what is left: a few rows' medians will do. All the rows are read
    only for the columns that look constant in those few, and for sparse ones.
    """
    pilot = source.take(_spread(source.rows))
    if pilot.weights is not None and pilot.weights.any():
        pilot = pilot.take(np.flatnonzero(pilot.weights))
    width = pilot.dense.shape[1]
    centre, scale = np.zeros(source.columns), np.zeros(source.columns)
    filled = np.arange(width)
    if pilot.sparse is not None:
        scale[width:], counts = source.reduce(_sparse_sizes, source.is_large, merge=_merge_sparse_sizes)
        filled = np.concatenate([filled, width + np.flatnonzero(counts == source.rows)])
        pilot = select_columns(pilot, filled)

    values = pilot.to_dense()
    if not np.isfinite(values.sum() + scale.sum()):
        require_finite()
    if intercept:
        values.sort(axis=0)
        centre[filled] = values[len(values) // 2]
    scale[filled] = _typical(abs(values - centre[filled]))

    rounding = 4 * EPSILON * abs(centre)
    flat = filled[scale[filled] <= rounding[filled]]
    if len(flat):
        high, negated_low = source.reduce(_extremes, flat, merge=lambda left, right: np.maximum(left, right))
        if not np.isfinite(high + negated_low).all():
            require_finite()
        if intercept:
            centre[flat] = np.clip(centre[flat], -negated_low, high)
        scale[flat] = np.maximum(high - centre[flat], negated_low + centre[flat])
    constant = scale <= np.maximum(rounding, 1e-300)
    scale[constant] = np.maximum(abs(centre[constant]), 1.0)
    return Scaling(centre, scale), constant, width


def _spread(rows: int) -> Array:
    """A few row indices, spread by the golden ratio so that no period in the data matches them."""
    if rows <= 2 * _PILOT_ROWS:
        return np.arange(rows)
    return (_PILOT_PLACES * rows).astype(np.intp)


def _typical(distances: Array) -> Array:
    """The median of each column's nonzero values, or 0."""
    distances.sort(axis=0)
    zeros = (distances == 0).sum(axis=0)
    return distances[(zeros + len(distances) - 1) // 2, np.arange(distances.shape[1])]


def _extremes(block: Block, columns: Array) -> Array:
    chosen = block if len(columns) == block.columns else select_columns(block, columns)
    values = chosen.dense if chosen.sparse is None else chosen.to_dense()
    if block.weights is not None:
        values = values[block.weights > 0]
    if not len(values):
        return np.full((2, len(columns)), -np.inf)
    return np.stack([to_host(values.max(axis=0)), -to_host(values.min(axis=0)).astype(np.float64)])


def _sparse_sizes(block: Block, large: bool) -> tuple[Array, Array]:
    """Each sparse column's greatest magnitude in the rows that have weight, and how many rows store it."""
    matrix = block.sparse
    assert matrix is not None
    found = np.zeros((matrix.shape[1], 2))
    if large:
        from gradfit.engine.blocks import kernels, rows

        kernels.sparse_sizes(*rows.csr_parts(matrix), rows.row_data(block)[1], found)
    else:
        counted = slice(None) if block.weights is None else np.repeat(block.weights > 0, np.diff(matrix.indptr))
        np.maximum.at(found[:, 0], matrix.indices[counted], abs(matrix.data[counted].astype(np.float64)))
        found[:, 1] = np.bincount(matrix.indices, minlength=len(found))
    return found[:, 0], found[:, 1]


def _merge_sparse_sizes(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.maximum(left[0], right[0]), left[1] + right[1]
