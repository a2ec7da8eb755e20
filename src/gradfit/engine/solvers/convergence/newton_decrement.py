"""The excess from the whole Hessian: half the squared Newton decrement, gᵀH⁻¹g / 2, once it is shown to hold.

It holds only while the curvature does. A row on its way to a perfect fit loses its curvature as it goes, and may be
hiding any amount of progress, or the lack of an optimum. So the step is tried on the rows that the curvature came from:
each must supply its share of the change in slope without losing much of its curvature. Those changed slopes are a dual
point, and what the change costs the rows is the duality gap, to second order.
"""

from __future__ import annotations

import math

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import LossCurvature, relative_moves
from gradfit.engine.penalties import STRICT_NOISE
from gradfit.engine.solvers.convergence.duality_gap import KEPT_CURVATURE, Bound
from gradfit.engine.solvers.curvature.active_set import proximal_newton_step
from gradfit.engine.solvers.curvature.sampling import leverage
from gradfit.engine.solvers.state import Gram, Step

_HARMLESS_LEVERAGE = 0.1  # along a direction with no optimum, the fading rows hold at least half of a unit
_FADED = 1e-3  # of its measured curvature; a row with less left has faded already
_PROBES = 32  # random directions, which give a sum of leverages to within a quarter
_LEAST_MOVE = 1e-10  # of a score's size; a row that crosses a kink by less has only been rounded across it


def newton_decrement(objective: Objective, point: Point, gram: Gram) -> Bound:
    """The Hessian may have been measured at an earlier point."""
    sample, factor = gram.sample, gram.factor
    step, solved = _newton_step(objective, point, factor)
    smooth = objective.penalty.is_smooth
    if (sample.is_partial or not smooth) and factor.misses(solved, point.value, 1.0 if smooth else STRICT_NOISE):
        return Bound(math.inf, step)
    if objective.loss.quadratic and not sample.is_partial:
        return Bound(step.gain, step)
    measured, now = factor.hessian.curvature, LossCurvature(objective.loss, point.theta)
    assert isinstance(measured, LossCurvature)
    arguments = measured, now, step.direction, factor.probes(_PROBES, 0), sample.chance
    squares, fading = sample.objective.over_tiles(_try_step, *arguments, vectors=3 * len(point.theta))
    if not fading <= _HARMLESS_LEVERAGE * objective.total_weight:
        # Old curvature proves nothing about an optimum's existence: it must first be measured here.
        return Bound(math.inf, step, is_suspect=measured.theta is point.theta)
    excess = 0.5 * (squares / objective.total_weight + float(np.vdot(objective.ridge * step.direction, step.direction)))
    return Bound(max(excess, step.gain), step)


def _newton_step(objective: Objective, point: Point, factor: CholeskyFactor) -> tuple[Step, Array]:
    """With the gradient that the factor solved for, which must lie within the directions that it has."""
    if objective.penalty.is_smooth:
        return Step.downhill(point.gradient, factor.solve(point.gradient)), point.gradient
    # The active-set method can't see directions of tiny curvature. The factor can, so it does what was left undone.
    direction, slope, gain, left = proximal_newton_step(objective, point, factor.matrix, len(factor.basis))
    rest = Step.downhill(left, factor.solve(left))
    return Step(direction + rest.direction, slope + rest.slope, gain + rest.gain), left


def _try_step(
    tile: Tile, measured: LossCurvature, now: LossCurvature, step: Array, probes: Array, chance: Array | None
) -> tuple[float, float]:
    """Twice what the change in the slopes costs the rows, and the leverage of those that would lose curvature."""
    z = tile.scores(now.theta)
    h = now.at_scores(tile, z)
    old_h = h if measured.theta is now.theta and measured.damping == now.damping else measured.at(tile)
    slope_change = old_h * relative_moves(old_h, tile.dot(step))
    faded = h < _FADED * old_h
    moves = np.where(slope_change == 0, 0.0, slope_change / np.where(faded, old_h, h))
    if chance is not None:
        moves = moves / tile.own(chance)  # a drawn row must do the work of those it stands for
    squares = float((slope_change * moves).sum())

    # Just short of the step, which may end exactly on a kink in the loss.
    fading = now.at_scores(tile, z + 0.99 * moves) < KEPT_CURVATURE * h
    fades = faded | fading & (abs(moves) > _LEAST_MOVE * (abs(z) + abs(tile.y)))
    rows = np.flatnonzero(fades.any(axis=0))
    if not len(rows):
        return squares, 0.0
    return squares, float((leverage(old_h[:, rows], tile.take(rows).dot(probes)) * fades[:, rows]).sum())
