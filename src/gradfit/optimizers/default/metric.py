"""Keeps the optimizer's picture of the curvature: which rows it comes from, and when to measure it again."""

from __future__ import annotations

import numpy as np

from gradfit.arrays import Array
from gradfit.objective import Objective, Point
from gradfit.objective.curvature import LEAST_DAMPING, Hessian, LossCurvature
from gradfit.optimizers.default import lasso
from gradfit.optimizers.default.costs import Costs
from gradfit.optimizers.default.diagonal import Diagonal
from gradfit.optimizers.default.sampling import Sample, importance_sample, is_thin, uniform_sample
from gradfit.optimizers.default.steps import Memory, Step
from gradfit.optimizers.default.whitening import Whitening

GRAM_PARAMETERS = 2048  # up to here a Gram matrix is the first choice
MAX_GRAM_PARAMETERS = 4096  # and up to here it is the second
_MAX_DRAWS = 6


class Metric:
    """A preconditioner measured on a sample, refined by an L-BFGS memory.

    When steps go badly it escalates: measure again, draw rows by importance, and at last use all the rows.
    """

    def __init__(self, objective: Objective, tol: float, rng: np.random.Generator) -> None:
        self.objective, self.rng = objective, rng
        self.costs = Costs(objective)
        self.parameters = objective.shape[0] * objective.shape[1]
        self.size = self.costs.sample_size(tol) if self.parameters <= MAX_GRAM_PARAMETERS else objective.source.rows
        # A penalty gives a diagonal preconditioner a cheap proof of convergence, so a costly Gram matrix can wait.
        worth_waiting = not objective.unpenalised[1:].any() and self.parameters > 256 and self._passes_per_gram > 40
        self.wide = worth_waiting or not self._gram_fits(GRAM_PARAMETERS)
        self.sample = Sample(objective) if self.wide else uniform_sample(objective, self.size, rng)
        self.preconditioner: Whitening | Diagonal
        self.curvature: LossCurvature
        self.memory = Memory()
        self.damping = LEAST_DAMPING
        self.draws = self.steps = self.wide_steps = self._measured_at = self._drawn_at = 0

    @property
    def _passes_per_gram(self) -> float:
        return self.costs.whitening(self.size) / self.costs.one_pass(self.objective.source.rows)

    def _gram_fits(self, limit: int) -> bool:
        return self.parameters <= limit and 16 * self.parameters**2 <= max(self.objective.source.spare_bytes, 1 << 22)

    def is_fresh(self, point: Point) -> bool:
        """Whether measuring again at this point would change nothing."""
        same_place = self.objective.loss.quadratic or self.curvature.theta is point.theta
        return same_place and self.curvature.damping == self.damping

    def measure(self, theta: Array, vetted: bool = True) -> None:
        """Build the preconditioner at theta. If ``vetted``, draw other rows until they cover every direction."""
        self.curvature = LossCurvature(self.objective.loss, theta, self.damping)
        hessian = Hessian(self.sample.objective, self.curvature)
        self._measured_at = self.steps
        if self.wide:
            self.preconditioner = Diagonal(hessian, getattr(self, "preconditioner", None))
            return
        self.memory = Memory()
        self.preconditioner = Whitening(hessian, self.objective.free)
        if vetted and is_thin(self.sample, self.preconditioner, self.rng):
            self.redraw(theta)

    def redraw(self, theta: Array) -> None:
        assert isinstance(self.preconditioner, Whitening)
        self.draws, self._drawn_at = self.draws + 1, self.steps
        if self.draws > _MAX_DRAWS:
            self.sample, self.size = Sample(self.objective), self.objective.source.rows
        else:
            self.sample = importance_sample(
                self.objective, self.size, self.sample, self.preconditioner, theta, self.rng
            )
        self.measure(theta)

    def step(self, point: Point, remembering: bool = True) -> Step:
        objective, preconditioner = self.objective, self.preconditioner
        memory = self.memory if remembering else Memory()
        if not objective.has_lasso:
            return Step.downhill(point.gradient, memory.solve(point.gradient, preconditioner.solve, self.wide))
        if isinstance(preconditioner, Diagonal):
            return lasso.orthant_step(objective, point, preconditioner, memory)
        hessian = memory.corrected(preconditioner.matrix)
        return lasso.proximal_newton_step(objective, point, hessian, len(preconditioner.basis))[0]

    def after_step(self, before: Point, after: Point, length: float) -> None:
        self.steps += 1
        self.memory.remember(before, after)
        if length < 0.3:
            self.after_failure(before, after.theta, length)
        elif self.damping > LEAST_DAMPING and length == 1:
            self.damping = max(0.03 * self.damping, LEAST_DAMPING)
            self.measure(after.theta)

    def after_failure(self, point: Point, theta: Array, length: float) -> bool:
        """The step from ``point`` was far too long. Improve the curvature at theta, and say if anything changed."""
        fresh, remembered = self.is_fresh(point), bool(self.memory.pairs)
        if fresh and length < 0.1 and not self.objective.loss.quadratic:
            self.damping = 1.0
        if theta is point.theta:
            self.memory = Memory()
        if fresh and self.sample.is_partial:
            self.redraw(theta)
        elif not self.is_fresh(point) or (theta is not point.theta and not self.objective.loss.quadratic):
            self.measure(theta)
        else:
            return remembered
        return True

    def when_slow(self, point: Point) -> bool:
        """Measure again once the steps since the last time have cost about as much. Says if anything changed."""
        waited, cost = self.steps - self._measured_at, self._passes_per_gram
        if self.wide:
            if self._gram_fits(MAX_GRAM_PARAMETERS) and self.steps > 30 + cost:
                self.wide, self._drawn_at, self.wide_steps = False, self.steps, self.steps
                self.sample = uniform_sample(self.objective, self.size, self.rng)
            elif self.is_fresh(point) or self.steps < 4 + 3 * self._measured_at:
                return False
        elif self.sample.is_partial and self.steps - self._drawn_at >= 8 + 2 * cost:
            self.redraw(point.theta)
            return True
        elif self.is_fresh(point) or waited < cost / 3:
            return False
        self.measure(point.theta)
        return True
