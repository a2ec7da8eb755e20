"""Keeps the optimizer's picture of the curvature: which rows it comes from, and when to measure it again."""

from __future__ import annotations

import numpy as np

from gradfit.arrays import Array
from gradfit.blocks.tile import Tile
from gradfit.objective import Objective, Point
from gradfit.objective.curvature import LEAST_DAMPING, Hessian, LossCurvature, relative_moves
from gradfit.optimizers.default import lasso, row_space
from gradfit.optimizers.default.costs import Costs
from gradfit.optimizers.default.diagonal import Diagonal
from gradfit.optimizers.default.sampling import Sample, importance_sample, is_thin, uniform_sample
from gradfit.optimizers.default.steps import Memory, Step
from gradfit.optimizers.default.whitening import Whitening

GRAM_PARAMETERS = 2048  # up to here a Gram matrix is the first choice
MAX_GRAM_PARAMETERS = 4096  # and up to here it is the second
_MAX_DRAWS = 6
_QUICK_GRAM = 1e8  # about a tenth of a second, and the surest way to rounding error
_DRIFT = 0.3  # the change in curvature along a step that is worth measuring again for


class Metric:
    """A preconditioner measured on a sample, refined by an L-BFGS memory.

    When steps go badly it escalates: measure again, draw rows by importance, and at last use all the rows.
    A ``wide`` one is a diagonal on all the rows. It gives way to something exact once it has cost as much.
    """

    def __init__(self, objective: Objective, tol: float, rng: np.random.Generator) -> None:
        self.objective, self.tol, self.rng = objective, tol, rng
        self.costs = Costs(objective)
        self.parameters = objective.shape[0] * objective.shape[1]
        self.size = self.costs.sample_size(tol) if self.parameters <= MAX_GRAM_PARAMETERS else objective.source.rows
        self.gram_cost = self.costs.whitening(self.size) / self.costs.one_pass(objective.source.rows)  # in passes
        self.gram_is_costly = self.parameters > 256 and self.gram_cost > 20
        # A penalty gives a diagonal preconditioner a cheap proof of convergence, so a costly Gram matrix can wait.
        worth_waiting = self.gram_is_costly and not objective.unpenalised[1:].any()
        worth_waiting &= tol > 1e-12 or self.costs.whitening(self.size) > _QUICK_GRAM
        # Not so for a lasso with fewer rows than columns, where the model is singular but for the kinks.
        worth_waiting &= not objective.has_lasso or objective.source.rows > self.parameters
        self.wide = worth_waiting or not self._gram_fits(GRAM_PARAMETERS)
        self.sample = Sample(objective) if self.wide else uniform_sample(objective, self.size, rng)
        self.preconditioner: Whitening | Diagonal
        self.curvature: LossCurvature
        self.memory = Memory()
        self.damping = LEAST_DAMPING
        self.draws = self.steps = self.wide_steps = self._measured_at = self._drawn_at = 0
        self._diagonal: Diagonal | None = None
        self._by_rows = False
        self._easing, self._early_gap = 0.1, 1.0

    def _gram_fits(self, limit: int) -> bool:
        return self.parameters <= limit and 16 * self.parameters**2 <= max(self.objective.source.spare_bytes, 1 << 22)

    def is_fresh(self, point: Point) -> bool:
        """Whether measuring again at this point would change nothing."""
        return self.objective.loss.quadratic or (
            self.curvature.theta is point.theta and self.curvature.damping == self.damping
        )

    def measure(self, theta: Array, vetted: bool = True) -> None:
        """Build the preconditioner at theta. If ``vetted``, draw other rows until they cover every direction."""
        self.curvature = LossCurvature(self.objective.loss, theta, self.damping)
        hessian = Hessian(self.sample.objective, self.curvature)
        self._measured_at = self.steps
        if self.wide and not self._by_rows:
            self.preconditioner = self._diagonal = Diagonal(hessian, self._diagonal)
            return
        self.memory = Memory()
        self.preconditioner = row_space.RowSpace(hessian) if self.wide else Whitening(hessian, self.objective.free)
        if (
            vetted
            and isinstance(self.preconditioner, Whitening)
            and is_thin(self.sample, self.preconditioner, self.rng)
        ):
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
        memory = self.memory if remembering else Memory()
        # A sample with few rows to a column gets the size of the curvature wrong, though not its shape.
        rescale = self.wide or (self.sample.is_partial and self.size < 20 * self.parameters)
        return preconditioned_step(self.objective, point, self.preconditioner, memory, rescale)

    def after_step(self, before: Point, after: Point, length: float) -> None:
        self.steps += 1
        self.memory.remember(before, after)
        if length < (0.3 if self.gram_cost < 3 and not self.wide else 0.03):
            self.after_failure(before, after.theta, length)
        elif self.damping > LEAST_DAMPING and length == 1:
            self.damping = max(self._easing * self.damping, LEAST_DAMPING)
            self._easing *= 0.3
            self.measure(after.theta)

    def after_failure(self, point: Point, theta: Array, length: float) -> bool:
        """The step from ``point`` was far too long. Improve the curvature at theta, and say if anything changed."""
        fresh, remembered = self.is_fresh(point), bool(self.memory.pairs)
        if fresh and length < 0.1 and not self.objective.loss.quadratic:
            self.damping = min(1.0, max(1e-3, 30 * self.damping))
            self._easing = 0.1
        if theta is point.theta:
            self.memory = Memory()
        if fresh and self.sample.is_partial:
            self.redraw(theta)
        elif not self.is_fresh(point) or (theta is not point.theta and not self.objective.loss.quadratic):
            self.measure(theta)
        else:
            return remembered
        return True

    def when_slow(self, point: Point, step: Step) -> bool:
        """Measure again if that promises to pay, and say whether it was done."""
        waited = self.steps - self._measured_at
        if self.wide:
            if not self._outgrows_diagonal(step.excess / (point.value + 1e-300)):
                due = 2 + self._row_space_cost / 10 if self._by_rows else 3 * self._measured_at + 4
                if self.is_fresh(point) or waited < due or not self._has_drifted(point, step):
                    return False
        elif self.sample.is_partial and self.steps - self._drawn_at >= 8 + 2 * self.gram_cost:
            self.redraw(point.theta)
            return True
        elif self.is_fresh(point) or waited < self.gram_cost / 4 or not self._has_drifted(point, step):
            return False
        self.measure(point.theta)
        return True

    @property
    def _row_space_cost(self) -> float:
        rows = self.objective.source.rows
        usable = rows <= min(row_space.MAX_ROWS, self.parameters) and self.objective.loss.outputs == 1
        return self.costs.row_space() / self.costs.one_pass(rows) if usable and not self.objective.has_lasso else np.inf

    def _outgrows_diagonal(self, gap: float) -> bool:
        if self.steps <= 2:
            self._early_gap = gap
        # How many more steps the pace so far would need.
        pace = np.log(self._early_gap / (gap + 1e-300)) / max(1, self.steps - 2)
        hopeless = self.steps >= 6 and np.log(gap / self.tol + 1e-300) > pace * (self.gram_cost + 15)
        gram_cost = self.gram_cost if self._gram_fits(MAX_GRAM_PARAMETERS) else np.inf
        if not self._by_rows and 30 + self._row_space_cost < min(self.steps, gram_cost):
            self._by_rows = True
        elif self.steps > 30 + gram_cost or (hopeless and gram_cost < 40 and self.objective.large):
            self.wide, self._drawn_at, self.wide_steps = False, self.steps, self.steps
            self.sample = uniform_sample(self.objective, self.size, self.rng)
        else:
            return False
        return True

    def _has_drifted(self, point: Point, step: Step) -> bool:
        if not self.objective.large:
            return True  # asking would cost as much as measuring
        if self.wide:
            return self.steps > 30
        now = LossCurvature(self.objective.loss, point.theta, self.damping)
        change, total = self.sample.objective.over_tiles(
            _drift, self.curvature, now, step.direction, vectors=3 * len(point.theta)
        )
        return not change <= _DRIFT * total


def preconditioned_step(
    objective: Objective, point: Point, preconditioner: Whitening | Diagonal, memory: Memory, rescale: bool
) -> Step:
    """The kind of step that suits the penalty and the preconditioner."""
    if not objective.has_lasso:
        return Step.downhill(point.gradient, memory.solve(point.gradient, preconditioner.solve, rescale))
    if isinstance(preconditioner, Diagonal):
        return lasso.orthant_step(objective, point, preconditioner, memory)
    hessian = memory.corrected(preconditioner.matrix)
    return lasso.proximal_newton_step(objective, point, hessian, len(preconditioner.basis))[0]


def _drift(tile: Tile, measured: LossCurvature, now: LossCurvature, direction: Array) -> tuple[float, float]:
    old_h = measured.at(tile)
    squares = relative_moves(old_h, tile.dot(direction)) ** 2
    return float((abs(now.at(tile) - old_h) * squares).sum()), float((old_h * squares).sum())
