"""Array arithmetic on a few standardised rows at a time. The same code serves NumPy and CuPy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradfit.engine.arrays import Array, SparseMatrix, namespace, to_host
from gradfit.engine.blocks.block import Block, csr, transposed
from gradfit.engine.blocks.columns import select_columns
from gradfit.engine.blocks.compiled import kernels_for
from gradfit.engine.losses import Loss

_TILE_VALUES = 1 << 18  # small enough for the cache, and large enough to hide Python's overhead
_GPU_TILE_VALUES = 1 << 26
_DENSIFY_BELOW = 50_000  # cells; SciPy's overhead outweighs the zeros


@dataclass(frozen=True, eq=False)
class Scaling:
    """Column j is read as (x − centre[j]) / scale[j]. A sparse column has a centre only if every row stores it."""

    centre: Array
    scale: Array

    @cached_property
    def inverse_scale(self) -> Array:
        return 1.0 / self.scale

    @cached_property
    def remoteness(self) -> Array:
        """How far each column's centre is from 0 in its own scale, which sets its rounding error."""
        return np.concatenate([[0.0], abs(self.centre) * self.inverse_scale])

    def of_columns(self, columns: Array) -> Scaling:
        return Scaling(self.centre[columns], self.scale[columns])

    def to_data_units(self, theta: Array) -> Array:
        """Rows of [intercept, *coef] for the standardised columns, restated for the raw ones."""
        raw = theta.copy()
        raw[..., 1:] *= self.inverse_scale
        raw[..., 0] -= raw[..., 1:] @ self.centre
        return raw

    def from_data_units(self, raw: Array) -> Array:
        theta = raw.copy()
        theta[..., 0] += raw[..., 1:] @ self.centre
        theta[..., 1:] *= self.scale
        return theta


