"""What every metric does: give a step, and learn from how it went."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import LEAST_DAMPING, Hessian, LossCurvature
from gradfit.engine.solvers import lasso
from gradfit.engine.solvers.metrics.plan import Plan
from gradfit.engine.solvers.metrics.sampling import Sample
from gradfit.engine.solvers.preconditioners.diagonal import Diagonal
from gradfit.engine.solvers.steps import Memory, Step


class Metric(ABC):
    """A preconditioner measured on ``sample`` with ``curvature``, and refined by an L-BFGS memory."""

    max_steps: ClassVar[int]
    preconditioner: CholeskyFactor | Diagonal
    curvature: LossCurvature
    rescales: bool  # whether the preconditioner knows only the shape of the curvature, and not its size

    def __init__(self, plan: Plan, rng: np.random.Generator, sample: Sample) -> None:
        self.plan, self.objective, self.rng, self.sample = plan, plan.objective, rng, sample
        self.memory = Memory()
        self.damping, self._easing = LEAST_DAMPING, 0.1
        self.steps = self._measured_at = 0
        self._short_step = 0.03  # a step cut below this length has failed

    @abstractmethod
    def measure(self, theta: Array) -> None:
        """Build the preconditioner at theta."""

    @abstractmethod
    def improved(self, point: Point, step: Step) -> Metric | None:
        """Progress is slow. If measuring again promises to pay, do so, and return this metric or a better one."""

    def is_fresh(self, point: Point) -> bool:
        """Whether measuring again at this point would change nothing."""
        return self.objective.loss.quadratic or (
            self.curvature.theta is point.theta and self.curvature.damping == self.damping
        )

    def step(self, point: Point) -> Step:
        return preconditioned_step(self.objective, point, self.preconditioner, self.memory, self.rescales)

    def after_step(self, before: Point, after: Point, length: float) -> None:
        self.steps += 1
        self.memory.remember(before, after)
        if length < self._short_step:
            self._correct(before, after.theta, length)
        elif self.damping > LEAST_DAMPING and length == 1:
            self.damping = max(self._easing * self.damping, LEAST_DAMPING)
            self._easing *= 0.3
            self.measure(after.theta)

    def after_failure(self, point: Point, length: float) -> bool:
        """No length of the step went downhill. Says whether the next step will be another."""
        self.steps += 1
        remembered, self.memory = bool(self.memory.pairs), Memory()
        return self._correct(point, point.theta, length) or remembered

    def _correct(self, point: Point, theta: Array, length: float) -> bool:
        """The step from ``point`` was far too long. Improve the curvature at theta, and say if anything changed."""
        curved, fresh = not self.objective.loss.quadratic, self.is_fresh(point)
        if curved and fresh and length < 0.1:
            self.damping, self._easing = min(1.0, max(1e-3, 30 * self.damping)), 0.1
        if fresh and self._blame_sample(theta):
            return True
        if stale := not self.is_fresh(point) or (curved and theta is not point.theta):
            self.measure(theta)
        return stale

    def _blame_sample(self, theta: Array) -> bool:
        """Measure at theta on other rows, if there are any."""
        return False

    def _hessian_at(self, theta: Array) -> Hessian:
        self.curvature = LossCurvature(self.objective.loss, theta, self.damping)
        self._measured_at = self.steps
        return Hessian(self.sample.objective, self.curvature)


def preconditioned_step(
    objective: Objective, point: Point, preconditioner: CholeskyFactor | Diagonal, memory: Memory, rescale: bool
) -> Step:
    """The kind of step that suits the penalty and the preconditioner."""
    if not objective.has_lasso:
        return Step.downhill(point.gradient, memory.solve(point.gradient, preconditioner.solve, rescale))
    if isinstance(preconditioner, Diagonal):
        return lasso.orthant_step(objective, point, preconditioner, memory)
    hessian = memory.corrected(preconditioner.matrix)
    return lasso.proximal_newton_step(objective, point, hessian, len(preconditioner.basis))[0]
