"""The coordinates that a textbook run descends in, and where in them it starts."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.objective import Objective
from gradfit.engine.objective.curvature import Hessian, UnitCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.engine.rules import Rule
from gradfit.errors import InputError


def scaling_of(problem: Problem, scale: bool) -> Scaling:
    columns = len(problem.names)
    return textbook_scaling(problem.objective) if scale else Scaling(np.zeros(columns), np.ones(columns))


def textbook_scaling(objective: Objective) -> Scaling:
    """Mean 0 and standard deviation 1, with n − 1. Without an intercept there is no centring."""
    sums, squares = (part[0, 1:] for part in Hessian(objective, UnitCurvature(1)).margins())
    if not np.isfinite(squares).all():
        objective.require_finite()
    count = max(objective.total_weight, objective.source.rows, 2)
    variance = (squares - sums**2) * (count / (count - 1))
    spread = np.sqrt(np.where(variance > 1e-12 * squares, variance, squares))
    base = objective.scaling
    centre = (base.centre + sums * base.scale) * objective.free[0]
    return Scaling(centre, base.scale * np.where(objective.free[1:] & (spread > 0), spread, 1.0))


def starting_point(problem: Problem, rule: Rule, scaling: Scaling) -> Array:
    objective = problem.objective
    outputs, width = objective.shape
    if rule.start is None:
        return np.zeros(objective.shape)
    if isinstance(rule.start, str) and rule.start == "random":
        drawn = np.random.default_rng([rule.seed, 1]).standard_normal(objective.shape) * objective.free
        # On raw columns, unit coefficients could overflow an exponential before the first step.
        return (textbook_scaling(objective) if not rule.scale else scaling).to_data_units(drawn / np.sqrt(width))
    try:
        start = np.array(rule.start, dtype=np.float64).reshape(outputs, -1)
    except (TypeError, ValueError):
        start = np.empty((outputs, 0))
    if not problem.intercept and start.shape[1] == width - 1:
        start = np.hstack([np.zeros((outputs, 1)), start])
    if start.shape != objective.shape or not np.isfinite(start).all():
        each = f" for each of {outputs} classes" if outputs > 1 else ""
        raise InputError(
            f'start must be "random", or {width} finite numbers{each}: the intercept, then the coefficients.'
        )
    if start[:, 0].any() and not problem.intercept:
        raise InputError("start gives an intercept, but the model has none.")
    start[:, 0] += start[:, 1:] @ (objective.scaling.centre * problem.constant)
    return start * objective.free
