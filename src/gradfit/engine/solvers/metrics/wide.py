"""The metric for many parameters: a diagonal on all the rows, until something exact would have cost as much."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Point
from gradfit.engine.solvers.metrics.base import Metric
from gradfit.engine.solvers.metrics.gram import GramMetric
from gradfit.engine.solvers.metrics.plan import Plan
from gradfit.engine.solvers.metrics.sampling import Sample, rare_column_sample, uniform_sample
from gradfit.engine.solvers.preconditioners.diagonal import Diagonal
from gradfit.engine.solvers.preconditioners.row_space import MAX_ROWS, RowSpace
from gradfit.engine.solvers.preconditioners.two_level import TwoLevel
from gradfit.engine.solvers.steps import Memory, Step

_FAIR_TRIAL = 30  # steps that a diagonal gets, beyond the cost of what would replace it
_UNIFORM_TRIAL = 15  # steps after which a uniform sample is suspected of lacking the rare columns' rows


class WideMetric(Metric):
    max_steps = 10_000
    preconditioner: Diagonal

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        super().__init__(plan, rng, Sample(plan.objective))
        self._head, self._head_rows = plan.costs.two_levels()
        self._head_sample = uniform_sample(self.objective, self._head_rows, rng) if self._head else None
        self._earlier: Diagonal | None = None
        # On a quadratic the row space is exact, and is measured once. Without a penalty, it would move the answer.
        settles_it = self.objective.loss.quadratic and not self.objective.unpenalised[1:].any()
        self._by_rows = settles_it and self._row_space_cost < _FAIR_TRIAL
        self._early_gap = 1.0

    def measure(self, theta: Array) -> None:
        hessian = self._hessian_at(theta)
        if self._by_rows:
            self.memory, self.preconditioner = Memory(), RowSpace(hessian)
        elif self._head_sample:
            if self._earlier and self.steps >= _UNIFORM_TRIAL:
                self._head_sample = rare_column_sample(hessian, Diagonal(hessian).diagonal, self._head_rows, self.rng)
            self.preconditioner = TwoLevel(hessian, self._earlier, self._head_sample.objective, self._head)
        else:
            self.preconditioner = Diagonal(hessian, self._earlier)
        self._earlier, self.rescales = self.preconditioner, not isinstance(self.preconditioner, TwoLevel)

    def improved(self, point: Point, step: Step) -> Metric | None:
        gap = step.excess / (point.value + 1e-300)
        if self.steps <= 2:
            self._early_gap = gap
        gram_cost = self.plan.gram_cost if self.plan.gram_is_possible else np.inf
        if not self._by_rows and _FAIR_TRIAL + self._row_space_cost < min(self.steps, gram_cost):
            self._by_rows = True
        elif self.steps > _FAIR_TRIAL + gram_cost or (gram_cost < 40 and self._is_hopeless(gap)):
            successor = GramMetric(self.plan, self.rng)
            successor.damping = self.damping
            successor.measure(point.theta)
            return successor
        elif self._head and self._measured_at < _UNIFORM_TRIAL <= self.steps:
            self.memory = Memory()
        elif self.is_fresh(point) or not self._is_due():
            return None
        self.measure(point.theta)
        return self

    def prepare_to_solve(self, point: Point) -> None:
        """Before conjugate gradients. Out of date, two levels can be far worse than a plain diagonal."""
        if isinstance(self.preconditioner, TwoLevel) and not self.is_fresh(point):
            self.measure(point.theta)

    def _is_due(self) -> bool:
        wait = 2 + self._row_space_cost / 10 if self._by_rows else 3 * self._measured_at + 4
        # On many rows, a plain diagonal costs more to measure again than it soon saves.
        worthwhile = self._head or self.steps > _FAIR_TRIAL or not self.objective.large
        return bool(worthwhile) and self.steps - self._measured_at >= wait

    def _is_hopeless(self, gap: float) -> bool:
        """Whether the steps still to come, at the pace so far, would cost more than a Gram matrix."""
        if self.steps < 6 or not self.objective.large:
            return False
        pace = np.log(self._early_gap / (gap + 1e-300)) / (self.steps - 2)
        return np.log(gap / self.plan.tol + 1e-300) > pace * (self.plan.gram_cost + 15)

    @property
    def _row_space_cost(self) -> float:
        objective, costs, rows = self.objective, self.plan.costs, self.objective.source.rows
        usable = rows <= min(MAX_ROWS, self.plan.parameters) and objective.loss.outputs == 1 and not objective.has_lasso
        return costs.row_space() / costs.one_pass(rows) if usable else np.inf
