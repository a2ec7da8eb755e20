"""The inverse of the information matrix, which is the classical covariance at a dispersion of 1."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, RowCurvature, stored_curvature
from gradfit.engine.solvers.curvature.conjugate_gradients import closest
from gradfit.engine.solvers.curvature.partition import largest_category
from gradfit.engine.solvers.curvature.systems import newton_system
from gradfit.model.inference.separated_rows import Information

_SAFE_INFLATION = 1e4  # up to this variance inflation, a Gram matrix alone leaves eleven digits
_NEGLIGIBLE_MOVE = 1e-7  # in the scores; the errors change by about this share
_PROJECTED, _MAX_SOLVES = 1e-17, 3  # the squared residual, of a column's square, that leaves the errors seven digits
_ALIASED = 1e-10  # of a column's square; conjugate gradients may leave this much of one that the effects explain
_BYTES_PER_ROW = 32  # while the rows' information is stored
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


def inverse_information(objective: Objective, theta: Array, separating: Array | None, polish: bool) -> Inverse:
    """At theta or, to ``polish`` it, at the optimum nearby."""
    theta, factor = _at_optimum(objective, theta, separating, polish)
    basis = factor.basis
    delicate = (np.einsum("ij,ij->j", basis, basis) * factor.diagonal).max(initial=0) > _SAFE_INFLATION
    if delicate:
        basis = np.linalg.solve(np.linalg.cholesky(factor.hessian.along(basis)[0]), basis)
    root = basis.reshape(-1, *objective.shape) / math.sqrt(objective.total_weight)
    null, dropped = factor.null.reshape(-1, *objective.shape), factor.dropped % len(objective.free)
    return Inverse(theta, root, null, dropped, not delicate and objective.loss.outputs == 1)


def partial_inverse_information(objective: Objective, theta: Array, wanted: Array) -> Inverse:
    """For the ``wanted`` columns of theta, beside the intercept and the effects of large categories.

    By the Frisch-Waugh-Lovell theorem, it is that of what is left of each column once the solver's Newton system has
    fitted the effects to it. So each direction moves the effects too.
    """
    place = np.arange(len(objective.free))
    ordinary = np.isin(place, wanted[wanted > 0])
    columns, effects = np.flatnonzero(objective.free & ordinary), replace(objective, free=objective.free & ~ordinary)
    hessian = Hessian(objective, _for_many_passes(objective, theta))
    system = newton_system(Hessian(effects, hessian.curvature), largest_category(effects))
    directions, sizes = (1.0 * (columns[:, None] == place))[:, None], np.empty(len(columns))
    for index, direction in enumerate(directions):
        for attempt in range(_MAX_SOLVES):
            product = hessian.times_rows(direction)
            sizes[index] = sizes[index] if attempt else product[0, columns[index]]
            found = closest(system.iterates(product * effects.free))
            direction -= found.solution
            if found.size <= _PROJECTED * sizes[index]:
                break
    gram = hessian.along(directions[:, 0])[0] if len(columns) else np.empty((0, 0))
    mixing, kept = _gram_schmidt(gram, _ALIASED * sizes)
    directions = np.tensordot(mixing, directions, 1)
    root = directions[kept] / math.sqrt(objective.total_weight)
    return Inverse(theta, root, directions[~kept], columns[~kept], gram_is_enough=False)


def _for_many_passes(objective: Objective, theta: Array) -> RowCurvature:
    information, source = Information(objective.loss, theta), objective.source
    room = source.in_memory and _BYTES_PER_ROW * source.rows <= source.spare_bytes
    return stored_curvature(objective, information) if room else information


def _gram_schmidt(gram: Array, floor: Array) -> tuple[Array, Array]:
    """Orthonormal mixtures of the columns. A column with no more than its ``floor`` left gives a null direction."""
    mixing, kept = np.eye(len(gram)), np.zeros(len(gram), bool)
    for index, row in enumerate(mixing):
        row -= (kept[:index] * (mixing[:index] @ gram[index])) @ mixing[:index]
        if (left := row @ gram @ row) > floor[index]:
            row /= math.sqrt(left)
            kept[index] = True
    return mixing, kept


def _at_optimum(
    objective: Objective, theta: Array, separating: Array | None, polish: bool
) -> tuple[Array, CholeskyFactor]:
    """A fit within ``tol`` can be off by its square root, so some steps may come first."""

    def factored(theta: Array) -> CholeskyFactor:
        return CholeskyFactor(
            Hessian(objective, Information(objective.loss, theta, separating=separating)), objective.free
        )

    start, factor = theta, factored(theta)
    if objective.loss.quadratic or not polish:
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
