"""A true bound on the excess, for any number of parameters: the objective less the value of a dual point.

The gap is a sum of Fenchel-Young gaps, one for each row and one for each coefficient, and none is negative. So it is
summed with no cancellation. If the dual point lies strictly inside the loss's domain, an optimum also exists.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import LEAST_DAMPING, LossCurvature, RowCurvature, relative_moves
from gradfit.engine.solvers.curvature.dual_point import DualPoint
from gradfit.engine.solvers.state import Step

KEPT_CURVATURE = 0.6  # what an exponential tail keeps after a move of ½. Newton's step along one is a move of 1
_SATURATED = 1e-9  # a row with less curvature than this is fitted so well that it may be running off
_SHORT_MOVE = 0.01  # a smooth loss's curvature changes by about this share along it, so no conjugate is needed
_SAFETY = 2.0  # rows are left out if this many times their change is too much, so that a second try succeeds


@dataclass(frozen=True, eq=False)
class Bound:
    """The ``excess`` is infinite where there is no bound. ``is_suspect`` if rows may be running off along the step."""

    excess: float
    step: Step
    is_suspect: bool = False


def duality_gap(objective: Objective, point: Point, dual: DualPoint) -> Bound:
    at = dual.curvature
    assert isinstance(at, LossCurvature)
    step = Step.downhill(point.gradient, -dual.direction)
    excess, blocked, saturated = _gap(objective, point, at, dual)
    if blocked:
        # Some slopes can't change as asked. Those rows keep their own, and the other rows make up for them.
        dual = dual.without_rows(point, _Unblocked(at, _SAFETY * dual.direction, objective.may_lack_optimum))
        excess, still_blocked, _ = _gap(objective, point, at, dual)
        excess = math.inf if still_blocked else excess
    return Bound(excess if excess >= 0 else math.inf if math.isnan(excess) else 0.0, step, bool(blocked or saturated))


def _gap(objective: Objective, point: Point, at: LossCurvature, dual: DualPoint) -> tuple[float, int, int]:
    penalty_gap, scale = objective.penalty.conjugate_gap(point.theta, dual.gradient, dual.noise, point.value)
    arguments = at, dual.curvature, dual.direction, scale, objective.may_lack_optimum
    row_gaps, blocked, saturated = objective.over_tiles(_row_gaps, *arguments, vectors=4 * len(point.theta))
    return penalty_gap + row_gaps / objective.total_weight, blocked, saturated


def _row_gaps(
    tile: Tile, at: LossCurvature, curvature: RowCurvature, direction: Array, scale: float, interior: bool
) -> tuple[float, int, int]:
    """The rows' weighted gaps, and the numbers of rows that are blocked and that are saturated."""
    h, loss = curvature.at(tile), at.loss
    saturated = int((h < _SATURATED * tile.weighted(tile.dense[:, 0])).any(axis=0).sum()) if interior else 0
    moves = relative_moves(h, tile.dot(direction))
    smooth = at.damping == LEAST_DAMPING and not (loss.goes_flat or loss.has_linear_tails)
    if scale == 1 and smooth and max(moves.max(), -moves.min()) < _SHORT_MOVE:
        return 0.5 * (1 + _SHORT_MOVE) * float((h * moves * moves).sum()), 0, saturated
    z = at.scores(tile)
    change, gaps = _changes(tile, at, z, h, moves, interior)
    blocked = int((~np.isfinite(gaps)).sum())
    if scale < 1:
        gaps = loss.conjugate_gap(z, tile.y, scale * change - (1 - scale) * tile.terms(loss, z)[1])
    return float(tile.weighted(gaps).sum()), blocked, saturated


def _changes(tile: Tile, at: LossCurvature, z: Array, h: Array, moves: Array, interior: bool) -> tuple[Array, Array]:
    """Each row's change in slope, and its gap. One that can't supply the change is blocked: its gap is infinite."""
    change = h * moves if tile.weights is None else h * moves / (tile.weights + (tile.weights == 0))
    gaps = at.loss.conjugate_gap(z, tile.y, change)
    if interior:
        fading = (
            (h > 0)
            & (at.at_scores(tile, z + moves) < KEPT_CURVATURE * h)
            & (at.loss.margins(moves, tile.y) > 0).any(axis=0)
        )
        gaps = np.where(fading.any(axis=0), np.inf, gaps)
    return change, gaps


@dataclass(frozen=True, eq=False)
class _Unblocked:
    """The loss's curvature in the rows that can supply their change along this direction, and 0 in the others."""

    curvature: LossCurvature
    direction: Array
    interior: bool

    def at(self, tile: Tile) -> Array:
        h = self.curvature.at(tile)
        moves = relative_moves(h, tile.dot(self.direction))
        gaps = _changes(tile, self.curvature, self.curvature.scores(tile), h, moves, self.interior)[1]
        return h * np.isfinite(gaps)
