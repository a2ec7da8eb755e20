"""Preconditioning for more columns than a Gram matrix can hold."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective
from gradfit.engine.objective.curvature import Hessian

_LEAST_SHARE = 0.03  # of its earlier curvature, that a column keeps
_TEXT_ENTRIES = 16  # a sparse row with this many entries is more like a document than a few categories


class Diagonal:
    """Centres each column and scales it to unit curvature: the textbook's feature scaling, weighted by curvature.

    If a ``head`` is given, even of 0 columns, the diagonal of text is tempered for L-BFGS.
    """

    def __init__(self, hessian: Hessian, earlier: Diagonal | None = None, head: int | None = None) -> None:
        self.hessian = hessian
        objective = hessian.objective
        sums, squares = hessian.margins()
        if not np.isfinite(squares).all():
            objective.require_finite()
        self.diagonal = (squares + hessian.penalty_curvature).ravel()
        self._means = sums / (sums[:, :1] + 1e-300) * objective.free * objective.free[0]
        self._means[:, 0] = 0.0
        spread = np.maximum(squares - self._means * sums, 1e-12 * squares) + hessian.penalty_curvature
        if earlier is not None:
            # A column whose rows are all fitted for now would otherwise invite an enormous step.
            spread = np.maximum(spread, _LEAST_SHARE * earlier._spread * sums[:, :1] / earlier._spread[:, :1])
        self._spread: Array = spread
        self._inverse = np.where(objective.free & (spread > 1e-300), 1 / _tempered(spread, objective, head), 0.0)

    def solve(self, gradient: Array) -> Array:
        step = self._centred(gradient) * self._inverse
        step[:, 0] -= np.vecdot(self._means, step)
        return step

    def duality_gap(self, gradient: Array) -> float:
        """About what the duality gap will be: the excess if the penalised columns had only their L2 curvature."""
        centred = self._centred(gradient)
        return 0.5 * float(np.vdot(centred, centred * self._softness))

    @cached_property
    def _softness(self) -> Array:
        ridge = self.hessian.objective.ridge
        return np.where(ridge > 0, 1 / (ridge + 1e-300), self._inverse)

    def _centred(self, gradient: Array) -> Array:
        return gradient - self._means * gradient[:, :1]


def _tempered(spread: Array, objective: Objective, head: int | None) -> Array:
    """Words that share documents aren't independent, and scaling the rare ones up fully overshoots.

    On tf-idf rows, the square root of the diagonal takes a quarter to a half fewer passes than the diagonal. It is
    scaled to be right for the commonest words after the ``head``, which are dealt with elsewhere.
    """
    source = objective.source
    if head is None or not _TEXT_ENTRIES <= source.entries / source.rows <= source.columns / 10:
        return spread
    # The root is taken in the data's own units, except for columns that are measured in very different ones.
    scale = objective.scaling.scale
    root = np.sqrt(spread[:, 1:]) * np.clip(np.median(scale) / scale, 0.1, 10)
    commonest = np.quantile(
        spread[:, 1:] / (root + 1e-300), 1 - max(0.002, head / source.columns), axis=1, keepdims=True
    )
    return np.hstack([spread[:, :1], root * commonest])
