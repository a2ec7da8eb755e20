"""A chunk that barely moves the model needs only one Newton step, as in an extended Kalman filter.

Most chunks of a long stream are like that, and the step is a few array operations.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.losses import Loss
from gradfit.engine.online.prior import prior_strengths
from gradfit.engine.online.summary import Summary

# The most that the step may change a row's score. Within this a smooth loss's curvature changes by about a quarter at
# most, so a second step would gain little.
_SMALL_MOVE = 0.25
_LEAST_PAST = 2  # times the chunk's rows. With fewer behind it, the step would seldom be that small
_SLAB_VALUES = 32_000  # they stay in the cache


def after_one_step(past: Summary, block: Block, loss: Loss, l1: Array, l2: Array) -> Summary | None:
    """The summary with the chunk's rows added, or None if that takes the full optimizer."""
    has_unit_scores = (loss.classifies or loss.has_log_link) and loss.outputs == 1 and not loss.pilot
    if not has_unit_scores or past.is_diagonal or block.sparse is not None or l1.any():
        return None
    if past.rows < _LEAST_PAST * block.rows:
        return None
    summary = _with_expansion(past, block, loss)
    theta = summary.theta[0]
    ridge = np.concatenate([[0.0], summary.weight * l2 + prior_strengths(summary)])
    hessian = summary.curvature + np.diag(ridge)
    # A parameter that is absent, or that no row has touched, gets a row of the identity and so stays where it is.
    diagonal = hessian.diagonal()
    inverse = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    inverse[0] *= past.intercept
    scaled = hessian * inverse * inverse[:, None]
    np.fill_diagonal(scaled, 1.0)
    try:
        step = -inverse * np.linalg.solve(scaled, inverse * (summary.gradient[0] + ridge * theta))
    except np.linalg.LinAlgError:
        return None
    moves = block.dense @ step[1:] + (step[0] - past.centre @ step[1:])
    return summary.at((theta + step)[None]) if abs(moves).max() <= _SMALL_MOVE else None


def _with_expansion(past: Summary, block: Block, loss: Loss) -> Summary:
    """The summary plus the chunk's loss, expanded to second order where the summary is."""
    value, gradient, curvature = past.value, past.gradient.copy(), past.curvature.copy()
    distances, target, weight = past.distances.copy(), past.target, past.weight
    size = max(_SLAB_VALUES // past.theta.size, 2 * past.theta.size)
    for start in range(0, block.rows, size):
        slab = block.slab(start, start + size)
        weights = np.ones(slab.rows) if slab.weights is None else slab.weights
        rows = np.empty((past.theta.size, slab.rows))  # columns first, so that each operation runs along the rows
        rows[0] = 1.0
        np.subtract(slab.dense.T, past.centre[:, None], out=rows[1:])
        values, slopes, curvatures = loss.terms(past.theta @ rows, slab.y)
        value += float(values @ weights)
        gradient += (slopes * weights) @ rows.T
        spread = abs(rows[1:])
        distances[0] += spread @ weights
        distances[1] += np.square(spread, out=spread) @ weights
        rows *= np.sqrt(curvatures * weights)
        curvature += rows @ rows.T
        target, weight = target + float(slab.y @ weights), weight + float(weights.sum())
    sums: dict[str, Any] = {
        "value": value,
        "gradient": gradient,
        "curvature": curvature,
        "distances": distances,
        "target": target,
    }
    return replace(past, loss=loss, weight=weight, rows=past.rows + block.rows, **sums)
