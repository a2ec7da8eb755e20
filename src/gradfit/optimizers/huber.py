"""Huber's threshold, when none is given: it follows the residuals, so the target's units don't matter."""

from __future__ import annotations

import numpy as np

from gradfit.arrays import Array
from gradfit.blocks.tile import Tile
from gradfit.losses import Huber, Squared
from gradfit.objective.problem import Problem
from gradfit.optimizers.driver import optimise

_EFFICIENT = 1.345  # standard deviations; this keeps 95% of least squares' efficiency on normal noise
_NORMAL_MEDIAN = 0.6744897501960817  # of |r|, for a standard deviation of 1
_MAX_ROWS = 200_000
_MAX_ROUNDS = 30


def with_threshold(problem: Problem, seed: int) -> tuple[Problem, Array]:
    """Alternate between fitting and measuring the residuals' spread. Also gives the last fit, as a start."""
    source = problem.objective.source
    rows = np.arange(source.rows)
    if source.rows > _MAX_ROWS:
        rows = np.sort(np.random.default_rng(seed).choice(source.rows, _MAX_ROWS, replace=False))
    tile = Tile(source.take(rows), problem.objective.scaling, compiled=False)
    parameters = optimise(problem.with_loss(Squared()), 1e-6, seed)[0].parameters
    threshold, size = np.inf, float(np.average(abs(tile.y), weights=tile.weights))
    for _ in range(_MAX_ROUNDS):
        distances = abs(tile.scores(tile.scaling.from_data_units(parameters))[0] - tile.y)
        median = float(np.quantile(distances, 0.5, weights=tile.weights, method="inverted_cdf"))
        # Where most rows can be fitted exactly, the spread would shrink for ever.
        least = 1e-6 * float(np.average(distances, weights=tile.weights)) + 1e-10 * size or 1.0
        threshold, previous = max(_EFFICIENT * median / _NORMAL_MEDIAN, least), threshold
        problem = problem.with_loss(Huber(threshold))
        if abs(threshold - previous) <= 1e-3 * threshold:
            break
        parameters = optimise(problem, 1e-7, seed, parameters)[0].parameters
    return problem, parameters
