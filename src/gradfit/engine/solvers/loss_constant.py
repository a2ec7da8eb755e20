"""A loss's own constant, such as Huber's threshold or the negative binomial's shape, when none is given."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import Loss
from gradfit.engine.objective import Objective
from gradfit.engine.objective.problem import Problem
from gradfit.engine.solvers.driver import optimise

_MAX_ROWS = 200_000  # a median of this many rows is exact enough
_MAX_ROUNDS = 50
# The relative error in the constant at which the rounds end, and the tolerance of the fits between them.
_FROM_SAMPLE, _FROM_ALL_ROWS = (1e-3, 1e-7), (1e-8, 1e-12)


def with_fitted_constant(problem: Problem, unfitted: Loss, seed: int) -> tuple[Problem, Array]:
    """Alternate between the coefficients and the ``unfitted`` loss's constant. Also gives the last fit, as a start."""
    assert unfitted.pilot
    objective = problem.objective

    @cache
    def sample() -> Tile:
        rows = np.arange(objective.source.rows)
        if len(rows) > _MAX_ROWS:
            rows = np.sort(np.random.default_rng(seed).choice(len(rows), _MAX_ROWS, replace=False))
        return Tile(objective.source.take(rows), objective.scaling, compiled=False)

    parameters = optimise(problem.with_loss(unfitted.pilot), 1e-6, seed)[0].parameters
    loss, constant, change = unfitted, 0.0, 1.0
    for _ in range(_MAX_ROUNDS):
        theta = objective.scaling.from_data_units(parameters)
        exact = loss.refined(partial(_total, objective, theta))
        loss = exact or unfitted.fitted_to(sample().scores(theta), sample().y, sample().weights)
        problem, (least_error, tol) = problem.with_loss(loss), _FROM_ALL_ROWS if exact else _FROM_SAMPLE
        constant, change, last_change = loss.constant, abs(1 - constant / loss.constant), change
        # Maximum likelihood converges by a steady factor, so the changes show what the next would be. A median doesn't.
        if change * (min(1.0, change / last_change) if exact else 1.0) <= least_error:
            break
        parameters = optimise(problem, tol, seed, parameters)[0].parameters
    return problem, parameters


def _total(objective: Objective, theta: Array, task: Callable[..., Array], *args: Any) -> Array:
    return objective.over_tiles(_on_scores, theta, task, args)


def _on_scores(tile: Tile, theta: Array, task: Callable[..., Array], args: tuple[Any, ...]) -> Array:
    weights = None if tile.weights is None else to_host(tile.weights)
    return task(to_host(tile.scores(theta)), to_host(tile.y), weights, *args)