class Tile:
    """Standardised rows behind a column of ones. Vectors over the columns, or over the rows, lie on the last axis.

    Its arrays, and the results of ``dot``, are on the block's device. Its other results are in main memory.
    """

    def __init__(self, block: Block, scaling: Scaling, compiled: bool) -> None:
        self.block, self.scaling, self.compiled = block, scaling, compiled
        self.y, self.weights, self.offset, self.rows = block.y, block.weights, block.offset, block.rows
        self.xp = xp = namespace(block.dense)
        width = block.dense.shape[1]
        self._kernels = kernels_for(block.dense) if compiled else None
        if self._kernels and width:
            self.dense = self._kernels.standardised(block.dense, scaling.centre, scaling.inverse_scale)
        else:
            self.dense = xp.empty((block.rows, 1 + width), order="F")
            self.dense[:, 0] = 1.0
            if width:
                values = self.dense[:, 1:].T
                xp.subtract(block.dense.T, xp.asarray(scaling.centre[:width, None]), out=values)
                values *= xp.asarray(scaling.inverse_scale[:width, None])
        self.sparse = block.sparse
        if self.sparse is not None:
            # Sparse values stay unscaled where they can: scaling a vector is cheaper.
            centre, self._inverse_scale = scaling.centre[width:], scaling.inverse_scale[width:]
            if centre.any() or self.sparse.dtype != np.float64:
                self.sparse = self._with_values(self.sparse.data - centre[self.sparse.indices])
            if not compiled and block.rows * block.columns < _DENSIFY_BELOW:
                self.dense, self.sparse = np.hstack([self.dense, self.sparse.toarray() * self._inverse_scale]), None

    def take(self, rows: Array) -> Tile:
        return Tile(self.block.take(rows), self.scaling, self.compiled)

    def of_columns(self, columns: Array) -> Tile:
        """The same rows with only the columns at these sorted indices."""
        return Tile(select_columns(self.block, columns, self.compiled), self.scaling.of_columns(columns), self.compiled)

    def sparse_columns(self, columns: Array) -> SparseMatrix:
        """A standardised copy of some sparse columns that have no centre."""
        matrix = select_columns(self.block, columns, self.compiled).sparse
        assert matrix is not None
        values = matrix.data * self.scaling.inverse_scale[columns][matrix.indices]
        return csr(values, matrix.indices, matrix.indptr, len(columns))

    def to_dense(self) -> Array:
        """Only for tiles known to be small."""
        return self.dense if self.sparse is None else np.hstack([self.dense, self._scaled.toarray()])

    def signs(self) -> Tile:
        """The same rows with each standardised value replaced by its sign."""
        sparse = None if self.sparse is None else self._with_values(np.sign(self.sparse.data))
        block = Block(np.sign(self.dense[:, 1:]), sparse, self.y)
        return Tile(block, Scaling(np.zeros(block.columns), np.ones(block.columns)), self.compiled)

    def dot(self, vectors: Array) -> Array:
        """Xv: (..., columns) to (..., rows)."""
        if self.sparse is None and vectors.ndim <= 2:
            return self.xp.asarray(vectors) @ self.dense.T
        flat, width = vectors.reshape(-1, vectors.shape[-1]), self.dense.shape[1]
        product = self.xp.asarray(flat[:, :width]) @ self.dense.T
        if self.sparse is not None and flat[:, width:].any():
            product += (self.sparse @ (flat[:, width:] * self._inverse_scale).T).T
        return product.reshape(*vectors.shape[:-1], self.rows)

    def scores(self, theta: Array) -> Array:
        return self.with_offset(self.dot(theta))

    def with_offset(self, z: Array) -> Array:
        """Makes scores of Xθ, in place."""
        if self.offset is not None:
            z += self.offset
        if self.weights is not None:
            z[..., self.weights == 0] = 0.0  # a row without weight must not overflow
        return z

    def terms(self, loss: Loss, z: Array, y: Array | None = None) -> tuple[Array, Array, Array]:
        """``loss.terms`` for these rows, or for those of them with the targets ``y``."""
        y = self.y if y is None else y
        if not self._kernels:
            return loss.terms(z, y)
        if len(z) > 1:
            return self._kernels.softmax_terms(z, y)
        found = self._kernels.terms(loss.formula, loss.constant, z[0], y)
        return found[0], found[1:2], found[2:]

    def own(self, per_row: Array) -> Array:
        """This tile's part of a vector over all the rows of its source."""
        return self.xp.asarray(per_row[..., self.block.first : self.block.first + self.rows])

    def weighted(self, per_row: Array) -> Array:
        return per_row if self.weights is None else per_row * self.weights

    def tdot(self, vectors: Array) -> Array:
        """Xᵀr: (..., rows) to (..., columns)."""
        if self.sparse is None and vectors.ndim <= 2:
            return to_host(vectors @ self.dense)
        flat = vectors.reshape(-1, self.rows)
        product = to_host(flat @ self.dense)
        if self.sparse is not None:
            product = np.hstack([product, (transposed(self.sparse) @ flat.T).T * self._inverse_scale])
        return product.reshape(*vectors.shape[:-1], -1)

    def tdot_sparse(self, vectors: SparseMatrix) -> Array | SparseMatrix:
        """The same for a sparse (vectors, rows) matrix. The result is sparse if any of the columns are."""
        if self.sparse is None:
            return vectors @ self.dense
        import scipy.sparse

        return scipy.sparse.hstack([vectors @ self.dense, vectors @ self._scaled], format="csr")

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Σ weight · x and Σ weight · x² down each column: (sets, rows) to twice (sets, columns)."""
        squares = to_host(weights @ (self.dense * self.dense))
        if self.sparse is None:
            return self.tdot(weights), squares
        if not self.compiled or len(weights) > 1:
            rest = transposed(self._with_values(self._scaled.data**2)) @ weights.T
            return self.tdot(weights), np.hstack([squares, rest.T])
        from gradfit.engine.blocks import kernels, rows

        found = np.zeros((self.sparse.shape[1], 2))
        kernels.sparse_moments(
            *rows.csr_parts(self.sparse), rows.frozen(self._inverse_scale), rows.frozen(weights[0]), found
        )
        return np.hstack([weights @ self.dense, found.T[:1]]), np.hstack([squares, found.T[1:]])

    def row_squares(self, weights: Array) -> Array:
        """Σ weight · x² along each row: (columns,) to (rows,)."""
        width = self.dense.shape[1]
        total = (self.dense * self.dense) @ self.xp.asarray(weights[:width])
        return total if self.sparse is None else total + self._with_values(self._scaled.data**2) @ weights[width:]

    def gram(self, diagonal: Array) -> Array:
        """XᵀDX, for a diagonal D that is nowhere negative."""
        rooted = self.dense * np.sqrt(diagonal)[:, None]
        dense = to_host(rooted.T @ rooted)
        if self.sparse is None:
            return dense
        cross = transposed(self._scaled) @ (self.dense * diagonal[:, None])
        return np.block([[dense, cross.T], [cross, self._sparse_gram(diagonal)]])

    def _sparse_gram(self, diagonal: Array) -> Array:
        scaled = self._scaled
        if not self.compiled:
            weighted = self._with_values(scaled.data * np.repeat(diagonal, np.diff(scaled.indptr)))
            return (scaled.T @ weighted).toarray()
        from gradfit.engine.blocks import kernels, rows

        half = np.zeros((scaled.shape[1],) * 2)
        kernels.sparse_gram(*rows.csr_parts(scaled), rows.frozen(diagonal), half)
        return half + half.T

    @cached_property
    def _scaled(self) -> SparseMatrix:
        assert self.sparse is not None
        return self._with_values(self.sparse.data * self._inverse_scale[self.sparse.indices])

    def _with_values(self, data: Array) -> SparseMatrix:
        assert self.sparse is not None
        return csr(data, self.sparse.indices, self.sparse.indptr, self.sparse.shape[1])


def tiles(block: Block, scaling: Scaling, large: bool, vectors: int = 1, result_size: int = 0) -> Iterator[Tile]:
    """The block in pieces that leave room for ``vectors`` numbers a row, and that outweigh each piece's result.

    A small problem keeps its one standardised copy between passes. A large one is never copied whole.
    """
    if not large and block.rows * vectors <= 16 * _TILE_VALUES:
        kept = block.cache.get("tile")
        if kept is None or kept.scaling is not scaling:
            # A fresh view, so that block and tile don't hold each other.
            view = replace(block)
            kept = block.cache["tile"] = Tile(view, scaling, compiled=False)
        yield kept
        return
    room = _TILE_VALUES if isinstance(block.dense, np.ndarray) else _GPU_TILE_VALUES
    # Sparse values are read where they lie, so they take little room.
    per_row = 1 + block.dense.shape[1] + (block.entries - block.dense.size) / block.rows / 4 + 2 * vectors
    size = max(1, int(max(room, min(8 * result_size, 1 << 22)) / per_row))
    for start in range(0, block.rows, size):
        yield Tile(block.slab(start, start + size), scaling, compiled=large)
