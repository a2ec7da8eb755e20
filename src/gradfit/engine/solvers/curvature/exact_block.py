"""Exact solves with part of the Hessian: a Gram matrix of some columns, beside a category of any size.

The category's own Hessian D is diagonal, or has one small block for each level if there are several classes. So it is
eliminated, which leaves the Schur complement G − CᵀD⁻¹C for the other columns. C is the block between the two.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array, SparseMatrix
from gradfit.engine.blocks.block import transposed
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, RowCurvature, class_pairs, gram
from gradfit.engine.solvers.curvature.partition import Partition

_NO_CURVATURE = 1e-14  # of a level's block, scaled to a unit diagonal. An eigenvalue under this is rounding error
_NESTED = 2e-10  # of a column's curvature. A Gram matrix can't resolve what the levels leave, if it is less
_FEW_NESTED = 32  # columns, which are quickly measured again
_DENSE_SHARE = 0.05  # a matrix that is fuller than this multiplies faster when dense


class ExactBlock:
    """The Hessian's inverse within the ``partition``, with every other parameter held still.

    inside:    (1 + columns,) the columns of theta that it covers.
    resolved:  (outputs, 1 + columns) those of their parameters with curvature, whose gradient a solve makes 0.
    held:      the columns of theta that lie within the levels, and that it never moves.
    factor:    of the Schur complement, over the intercept and ``partition.columns``.
    """

    def __init__(self, hessian: Hessian, partition: Partition, sums: tuple[Any, ...] | None = None) -> None:
        """``sums`` are those of ``_sums``, divided by the total weight, if the caller has them."""
        self.hessian, self.partition = hessian, partition
        objective = hessian.objective
        outputs, width = objective.shape
        self._kept, self._levels = np.concatenate([[0], partition.columns + 1]), partition.levels + 1
        self.inside = np.zeros(width, bool)
        self.inside[self._kept] = self.inside[self._levels] = True
        self.resolved = np.tile(self.inside, (outputs, 1))
        penalty = np.broadcast_to(hessian.penalty_curvature, objective.shape)

        if sums is None:
            size = outputs * (len(self._kept) ** 2 + outputs * len(self._levels) * (1 + objective.dense_columns))
            totals = objective.over_tiles(_sums, hessian.curvature, partition, vectors=outputs, result_size=size)
            sums = tuple(part / objective.total_weight for part in totals)
        matrix, *rest = sums
        matrix.flat[:: len(matrix) + 1] += penalty[:, self._kept].ravel()
        diagonal = matrix.diagonal().copy()
        if rest:
            cross, own = rest
            self._root, self.resolved[:, self._levels] = _inverse_roots(own, penalty[:, self._levels].T)
            self._cross = _compact(self._root @ cross)
            explained = self._cross.T @ self._cross
            matrix -= explained if isinstance(explained, np.ndarray) else explained.toarray()

        part = objective.of_columns(partition.columns)
        schur = _SchurComplement(part, hessian.curvature, (penalty - objective.ridge)[:, self._kept], block=self)
        # Coarser categories lie within the levels, and may have no curvature left. There can be thousands, too many to
        # measure again on the rows. So they are held still, and a duality gap checks that nothing is lost by it.
        left = (matrix.diagonal() < _NESTED * diagonal).reshape(part.shape).all(axis=0)
        held = left & (self._kept > objective.dense_columns)
        held &= np.count_nonzero(held) > _FEW_NESTED
        self.held, self.resolved[:, self._kept[held]] = self._kept[held], False
        self.factor = CholeskyFactor(schur, part.free & ~held, matrix, diagonal)
        self._dropped = np.unravel_index(self.factor.dropped, part.shape)
        self.resolved[self._dropped[0], self._kept[self._dropped[1]]] = False

    def solve(self, gradient: Array) -> Array:
        """H⁻¹g within the block, and 0 outside it."""
        solution = self.lifted(self.factor.solve(self._reduced(gradient[None])[0])[None])[0]
        if len(self._levels):
            solution[:, self._levels] += (self._root.T @ self._whitened(gradient[None])).reshape(len(gradient), -1)
        return solution

    def lifted(self, directions: Array) -> Array:
        """Directions of the Gram matrix's parameters, each with the move of the levels that best undoes it."""
        count, (outputs, width) = len(directions), self.hessian.objective.shape
        whole = np.zeros((count, outputs, width))
        whole[..., self._kept] = directions.reshape(count, outputs, len(self._kept))
        if len(self._levels) and count:
            undoing = self._root.T @ (self._cross @ directions.reshape(count, -1).T)
            whole[..., self._levels] = -undoing.T.reshape(count, outputs, -1)
        return whole

    def noise(self, outside: Array, value: float) -> Array:
        """The rounding error in a gradient after a solve, given that of the parameters which it doesn't resolve."""
        noise = np.where(self.resolved, 0.0, outside)
        noise[self._dropped[0], self._kept[self._dropped[1]]] += self.factor.null_noise(value)
        return noise

    def _reduced(self, gradients: Array) -> Array:
        """The transpose of ``lifted``, flattened."""
        reduced = gradients[..., self._kept].reshape(len(gradients), -1)
        return reduced - (self._cross.T @ self._whitened(gradients)).T if len(self._levels) else reduced

    def _whitened(self, gradients: Array) -> Array:
        """The levels' part of each gradient as a column, in coordinates where D is the identity."""
        part = gradients[..., self._levels].reshape(len(gradients), len(self._levels) * gradients.shape[1]).T
        return self._root @ part if len(self._levels) else part


