"""Preconditioning for many sparse columns, of which a few are common: frequent words, or the coarser categories."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.losses import Squared
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, UnitCurvature, row_curvatures
from gradfit.engine.solvers.preconditioners.diagonal import Diagonal
from gradfit.engine.sources.memory import MemorySource


class TwoLevel(Diagonal):
    """Solves exactly for the ``head``, the columns with most curvature, and by the diagonal for what that leaves.

    With Q the inverse of the head's Gram matrix, D the diagonal and H the Hessian of the ``sampled`` rows, this is
    Q + (I − QH) D⁻¹ (I − HQ): Mandel's balancing preconditioner (1993). A diagonal is slow because rare columns move
    together, by topic or by group. The common columns span those directions, so taking them out mends it.
    """

    def __init__(self, hessian: Hessian, earlier: Diagonal | None, sampled: Objective, head: int) -> None:
        super().__init__(hessian, earlier, head)
        objective = hessian.objective
        squares = (self.diagonal - objective.ridge)[1:]
        # Columns are compared in the data's own units, as the penalty sees them.
        mass = np.log(abs(squares)) + 2 * np.log(objective.scaling.scale)
        columns = np.sort(np.argpartition(np.where(objective.free[1:], -mass, np.inf), head)[:head])
        self._head = np.concatenate([[0], columns + 1])

        quadratic = _frozen(Hessian(sampled, hessian.curvature))
        part = quadratic.restricted(columns)
        # Where the sample has missed some of a column's curvature, a penalty stands in for it.
        seen = Hessian(part, UnitCurvature(1)).margins()[1][0, 1:]
        l2 = objective.l2.copy()
        l2[columns] += np.maximum(squares[columns] - seen, 0.0) * part.scaling.scale**2
        self._quadratic = replace(quadratic, l2=l2)
        self._factor = CholeskyFactor(Hessian(replace(part, l2=l2[columns]), UnitCurvature(1)), part.free)

    def solve(self, gradient: Array, moving: Array | None = None) -> Array:
        coarse = self._on_head(gradient)
        fine = super().solve(gradient - self._times(coarse))
        return coarse + fine - self._on_head(self._times(fine))

    def _on_head(self, gradient: Array) -> Array:
        step = np.zeros_like(gradient)
        step[:, self._head] = self._factor.solve(gradient[:, self._head])
        return step

    def _times(self, direction: Array) -> Array:
        return self._quadratic.evaluate(direction).gradient


def _frozen(hessian: Hessian) -> Objective:
    """½ θᵀHθ as a least-squares objective, so that the fused pass gives Hθ as its gradient."""
    objective = hessian.objective
    [block] = objective.source.visit()
    rows = Block(block.dense, block.sparse, np.zeros(block.rows), row_curvatures(hessian))
    return replace(objective, source=MemorySource([rows]), loss=Squared())
