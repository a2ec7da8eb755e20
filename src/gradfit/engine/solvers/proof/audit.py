"""Whether a small Newton step really means that the optimum is near.

gᵀH⁻¹g / 2 is the excess only while the curvature holds. A row on its way to a perfect fit loses its curvature as it
goes, and may be hiding any amount of progress, or the lack of an optimum. So the step is tried on the rows that the
curvature came from: each must supply its share of the change in slope without losing much of its curvature.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.objective.curvature import LossCurvature, relative_moves
from gradfit.engine.solvers.metrics.sampling import Sample, leverage

_KEPT_CURVATURE = 0.6  # what an exponential tail keeps after a move of ½
# Along a direction with no optimum, the fading rows hold at least half of a unit of leverage.
_HARMLESS_LEVERAGE = 0.1


@dataclass(frozen=True)
class Audit:
    excess: float
    sound: bool


def audit(sample: Sample, measured: LossCurvature, theta: Array, step: Array, probes: Array) -> Audit:
    """Judge the Newton ``step`` from theta. It may come from curvature ``measured`` at an earlier point."""
    objective = sample.objective
    now = LossCurvature(objective.loss, theta)
    sums = objective.over_tiles(_audit, measured, now, step, probes, sample.chance, vectors=3 * len(theta))
    squares, fading = (total / objective.total_weight for total in sums)
    return Audit(0.5 * (squares + float((objective.ridge * step * step).sum())), fading <= _HARMLESS_LEVERAGE)


def _audit(
    tile: Tile, measured: LossCurvature, now: LossCurvature, step: Array, probes: Array, chance: Array | None
) -> tuple[float, float]:
    z = tile.scores(now.theta)
    h = now.at_scores(tile, z)
    old_h = h if measured.theta is now.theta and measured.damping == now.damping else measured.at(tile)
    slope_change = old_h * relative_moves(old_h, tile.dot(step))
    faded = h < 1e-3 * old_h
    moves = np.where(slope_change == 0, 0.0, slope_change / np.where(faded, old_h, h))
    squares = float((slope_change * moves).sum())

    if chance is not None:
        moves = moves / tile.own(chance)  # a drawn row must do the work of those it stands for
    # Just short of the step, which may end exactly on a kink in the loss.
    fading = now.at_scores(tile, z + 0.99 * moves) < _KEPT_CURVATURE * h
    fades = faded | fading & (abs(moves) > 1e-10 * (abs(z) + abs(tile.y)))
    rows = np.flatnonzero(fades.any(axis=0))
    if not len(rows):
        return squares, 0.0
    return squares, float((leverage(old_h[:, rows], tile.take(rows).dot(probes)) * fades[:, rows]).sum())
