"""Preconditioning for many sparse columns, of which a few are common: frequent words, or the coarser categories."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, LossCurvature, stored_curvature
from gradfit.engine.solvers.curvature.diagonal import Diagonal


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

        measured = hessian.curvature
        assert isinstance(measured, LossCurvature)
        curvature = stored_curvature(sampled, measured)
        part = sampled.restricted(columns)
        # Where the sample has missed some of a column's curvature, a penalty stands in for it.
        seen = Hessian(part, curvature).margins()[1]
        extra = np.zeros(objective.shape)
        extra[0, columns + 1] = np.maximum(squares[columns] - seen[0, 1:], 0.0)
        self._sampled = Hessian(sampled, curvature, extra)
        self._factor = CholeskyFactor(Hessian(part, curvature, extra[:, self._head]), part.free)

    def solve(self, gradient: Array) -> Array:
        coarse = self._on_head(gradient)
        fine = super().solve(gradient - self._sampled.times(coarse))
        return coarse + fine - self._on_head(self._sampled.times(fine))

    def _on_head(self, gradient: Array) -> Array:
        step = np.zeros_like(gradient)
        step[:, self._head] = self._factor.solve(gradient[:, self._head])
        return step
