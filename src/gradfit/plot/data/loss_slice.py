"""The objective over a plane, from one pass over the data.

On a plane, a row is only its score at the origin and how far each axis moves that score. The pass sums the gradient
and the curvature along the axes, which for squared loss is the whole surface. For other losses it also keeps those few
numbers for each row, or for a sample of the rows, and the surface is drawn from them.
"""

from __future__ import annotations

import math

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import Loss
from gradfit.engine.objective.curvature import LossCurvature, relative_moves
from gradfit.engine.sources.threads import ordered_map
from gradfit.model.result import Model
from gradfit.plot.data.planes import Plane
from gradfit.plot.data.runs import training_of

_SCORES = 7_000  # rows × outputs in a sample
_LEAST_ROWS = 200
_CHUNK = 1 << 14  # scores at a time; the formula's temporaries then stay in the cache


class LossSlice:
    """``excess(points)`` is the objective there less the objective at the plane's origin.

    centre:     (axes,) the origin's coordinates.
    curvature:  (axes, axes) the Hessian at the origin.
    sampled:    how many rows stand for the data, or None if all are used.
    """

    def __init__(self, model: Model, plane: Plane) -> None:
        training = training_of(model, "surface")
        problem = training.problem
        objective = self._objective = problem.objective
        loss, source, weight = objective.loss, objective.source, objective.total_weight
        theta = self._theta = objective.scaling.from_data_units(plane.origin)
        directions, axes = objective.scaling.from_data_units(plane.directions), len(plane.basis)
        if plane.follows:
            intercepts = np.zeros((loss.outputs, *objective.shape))
            intercepts[:, :, 0] = np.eye(loss.outputs)
            directions = np.concatenate([directions, intercepts[np.unique(np.nonzero(plane.basis)[1])]])

        share = 0.0 if loss.quadratic else max(_SCORES // loss.outputs, _LEAST_ROWS) / source.rows
        share = 1.0 if share > 0.7 else share
        vectors = (1 + len(directions)) * loss.outputs
        value, slope, form, parts = objective.over_tiles(_sums_along, loss, theta, directions, share, vectors=vectors)
        expected = model.objective if plane.origin is model.parameters else training.optimum_objective
        self.value = float(value / weight + objective.penalty(theta))
        if not math.isclose(self.value + problem.targets.saturated, expected, rel_tol=1e-9):
            problem.require_unchanged(plane.origin, expected)

        mix = np.eye(axes, len(directions))
        if plane.follows:
            mix[:, axes:] = -np.linalg.lstsq(form[axes:, axes:], form[axes:, :axes])[0].T
        self._directions = np.tensordot(mix, directions, 1)
        ridged = (objective.ridge * self._directions).reshape(axes, -1)
        self._ridge_form = ridged @ self._directions.reshape(axes, -1).T
        self._slope = mix @ slope / weight + ridged @ theta.ravel()
        self.curvature = mix @ form @ mix.T / weight + self._ridge_form
        self.centre = plane.coordinates(plane.origin)
        self._kinked = np.nonzero(self._directions.any(axis=0) * objective.lasso)

        self.sampled, self.cost = None, len(self._kinked[0]) / 8
        if parts:
            self._z, shifts, self._y, weights = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
            self._shifts, self._weights = np.tensordot(mix, shifts, 1), weights / weight
            self.sampled = len(self._y) if share < 1 else None
            self.cost += self._z.size
            # The rows' own slope gives way to that of all the data, so a sample can't shift the optimum.
            values, slopes, _ = loss.terms(self._z, self._y)
            self._base = values @ self._weights
            self._slope -= (self._shifts * slopes).sum(axis=1) @ self._weights

    def excess(self, points: Array) -> Array:
        """(..., axes) to (...). It takes time in proportion to ``cost`` for each point."""
        steps = (points - self.centre).reshape(-1, len(self.centre))
        chunks = np.array_split(steps, min(len(steps), 1 + int(len(steps) * self.cost) // _CHUNK))
        with np.errstate(all="ignore"):
            excess = np.concatenate(list(ordered_map(self._excess, chunks)))
        return np.where(np.isfinite(excess), excess, np.inf).reshape(points.shape[:-1])

    def _excess(self, steps: Array) -> Array:
        loss = self._objective.loss
        form = self.curvature if loss.quadratic else self._ridge_form
        excess = steps @ self._slope + 0.5 * ((steps @ form) * steps).sum(axis=1)
        if not loss.quadratic:
            excess += loss.values(self._z + np.tensordot(steps, self._shifts, 1), self._y) @ self._weights - self._base
        if len(self._kinked[0]):
            coef = self._theta[self._kinked]
            moved = coef + steps @ self._directions[:, self._kinked[0], self._kinked[1]]
            excess += (abs(moved) - abs(coef)) @ self._objective.lasso[self._kinked[1]]
        return excess


def _sums_along(
    tile: Tile, loss: Loss, theta: Array, directions: Array, share: float
) -> tuple[float, Array, Array, list[tuple[Array, ...]]]:
    """Sums of the value, and of the slope and curvature along the directions, with about ``share`` of the rows."""
    z, shifts = tile.scores(theta), tile.dot(directions)
    value, slope, curvature = loss.terms(z, tile.y)
    h = tile.weighted(LossCurvature(loss, theta).floored(value, slope, curvature))
    rooted = np.sqrt(h) * relative_moves(h, shifts)
    flat = rooted.reshape(len(shifts), -1)
    sums = float(tile.weighted(value).sum()), to_host((shifts * tile.weighted(slope)).sum(axis=(1, 2)))
    if not share:
        return *sums, to_host(flat @ flat.T), []

    weights = to_host(tile.weighted(tile.xp.ones(tile.rows)))
    chance = (weights > 0).astype(np.float64)
    if share < 1 and weights.any():
        # Half by weight and half by curvature along each direction, so that a rare flag's rows are kept.
        bends = to_host((rooted * rooted).sum(axis=1))
        bends = (bends / np.maximum(bends.sum(axis=1, keepdims=True), 1e-300)).mean(axis=0)
        chance = np.minimum(share * tile.rows * (weights / weights.sum() + bends) / 2, 1.0)
    rows = np.flatnonzero(np.random.default_rng(tile.block.first).random(tile.rows) < chance)
    kept = [to_host(part[..., tile.xp.asarray(rows)]) for part in (z, shifts, tile.y)]
    return *sums, to_host(flat @ flat.T), [(*kept, weights[rows] / chance[rows])]
