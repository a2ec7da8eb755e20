"""Preconditioning for few rows and very many columns, where the data's curvature has low rank."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import inverse_root
from gradfit.engine.objective.curvature import Hessian, row_curvatures
from gradfit.engine.solvers.curvature.diagonal import Diagonal

_MAX_ROWS = 3000  # their matrix is factored in under a second
_CELLS = 1 << 22  # of rows made dense at a time
_LEAST_RIDGE = 1e-7  # of the trace; the identity below cancels as many digits, and magnifies rounding error as much


def has_few_rows(objective: Objective, columns: int) -> bool:
    """Whether the row space is the smaller side, beside this many columns."""
    room = (max(objective.source.spare_bytes, 1 << 22) / 24) ** 0.5
    return objective.loss.outputs == 1 and objective.source.rows <= min(_MAX_ROWS, columns, room)


class RowSpace(Diagonal):
    """Inverts Λ + AᵀA through the rows × rows matrix I + AΛ⁻¹Aᵀ (Woodbury). Λ is the L2 term, kept above 0."""

    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        objective = hessian.objective
        rows, width = objective.source.rows, objective.shape[1]
        ridge = np.maximum(hessian.penalty_curvature.ravel(), _LEAST_RIDGE * max(1, width / rows) * self.diagonal)
        self._inverse_ridge = np.where(objective.free & (ridge > 1e-300), 1 / ridge, 0.0)
        self._roots = np.sqrt(row_curvatures(hessian) / objective.total_weight)
        self._rooted: Array | None = None
        if rows * width <= _CELLS:
            self._rooted = self._dense(np.arange(rows))
            self._rooted *= self._roots[:, None]
            self._rooted *= np.sqrt(self._inverse_ridge)
            kernel = self._rooted @ self._rooted.T
        else:
            parts = np.array_split(np.arange(rows), -(-rows * width // _CELLS))
            kernel = np.vstack([self._scores(self._dense(part) * self._inverse_ridge) for part in parts])
            kernel *= np.outer(self._roots, self._roots)
        kernel[np.diag_indices(rows)] += 1 + 1e-14 * kernel.diagonal()
        self._inverse_root = inverse_root(kernel)

    def solve(self, gradient: Array) -> Array:
        plain, root = gradient * self._inverse_ridge, np.sqrt(self._inverse_ridge)
        if self._rooted is not None:
            return plain - root * (
                (self._inverse_root @ (self._rooted @ (gradient[0] * root))) @ self._inverse_root @ self._rooted
            )
        whitened = self._inverse_root @ (self._roots * self._scores(plain)[0])
        per_row = self._roots * (whitened @ self._inverse_root)
        return plain - self._inverse_ridge * self.hessian.objective.over_tiles(_column_sums, per_row)

    def _dense(self, rows: Array) -> Array:
        objective = self.hessian.objective
        return Tile(objective.source.take(rows), objective.scaling, objective.large).to_dense()

    def _scores(self, directions: Array) -> Array:
        return np.hstack(self.hessian.objective.over_tiles(_scores, directions, vectors=len(directions)))


def _scores(tile: Tile, directions: Array) -> list[Array]:
    return [to_host(tile.dot(directions))]


def _column_sums(tile: Tile, per_row: Array) -> Array:
    return tile.tdot(tile.own(per_row))
