"""The proximal Newton step under an L1 penalty, from the whole Hessian."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.penalties import least_subgradient

_JITTER = 1e-12  # of the diagonal; it turns an aliased direction into a long step, which ends at the first 0
_LENGTH_POWERS = np.linspace(1.0, 0.0, 8)[:, None]


def proximal_newton_step(
    objective: Objective, point: Point, hessian: Array, rank: int
) -> tuple[Array, float, float, Array]:
    """The move to the minimum of the quadratic model plus the L1 term, its slope, and its gain.

    Last comes the model's least subgradient there, which is 0 if the solve was exact.
    """
    theta, gradient = point.theta.ravel(), point.gradient.ravel()
    lasso = np.concatenate([objective.lasso] * len(point.theta))
    free = (objective.free & (hessian.diagonal() > 0).reshape(objective.shape)).ravel()
    found = _minimise_model(hessian, rank, gradient, theta, lasso, free)
    found[~free & (lasso > 0)] = 0.0
    move = found - theta
    product = hessian @ move
    slope = float(gradient @ move + lasso @ (abs(found) - abs(theta)))
    left = least_subgradient(found, gradient + product, lasso) * free
    gain = abs(slope + 0.5 * float(move @ product))
    return move.reshape(objective.shape), slope, gain, left.reshape(objective.shape)


def _minimise_model(hessian: Array, rank: int, gradient: Array, theta: Array, lasso: Array, free: Array) -> Array:
    """An active-set method that lets many coefficients enter or leave at once. Its solves are of the active size."""
    x, diagonal = theta.copy(), hessian.diagonal()
    solved, shed, penalised = False, len(x), lasso > 0
    for _ in range(100 + 4 * len(x)):
        slope = gradient + hessian @ (x - theta)
        subgradient = least_subgradient(x, slope, lasso)
        resting = (x == 0) & penalised
        [active] = (free & ~resting).nonzero()
        [waiting] = (free & resting & (abs(subgradient) > 1e-12 * lasso)).nonzero()
        if solved and not len(waiting):
            break
        # More active coefficients than the rank can only undo one another, a step at a time.
        room = max(int(solved), min(max(10, len(active)), rank - len(active))) if solved or shed > 1 else 0
        entering = (-(subgradient[waiting] ** 2) / diagonal[waiting]).argsort()[:room]
        moving = np.concatenate([active, waiting[entering]])
        signs = np.sign(np.where(resting, -subgradient, x)) * penalised
        while True:
            block = hessian[moving[:, None], moving]
            block.flat[:: len(moving) + 1] *= 1 + _JITTER
            move = -np.linalg.solve(block, subgradient[moving])
            backward = (x[moving] == 0) & (move * signs[moving] < 0)
            if not backward.any():
                break
            moving = moving[~backward]
        if solved and len(moving) == len(active):
            break

        start = x[moving]
        crossing = (start + move) * signs[moving] < 0
        solved = not crossing.any()
        if solved:
            x[moving] += move
            continue
        # The first zero is sure to be an improvement. Going further and clipping is often a larger one.
        reach = np.where(crossing, -start / move, np.inf)
        lengths = max(reach.min(), 1e-300) ** _LENGTH_POWERS
        lengths[0] = reach.min()
        moves = np.where(lengths >= reach, -start, lengths * move)
        changes = moves @ subgradient[moving] + 0.5 * ((moves @ block) * moves).sum(axis=1)
        x[moving] += moves[changes.argmin()]
        shed = int((x[moving] == 0).sum())
    return x
