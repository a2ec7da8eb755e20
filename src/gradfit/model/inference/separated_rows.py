"""The rows that remain when those that are separated are left out. The other coefficients are estimated from them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array, namespace
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Scaling, Tile, tiles
from gradfit.engine.losses import Loss
from gradfit.engine.objective.curvature import LossCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.engine.outcome import Outcome
from gradfit.engine.solvers.driver import optimise
from gradfit.engine.sources.base import Source
from gradfit.model.inference.errors import ROUNDING
from gradfit.model.inference.weights import row_weights

_MAX_ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Information(LossCurvature):
    """The curvature that the model expects of each row.

    With several outputs, a row can be separated from some classes and not from others. Those that the ``separating``
    direction rules out have no curvature.
    """

    separating: Array | None = None

    def at_scores(self, tile: Tile, z: Array) -> Array:
        expected = self.loss.information(z, tile.y)
        if self.separating is not None:
            expected = expected * ~_gains(tile, self.loss, self.separating)
        return tile.weighted(expected)


def unit_direction(direction: Array) -> Array:
    return direction / abs(direction).max()


def remaining_rows(problem: Problem, outcome: Outcome, seed: int) -> tuple[Problem, Array] | None:
    """Their problem and its optimum, or None if no rows remain or it can't be found.

    One separating direction need not move every row that can be separated, so this repeats until a fit converges.
    """
    for _ in range(_MAX_ROUNDS):
        if outcome.status == "converged":
            return problem, outcome.optimum
        if outcome.separating_direction is None:
            break
        objective, direction = problem.objective, unit_direction(outcome.separating_direction)
        source = objective.source.transform(_without, objective.scaling, objective.loss, objective.large, direction)
        rest = reweighted(problem, source)
        if rest is None or rest.targets.weighted_rows == problem.targets.weighted_rows:
            break
        problem, outcome = rest, optimise(rest, 1e-10, seed)[0]
    return None


def reweighted(problem: Problem, source: Source) -> Problem | None:
    """The problem on the same rows, some of which have lost their weight. None if all have."""
    total, rows, saturated = source.reduce(_totals, problem.objective.loss)
    if not rows:
        return None
    targets = replace(
        problem.targets, source=source, total_weight=total, weighted_rows=rows, saturated=saturated / total
    )
    return replace(problem, objective=replace(problem.objective, source=source, total_weight=total), targets=targets)


def _gains(tile: Tile, loss: Loss, direction: Array) -> Array:
    return loss.margins(tile.dot(direction), tile.y) > ROUNDING


def _without(block: Block, scaling: Scaling, loss: Loss, large: bool, direction: Array) -> Block:
    parts = [_gains(tile, loss, direction).any(axis=0) for tile in tiles(block, scaling, large)]
    return replace(block, weights=row_weights(block) * ~namespace(block.y).concatenate(parts))


def _totals(block: Block, loss: Loss) -> tuple[float, int, float]:
    weights, saturated = row_weights(block), loss.saturated(block.y)
    return (
        float(weights.sum()),
        int(np.count_nonzero(weights)),
        0.0 if saturated is None else float(weights @ saturated),
    )
