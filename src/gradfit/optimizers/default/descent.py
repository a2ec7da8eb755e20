"""The default optimizer's loop: step downhill until the answer passes its audit, or is shown not to exist."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradfit.arrays import EPSILON, Array
from gradfit.objective import Objective, Point
from gradfit.objective.curvature import LEAST_DAMPING, Hessian, LossCurvature
from gradfit.optimizers.default import lasso
from gradfit.optimizers.default.audit import Audit, audit
from gradfit.optimizers.default.diagonal import Diagonal
from gradfit.optimizers.default.metric import Metric
from gradfit.optimizers.default.separation import Escape, find_escape, separating_columns, separating_iterate
from gradfit.optimizers.default.steps import Step, backtrack
from gradfit.optimizers.default.whitening import Whitening

LEAST_TOL = 16 * EPSILON  # the objective itself is no more exact than this
_POLISHED_ENTRIES = 8_000_000  # up to here, going on to rounding error takes only milliseconds
_MAX_STEPS, _MAX_WIDE_STEPS, _MAX_ROUGH_STEPS = 400, 10_000, 12
_PATIENCE = 200  # steps; an infimum can be slow to approach, so after these a simple cause is looked for
_SLOW = 0.03  # a step that leaves more of the excess than this is slow


@dataclass(frozen=True, eq=False)
class Verdict:
    """Where the descent ended. ``rounding`` is the excess that rounding the scores there would cause."""

    point: Point
    excess: float
    rounding: float
    converged: bool
    escape: Escape | None
    metric: Metric
    columns: Array | None = None  # those that the metric covers, if not all


class Descent:
    """Iterate over it for the points on the way down. ``verdict`` is set once they run out.

    ``null_value`` is the objective without X. A ``rough`` descent only seeks a good start, and proves nothing.
    """

    def __init__(
        self,
        objective: Objective,
        start: Array,
        null_value: float,
        tol: float,
        rng: np.random.Generator,
        rough: bool = False,
    ) -> None:
        self.objective, self.start, self.null_value, self.rough = objective, start, null_value, rough
        self.tol = max(tol, LEAST_TOL)
        self.polishing = tol <= 1e-8 and objective.source.entries <= _POLISHED_ENTRIES
        self.rng = rng
        self.verdict: Verdict
        self._converged = False
        self._escape: Escape | None = None
        self._next_exact_solve = 0

    @cached_property
    def metric(self) -> Metric:
        return Metric(self.objective, 1e-14 if self.polishing else self.tol, self.rng)

    def finished(self) -> Verdict:
        for _ in self:
            pass
        return self.verdict

    def __iter__(self) -> Iterator[Point]:
        objective, metric = self.objective, self.metric
        point = self._first_point()
        if point.theta is not self.start:
            yield point
        previous, stalls, rounds, polished = np.inf, 0, 0, 0
        while True:
            step = metric.step(point)
            slow = step.excess > _SLOW * previous
            rounding = objective.rounding(point.theta, metric.preconditioner.diagonal)
            noise = LEAST_TOL * point.value + 2 * np.sqrt(point.value * rounding) + rounding
            goal = max(self.tol * point.value, rounding) / (2 if metric.sample.is_partial else 1)
            if slow and step.excess > rounding and metric.when_slow(point, step):
                step = metric.step(point)
            # Without an optimum the value may fall to 0, and no excess would ever be small beside it.
            adrift = slow and objective.may_lack_optimum and step.excess <= max(self.tol, 1e-9) * self.null_value
            if not self._converged and (step.excess <= goal or adrift):
                step = self._examine(point, step, goal)
            elif objective.may_lack_optimum and point.value * objective.source.rows < 0.1 and objective.loss.classifies:
                self._escape = separating_iterate(objective, point.theta)
            if rounds == _PATIENCE and objective.may_lack_optimum and not self._escape:
                self._escape = separating_columns(objective)
            excess = step.excess

            if self._converged:
                polished += 1
                if not self.polishing or polished > max(12, rounds / 3):
                    break
                if excess <= (1e-13 if metric.wide else EPSILON) * point.value + rounding:
                    # Too small a gain to show in the value, but it doubles the coefficients' digits. Only a quadratic
                    # can be taken on trust: elsewhere a step that promises nothing may still be long, and harmful.
                    last = Point(step.taken(point.theta), point.value, point.gradient)
                    if not objective.loss.quadratic or objective.has_lasso or metric.wide:
                        last = objective.evaluate(last.theta)
                    if last.value <= point.value + noise:
                        point = last
                        yield point
                    break
            rounds += 1
            limit = _MAX_ROUGH_STEPS if self.rough else _MAX_WIDE_STEPS if metric.wide else _MAX_STEPS
            if self._escape or max(rounds, metric.steps) > limit + metric.wide_steps or stalls > 12:
                break

            improvable = metric.sample.is_partial or not metric.is_fresh(point)
            trial, length = backtrack(objective, point, step, noise, 0.02 if improvable else 1e-40)
            if trial is None:
                if self._converged or not metric.after_failure(point, point.theta, length):
                    break
                previous = np.inf
                continue
            stalled = point.value - trial.value <= noise and excess > max(goal, 0.5 * previous)
            stalls = stalls + 1 if stalled and not metric.sample.is_partial else 0
            metric.after_step(point, trial, length)
            point, previous = trial, excess
            yield point
        if objective.may_lack_optimum and not (self._converged or self._escape or self.rough):
            self._escape = separating_columns(objective)
        self.verdict = Verdict(point, excess, rounding, self._converged, self._escape, metric)

    def _first_point(self) -> Point:
        """Mini-batch before batch: the sample's own optimum, if it beats the start on all the rows."""
        objective, metric = self.objective, self.metric
        if metric.sample.is_partial and not self.start[:, 1:].any():
            theta = self._sample_optimum()
            if not metric.draws or self.rough:
                point = objective.evaluate(theta)
                expected = self.start.size / metric.size * point.value
                if point.value < self.null_value and (self.rough or metric.step(point).excess < 50 * expected):
                    return point
                if not self.rough:
                    # The sample lacks rows that matter: rare outcomes, heavy weights or outliers.
                    metric.measure(self.start, vetted=False)
                    metric.redraw(self.start)
            if not self.rough:
                point = objective.evaluate(self._sample_optimum())
                if point.value < self.null_value:
                    return point
        point = objective.evaluate(self.start)
        metric.measure(point.theta, vetted=not self.rough)
        return point

    def _sample_optimum(self) -> Array:
        metric, sampled, theta = self.metric, self.metric.sample.objective, self.start
        if sampled.loss.quadratic:
            if not metric.draws:
                metric.measure(theta, vetted=not self.rough)
            return metric.step(metric.sample.objective.evaluate(theta)).taken(theta)
        # Beyond a fraction of the sample's own error, a closer solution is no better a start.
        tol = 0.05 * self.objective.shape[1] / sampled.source.rows
        rough = Descent(sampled, theta, sampled.value_of_intercept(theta), tol, metric.rng, rough=True)
        theta = rough.finished().point.theta
        metric.measure(theta, vetted=not self.rough)
        return theta

    def _examine(self, point: Point, step: Step, goal: float) -> Step:
        """The optimum seems near. Settle whether it is, and give the step to take next with its true excess."""
        objective, metric = self.objective, self.metric
        if self.rough:
            self._converged = step.excess <= goal
            return step
        if metric.damping > LEAST_DAMPING:
            metric.damping = LEAST_DAMPING
            metric.measure(point.theta)
            step = metric.step(point)
        if isinstance(metric.preconditioner, Diagonal):
            return self._examine_wide(point, step, goal, metric.preconditioner)

        whitening = metric.preconditioner
        if metric.sample.is_partial and _slopes_where_flat(point, whitening):
            metric.redraw(point.theta)
            return metric.step(point)
        if objective.has_lasso:
            newton, left = lasso.proximal_newton_step(objective, point, whitening.matrix, len(whitening.basis))
            rest = Step.downhill(left, whitening.solve(left))
            direction, excess = newton.direction + rest.direction, newton.excess + rest.excess
        else:
            newton = metric.step(point, remembering=False)
            direction, excess = newton.direction, newton.excess
        if objective.loss.quadratic:
            found = Audit(excess, True)
        else:
            found = audit(metric.sample, metric.curvature, point.theta, direction, whitening.probes(32, metric.rng))
        if (not found.sound or found.excess > max(goal, 4 * excess)) and not metric.is_fresh(point):
            metric.measure(point.theta)
            return self._examine(point, metric.step(point), goal)
        if not found.sound:
            if objective.may_lack_optimum:
                self._escape = find_escape(objective, metric.sample.objective, point.theta, direction, wide=False)
            return newton
        excess = max(found.excess, excess)
        self._converged = excess <= goal
        return Step(step.direction, step.slope, excess, step.signs) if self._converged else step

    def _examine_wide(self, point: Point, step: Step, goal: float, diagonal: Diagonal) -> Step:
        """A diagonal's estimate can be far too small. Trust the L2 penalty's bound, or else solve for Newton's step."""
        objective, metric = self.objective, self.metric
        gradient, signs, moving = lasso.orthant(objective, point)
        bound = diagonal.ridge_bound(gradient)
        if bound <= goal:
            self._converged = True
            return Step(step.direction, step.slope, bound, step.signs)
        if bound <= 300 * goal or metric.steps < self._next_exact_solve:
            return step
        self._next_exact_solve = metric.steps + max(3, metric.steps // 8)
        if objective.may_lack_optimum and (
            escape := find_escape(objective, objective, point.theta, step.direction, wide=True)
        ):
            self._escape = escape
            return step
        if step.excess > 0.1 * goal and not objective.may_lack_optimum:
            self._next_exact_solve = 0
            return step

        curvature = LossCurvature(objective.loss, point.theta)
        cut = 1e-4 if objective.unpenalised[1:].any() else 1e-2
        limit = 200 + metric.steps
        solution, passes = diagonal.newton(Hessian(objective, curvature), gradient, moving, cut, limit)
        newton = Step.downhill(gradient, solution, signs if objective.has_lasso else None)
        metric.steps += passes
        # With no leverages to go by, any row that fades must be negligible along the step itself.
        probe = newton.direction[None] * np.sqrt(1e9 / max(newton.excess, 1e-300))
        sound = objective.loss.quadratic or audit(metric.sample, curvature, point.theta, newton.direction, probe).sound
        if not sound and objective.may_lack_optimum:
            self._escape = find_escape(objective, objective, point.theta, newton.direction, wide=True)
        self._converged = passes < limit and sound and newton.excess <= goal
        return newton


def _slopes_where_flat(point: Point, whitening: Whitening) -> bool:
    """Whether all the rows give a slope along a direction in which the sample has no curvature."""
    slopes = whitening.null @ point.gradient.ravel()
    return bool((slopes**2 > 1e4 * point.value * (whitening.null**2 @ whitening.noise)).any())
