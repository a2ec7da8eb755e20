"""The inverse of the information matrix, which is the classical covariance at a dispersion of 1."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian
from gradfit.model.inference.fixed_effects import Levels
from gradfit.model.inference.separated_rows import Information

_SAFE_INFLATION = 1e4  # up to this variance inflation, a Gram matrix alone leaves eleven digits
_NEGLIGIBLE_MOVE = 1e-7  # in the scores; the errors change by about this share
_MAX_STEPS = 4  # Fisher scoring gains digits steadily, where Newton's method doubles them


@dataclass(frozen=True, eq=False)
class Inverse:
    """The inverse is rootᵀ · root, for theta. ``root`` and ``null`` are (directions, outputs, 1 + columns).

    null:    the directions that the rows say nothing about. Each moves one of the columns in ``dropped``.
    """

    theta: Array
    root: Array
    null: Array
    dropped: Array
    gram_is_enough: bool


def inverse_information(objective: Objective, theta: Array, levels: Levels | None, separating: Array | None) -> Inverse:
    """At the optimum near theta. With ``levels``, the directions are those of the columns before them."""
    theta, factor = _at_optimum(objective, theta, separating)
    basis = factor.basis
    delicate = (np.einsum("ij,ij->j", basis, basis) * factor.diagonal).max(initial=0) > _SAFE_INFLATION
    if delicate:
        basis = np.linalg.solve(np.linalg.cholesky(factor.hessian.along(basis)[0]), basis)
    root = basis.reshape(-1, *objective.shape) / math.sqrt(objective.total_weight)
    null, dropped = factor.null.reshape(-1, *objective.shape), factor.dropped % len(objective.free)
    if levels:
        own = root[:, 0, 1 : 1 + levels.first]
        root = np.tensordot(np.linalg.qr(own[:, own.any(axis=0)])[0].T, root, 1)
        null, dropped = null[dropped <= levels.first], dropped[dropped <= levels.first]
    return Inverse(theta, root, null, dropped, not levels and not delicate and objective.loss.outputs == 1)


def _at_optimum(objective: Objective, theta: Array, separating: Array | None) -> tuple[Array, CholeskyFactor]:
    """A fit within ``tol`` can be off by its square root, so some steps may come first."""

    def factored(theta: Array) -> CholeskyFactor:
        return CholeskyFactor(Hessian(objective, Information(objective.loss, theta, separating)), objective.free)

    start, factor = theta, factored(theta)
    if objective.loss.quadratic:
        return theta, factor
    point = objective.evaluate(theta)
    for _ in range(_MAX_STEPS):
        step = factor.solve(point.gradient)
        if np.vdot(step, point.gradient) <= _NEGLIGIBLE_MOVE**2 * factor.diagonal[0]:
            break
        if (trial := objective.evaluate(theta - step)).value > point.value * (1 + 1e-13):
            break
        point, theta = trial, theta - step
    if theta is start:
        return theta, factor
    del factor
    return theta, factored(theta)
