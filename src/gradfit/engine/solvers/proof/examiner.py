"""Judges each point of a walk. Every claim of an optimum, or of none, is made here."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import LEAST_DAMPING, Hessian, LossCurvature
from gradfit.engine.solvers import lasso
from gradfit.engine.solvers.metrics import GramMetric, WideMetric
from gradfit.engine.solvers.proof.audit import Audit, audit
from gradfit.engine.solvers.proof.separation import Escape, find_escape, separating_columns, separating_iterate
from gradfit.engine.solvers.steps import Step
from gradfit.engine.solvers.walk import Walk

_PATIENCE = 200  # points; an infimum can be slow to approach, so after these a simple cause is looked for
_SEARCHES = 3  # failed ones, after which it is looked for too
_CLOSE = 1e-6  # of the null value; with more excess than this, rows fade along a step even if there is an optimum


class Examiner:
    """It is ``settled`` once the walk has ``converged``, or there is an ``escape``: a way down without end."""

    def __init__(self, objective: Objective, null_value: float, proving: bool) -> None:
        self.objective, self._null_value, self._proving = objective, null_value, proving
        self.converged = False
        self.escape: Escape | None = None
        self._reviews = self._searches = self._next_exact_solve = 0
        self._tried_columns = False
        self._close = 0.0  # the excess from which an escape is worth seeking

    @property
    def settled(self) -> bool:
        return self.converged or self.escape is not None

    def review(self, walk: Walk) -> None:
        """Where the optimum seems near, settle whether it is, and give the walk its next step with the true excess."""
        objective, point, excess = self.objective, walk.point, walk.step.excess
        self._reviews += 1
        near = excess <= walk.goal
        if objective.may_lack_optimum:
            if objective.loss.classifies and point.value * objective.source.rows < 0.1:
                self.escape = separating_iterate(objective, point.theta)
            if self._reviews == _PATIENCE:
                self.last_resort()
            # Without an optimum the value may fall to 0, and no excess would ever be small beside it.
            near |= walk.slow and excess <= max(walk.tol, 1e-9) * self._null_value
        if not near or self.escape:
            return
        metric, self._close = walk.metric, max(_CLOSE * self._null_value, walk.rounding)
        if metric.damping > LEAST_DAMPING:
            metric.damping = LEAST_DAMPING
            metric.measure(point.theta)
            walk.step = metric.step(point)
        if isinstance(metric, GramMetric):
            walk.step = self._examine(metric, point, walk.step, walk.goal)
        elif isinstance(metric, WideMetric):
            walk.step = self._examine_wide(metric, point, walk.step, walk.goal)

    def last_resort(self) -> None:
        """For a walk that gets nowhere: look for an escape that needs no iterate."""
        if self.objective.may_lack_optimum and not (self.settled or self._tried_columns):
            self.escape, self._tried_columns = separating_columns(self.objective), True

    def _examine(self, metric: GramMetric, point: Point, step: Step, goal: float) -> Step:
        objective, factor = self.objective, metric.preconditioner
        if metric.sample.is_partial and _slopes_where_flat(point, factor):
            metric.redraw(point.theta)
            return metric.step(point)
        newton, whole = _newton_steps(objective, point, factor)
        if objective.loss.quadratic:
            found = Audit(whole.excess, True)
        else:
            probes = factor.probes(32, metric.rng)
            found = audit(metric.sample, metric.curvature, point.theta, whole.direction, probes)
        if (not found.sound or found.excess > max(goal, 4 * whole.excess)) and not metric.is_fresh(point):
            metric.measure(point.theta)
            return self._examine(metric, point, metric.step(point), goal)
        if not found.sound:
            if whole.excess <= self._close:
                self._seek_escape(metric.sample.objective, point, whole, wide=False)
            return newton
        excess = max(found.excess, whole.excess)
        self.converged = excess <= goal
        return replace(step, excess=excess) if self.converged else step

    def _examine_wide(self, metric: WideMetric, point: Point, step: Step, goal: float) -> Step:
        """A diagonal's estimate can be far too small. Trust the L2 penalty's bound, or else solve for Newton's step."""
        objective = self.objective
        gradient, signs, moving = lasso.orthant(objective, point)
        bound = metric.preconditioner.ridge_bound(gradient)
        if bound <= goal:
            self.converged = True
            return replace(step, excess=bound)
        if not self._proving and step.excess <= 0.1 * goal:
            self.last_resort()
            self.converged = not self.escape
            return step
        if bound <= 300 * goal or metric.steps < self._next_exact_solve:
            return step
        if step.excess > 0.1 * goal and not objective.may_lack_optimum:
            return step
        if objective.may_lack_optimum and step.excess > self._close:
            self.last_resort()
            return step
        self._next_exact_solve = metric.steps + max(3, metric.steps // 8)
        if self._seek_escape(objective, point, step, wide=True):
            return step

        curvature = LossCurvature(objective.loss, point.theta)
        cut = 1e-4 if objective.unpenalised[1:].any() else 1e-2
        limit = 200 + metric.steps
        metric.prepare_to_solve(point)
        solution, passes = metric.preconditioner.newton(Hessian(objective, curvature), gradient, moving, cut, limit)
        newton = Step.downhill(gradient, solution, signs if objective.has_lasso else None)
        metric.steps += passes
        # With no leverages to go by, any row that fades must be negligible along the step itself.
        probe = newton.direction[None] * np.sqrt(1e9 / max(newton.excess, 1e-300))
        sound = objective.loss.quadratic or audit(metric.sample, curvature, point.theta, newton.direction, probe).sound
        if not sound:
            self._seek_escape(objective, point, newton, wide=True)
        self.converged = passes < limit and sound and newton.excess <= goal
        return newton

    def _seek_escape(self, sampled: Objective, point: Point, step: Step, wide: bool) -> Escape | None:
        if self.objective.may_lack_optimum:
            self.escape = find_escape(self.objective, sampled, point.theta, step.direction, wide)
            self._searches += 1
            if wide or self._searches == _SEARCHES:
                self.last_resort()
        return self.escape


def _newton_steps(objective: Objective, point: Point, factor: CholeskyFactor) -> tuple[Step, Step]:
    """Newton's step, with no memory. The second adds whatever an L1 penalty's inner solver left undone."""
    if not objective.has_lasso:
        newton = Step.downhill(point.gradient, factor.solve(point.gradient))
        return newton, newton
    newton, left = lasso.proximal_newton_step(objective, point, factor.matrix, len(factor.basis))
    rest = Step.downhill(left, factor.solve(left))
    return newton, Step(newton.direction + rest.direction, newton.slope + rest.slope, newton.excess + rest.excess)


def _slopes_where_flat(point: Point, factor: CholeskyFactor) -> bool:
    """Whether all the rows give a slope along a direction in which the sample has no curvature."""
    slopes = factor.null @ point.gradient.ravel()
    return bool((slopes**2 > 1e4 * point.value * (factor.null**2 @ factor.noise)).any())
