"""What a full fit leaves for ``partial_fit`` to carry on from. Few fits are carried on, so it must cost little."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.losses import Loss
from gradfit.engine.objective import Objective
from gradfit.engine.objective.curvature import Hessian, LossCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.engine.objective.used_columns import stored_columns
from gradfit.engine.online.summary import MAX_GRAM_PARAMETERS, Summary
from gradfit.engine.solvers.driver import Result

_CURVATURE_ROWS = 256  # enough for a mean to a tenth, which is closer than a diagonal comes to the Hessian
_MOMENT_VALUES = 150_000  # stored values of X. They take a millisecond or two


@dataclass(frozen=True, eq=False)
class FitRecord:
    """The mean loss near a fit's ``parameters``, as the optimizer had it: over the standardised columns.

    gradient:   without the penalty. None stands for minus the L2 penalty's, as at an optimum.
    curvature:  the Gram matrix, or else (2, 1 or outputs, 1 + columns) margins that ``output_factors`` multiply.
    """

    loss: Loss
    intercept: bool
    scaling: Scaling
    constant: Array
    parameters: Array
    l2: float | Array
    value: float
    gradient: Array | None
    curvature: Array
    output_factors: Array | None
    mean_target: float
    weight: float
    rows: int

    def summary(self) -> Summary:
        weight, scale = self.weight, np.concatenate([[1.0], self.scaling.scale])
        theta = self.scaling.from_data_units(self.parameters) / scale
        if self.gradient is None:
            gradient = np.column_stack([np.zeros(len(theta)), -self.l2 * theta[:, 1:]])
        else:
            gradient = self.gradient * scale
        filled = np.where(self.constant, 0.0, 1.0)  # roughly the share of the rows in which a column isn't 0
        if self.curvature.ndim == 2:
            scales = np.tile(scale, len(theta))
            curvature = self.curvature * np.outer(scales, scales)
        else:
            factors = 1.0 if self.output_factors is None else self.output_factors[:, None]
            curvature = self.curvature * np.stack([scale, scale**2])[:, None] * factors
            squares = self.curvature[1].sum(axis=0)
            if squares[0] > 0:
                filled = np.minimum(filled, squares[1:] / squares[0])
        distances = filled * np.stack([self.scaling.scale, self.scaling.scale**2])
        sums = weight * self.value, weight * gradient, weight * curvature, weight * distances
        return Summary(
            self.loss, self.intercept, self.scaling.centre, theta, *sums, weight * self.mean_target, weight, self.rows
        )


def record_of_fit(
    problem: Problem, parameters: Array, result: Result | None, growing: bool, moments: Array | None = None
) -> FitRecord:
    """Small data is measured again at ``parameters``. For large data, the optimizer's result and a sample must do.

    growing:  whether later rows may use more columns.
    moments:  the ``column_moments``, if they are known from another problem with the same X.
    """
    objective, diagonal = problem.objective, growing or parameters.size > MAX_GRAM_PARAMETERS
    gradient = factors = None
    if result is None or not objective.large:
        point = objective.evaluate(objective.scaling.from_data_units(parameters))
        hessian = Hessian(
            replace(objective, l2=np.zeros_like(objective.l2)), LossCurvature(objective.loss, point.theta)
        )
        curvature = np.stack(hessian.margins()) if diagonal else hessian.matrix()
        gradient = point.gradient - objective.ridge * point.theta
    else:
        point = result.point
        if result.factor and not diagonal:
            curvature = result.factor.matrix - np.diag(np.tile(objective.ridge, len(parameters)))
        else:
            curvature = column_moments(objective) if moments is None else moments
            factors = _mean_curvature(objective, parameters)
        if not objective.penalty.is_smooth:
            gradient = point.gradient - objective.ridge * point.theta
    return FitRecord(
        objective.loss,
        problem.intercept,
        objective.scaling,
        problem.constant,
        parameters,
        objective.l2 if np.ptp(objective.l2) else float(objective.l2[0]),
        float(point.value - objective.penalty(point.theta)),
        gradient,
        curvature,
        factors,
        float(objective.loss.mean(problem.targets.start)[0]),
        objective.total_weight,
        problem.targets.weighted_rows,
    )


def _sample(objective: Objective, rows: int) -> tuple[Block, Array]:
    """Rows at random, and weights for them that sum to 1."""
    count = objective.source.rows
    block = objective.source.take(np.sort(np.random.default_rng(0).choice(count, min(rows, count), replace=False)))
    weights = block.weights if block.weights is not None and block.weights.any() else np.ones(block.rows)
    return block, weights / weights.sum()


def column_moments(objective: Objective) -> Array:
    """(2, 1, 1 + columns): the standardised columns' means and mean squares, from a sample."""
    source, centre = objective.source, objective.scaling.centre
    block, weights = _sample(objective, max(_CURVATURE_ROWS, _MOMENT_VALUES * source.rows // (source.entries + 1)))
    width = block.dense.shape[1]
    dense = block.dense - centre[:width]
    parts = [np.ones((2, 1)), np.stack([weights @ dense, weights @ dense**2])]
    if (sparse := block.sparse) is not None:
        stored = sparse.data - centre[width:][sparse.indices]  # only a column that every row stores has a centre
        weighted = stored * np.repeat(weights, np.diff(sparse.indptr))
        parts.append(
            np.stack([np.bincount(sparse.indices, each, sparse.shape[1]) for each in (weighted, weighted * stored)])
        )
    moments, inverse = np.hstack(parts), objective.scaling.inverse_scale
    moments[0, 1:] *= inverse
    # The sample misses rare columns, but some row holds a value as large as a column's scale.
    moments[1, 1:] = np.maximum(moments[1, 1:] * inverse**2, objective.free[1:] / source.rows)
    return moments[:, None]


def _mean_curvature(objective: Objective, parameters: Array) -> Array:
    """(outputs,): the second derivative of a row's loss in each of its scores, from a sample."""
    block, weights = _sample(objective, _CURVATURE_ROWS)
    width = block.dense.shape[1]
    z = parameters[:, :1] + parameters[:, 1 : 1 + width] @ block.dense.T
    if block.sparse is not None:
        narrow, columns = stored_columns(block.sparse)
        z += (narrow @ parameters.T[1 + width + columns]).T
    h = objective.loss.terms(z, block.y)[2]
    return (h * (1 - h) if objective.loss.is_multiclass else h) @ weights
