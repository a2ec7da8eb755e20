"""Where the descent begins. Mini-batch before batch: at the sample's own optimum, if all the rows agree with it."""

from __future__ import annotations

from collections.abc import Callable

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.solvers.metrics import GramMetric, Metric

RoughSolver = Callable[[Objective, Array, float], Array]  # (objective, start, tol) to theta


def first_point(metric: Metric, start: Array, null_value: float, solve: RoughSolver, vetted: bool) -> Point:
    """It leaves the metric measured. Unless ``vetted``, the first sample is kept, however thin."""
    if not isinstance(metric, GramMetric):
        metric.measure(start)
        return metric.objective.evaluate(start)
    if metric.sample.is_partial and not start[:, 1:].any():
        theta = _sample_optimum(metric, start, solve)
        point = _vetted(metric, theta, start, null_value, solve) if vetted else metric.objective.evaluate(theta)
        if point.value < null_value:
            return point
    point = metric.objective.evaluate(start)
    metric.measure(start, vetted)
    return point


def _vetted(metric: GramMetric, theta: Array, start: Array, null_value: float, solve: RoughSolver) -> Point:
    """The first sample's optimum, theta, or else that of a second, drawn by importance.

    New rows are never measured at a theta that hasn't been tried on them, since they may overflow there.
    """
    if metric.is_thin():
        metric.draw(theta)
    else:
        point = metric.objective.evaluate(theta)
        expected = start.size / metric.plan.sample_size * point.value
        if point.value < null_value and metric.step(point).excess < 50 * expected:
            return point
        # The sample lacks rows that matter: rare outcomes, heavy weights or outliers.
        metric.measure(start, vetted=False)
        metric.draw(start)
    point = metric.objective.evaluate(_sample_optimum(metric, start, solve))
    if point.value < null_value and metric.is_thin():
        metric.redraw(point.theta)
    return point


def _sample_optimum(metric: GramMetric, start: Array, solve: RoughSolver) -> Array:
    sampled = metric.sample.objective
    if sampled.loss.quadratic:
        metric.measure(start, vetted=False)
        return metric.step(sampled.evaluate(start)).taken(start)
    # Beyond a fraction of the sample's own error, a closer solution is no better a start.
    theta = solve(sampled, start, 0.05 * sampled.shape[1] / sampled.source.rows)
    metric.measure(theta, vetted=False)
    return theta
