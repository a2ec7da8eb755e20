"""Going downhill a step at a time. It knows nothing of when to stop."""

from __future__ import annotations

import math

from gradfit.engine.arrays import EPSILON
from gradfit.engine.objective import Point
from gradfit.engine.solvers.metrics import Metric, WideMetric
from gradfit.engine.solvers.steps import Step, backtrack

LEAST_TOL = 16 * EPSILON  # the objective itself is no more exact than this
_SLOW = 0.03  # a step that leaves more of the excess than this is slow
_MAX_STALLS = 12


class Walk:
    """The current ``point``, with the ``step`` proposed from it.

    rounding:  the excess that rounding the scores here would cause.
    goal:      the excess that is small enough.
    slow:      whether the last step gained little.
    """

    step: Step
    rounding: float
    goal: float
    slow: bool

    def __init__(self, metric: Metric, point: Point, tol: float) -> None:
        self.objective, self.metric, self.point, self.tol = metric.objective, metric, point, max(tol, LEAST_TOL)
        self._last_excess, self._stalls = math.inf, 0
        self._propose()

    def advance(self, retrying: bool = True) -> bool:
        """Take the step or, if it fails, learn from that and stay. False if there is no way on."""
        metric, point, step = self.metric, self.point, self.step
        if metric.steps > metric.max_steps or self._stalls > _MAX_STALLS:
            return False
        improvable = metric.sample.is_partial or not metric.is_fresh(point)
        trial, length = backtrack(self.objective, point, step, self._noise, 0.02 if improvable else 1e-40)
        if trial is None:
            if not (retrying and metric.after_failure(point, length)):
                return False
            self._last_excess = math.inf
        else:
            stalled = point.value - trial.value <= self._noise and step.excess > max(self.goal, self._last_excess / 2)
            self._stalls = self._stalls + 1 if stalled and not metric.sample.is_partial else 0
            metric.after_step(point, trial, length)
            self.point, self._last_excess = trial, step.excess
        self._propose()
        return True

    @property
    def is_at_bottom(self) -> bool:
        """Whether the step would gain too little to show in the value."""
        precision = 1e-13 if isinstance(self.metric, WideMetric) else EPSILON
        return self.step.excess <= precision * self.point.value + self.rounding

    def settle(self) -> None:
        """Take a step from the bottom, which doubles the coefficients' digits."""
        objective, point = self.objective, self.point
        last = Point(self.step.taken(point.theta), point.value, point.gradient)
        # Only a quadratic can be taken on trust: elsewhere a step that promises nothing may still be long, and harmful.
        if not objective.loss.quadratic or objective.has_lasso or isinstance(self.metric, WideMetric):
            last = objective.evaluate(last.theta)
        if last.value <= point.value + self._noise:
            self.point = last

    @property
    def _noise(self) -> float:
        """The rounding error in the value."""
        return LEAST_TOL * self.point.value + 2 * math.sqrt(abs(self.point.value) * self.rounding) + self.rounding

    def _propose(self) -> None:
        metric, point = self.metric, self.point
        self.step = metric.step(point)
        self.slow = self.step.excess > _SLOW * self._last_excess
        self.rounding = self.objective.rounding(point.theta, metric.preconditioner.diagonal)
        self.goal = max(self.tol * point.value, self.rounding) / (2 if metric.sample.is_partial else 1)
        if self.slow and self.step.excess > self.rounding and (better := metric.improved(point, self.step)):
            self.metric, self.step = better, better.step(point)
