"""A loss's own constant, such as Huber's threshold, when none is given."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import Loss
from gradfit.engine.objective.problem import Problem
from gradfit.engine.solvers.driver import optimise

_MAX_ROWS = 200_000  # a median of this many rows is exact enough
_MAX_ROUNDS = 30
_SETTLED = 1e-3  # the relative change in the constant at which the rounds end


def with_fitted_constant(problem: Problem, unfitted: Loss, seed: int) -> tuple[Problem, Array]:
    """Alternate between the coefficients and the ``unfitted`` loss's constant. Also gives the last fit, as a start."""
    assert unfitted.pilot
    source = problem.objective.source
    rows = np.arange(source.rows)
    if source.rows > _MAX_ROWS:
        rows = np.sort(np.random.default_rng(seed).choice(source.rows, _MAX_ROWS, replace=False))
    tile = Tile(source.take(rows), problem.objective.scaling, compiled=False)
    parameters = optimise(problem.with_loss(unfitted.pilot), 1e-6, seed)[0].parameters
    previous = np.inf
    for _ in range(_MAX_ROUNDS):
        loss = unfitted.fitted_to(tile.scores(tile.scaling.from_data_units(parameters)), tile.y, tile.weights)
        problem = problem.with_loss(loss)
        if abs(loss.constant - previous) <= _SETTLED * loss.constant:
            break
        parameters, previous = optimise(problem, 1e-7, seed, parameters)[0].parameters, loss.constant
    return problem, parameters