@dataclass(frozen=True, eq=False, kw_only=True)
class _SchurComplement(Hessian):
    """Its weak directions are measured on the rows, with the levels moving along."""

    block: ExactBlock

    def along(self, directions: Array) -> tuple[Array, Array]:
        lifted = self.block.lifted(directions)
        form, product = self.block.hessian.along(lifted.reshape(len(lifted), -1))
        product = product.reshape(lifted.shape)
        # The levels' moves have rounding error of their own, whose curvature is taken out again.
        left = self.block._whitened(product)
        return form - left.T @ left, self.block._reduced(product)


def _sums(tile: Tile, curvature: RowCurvature, partition: Partition) -> tuple[Any, ...]:
    """G and, if there are levels, C and the blocks of D as (levels, outputs, outputs)."""
    h, part = curvature.at(tile), tile.of_columns(partition.columns)
    if not len(partition.levels):
        return (gram(part, h),)
    import scipy.sparse

    levels, outputs = tile.sparse_columns(partition.levels), len(h)
    counts, values = np.diff(levels.indptr), levels.data
    own, cross = np.zeros((len(partition.levels), outputs, outputs)), {}
    for a, b, weights in class_pairs(h):
        levels.data = values * np.repeat(weights, counts)
        own[:, a, b] = own[:, b, a] = np.bincount(levels.indices, levels.data * values, len(own))
        cross[a, b] = cross[b, a] = part.tdot_sparse(transposed(levels))
    grid = [[cross[a, b] for b in range(outputs)] for a in range(outputs)]
    return gram(part, h), np.block(grid) if part.sparse is None else scipy.sparse.block_array(grid, format="csr"), own


def _inverse_roots(blocks: Array, penalty: Array) -> tuple[SparseMatrix, Array]:
    """R with R·D·Rᵀ = I on the directions that have curvature, and whether each level has all that it can have."""
    import scipy.sparse

    levels, outputs = penalty.shape
    blocks[:, range(outputs), range(outputs)] += penalty
    sizes = blocks.diagonal(axis1=1, axis2=2)
    scale = np.where(sizes > 1e-300, 1 / np.sqrt(sizes + 1e-300), 0.0)
    if outputs == 1:
        return scipy.sparse.diags_array(scale[:, 0]).tocsr(), scale[:, 0] > 0
    values, vectors = np.linalg.eigh(blocks * scale[:, :, None] * scale[:, None, :])
    real = values > _NO_CURVATURE
    roots = (vectors * scale[:, :, None] * (real / np.sqrt(np.where(real, values, 1.0)))[:, None, :]).transpose(0, 2, 1)
    level, row, column = np.indices(roots.shape).reshape(3, -1)
    root = scipy.sparse.csr_array((roots.ravel(), (row * levels + level, column * levels + level)))
    return root, real.sum(axis=1) >= outputs - 1  # a shift common to the classes has no curvature


def _compact(matrix: Any) -> Any:
    full = not isinstance(matrix, np.ndarray) and matrix.nnz > _DENSE_SHARE * matrix.shape[0] * matrix.shape[1]
    return matrix.toarray() if full else matrix
