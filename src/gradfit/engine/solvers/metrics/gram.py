"""The metric for up to a few thousand parameters: a Gram matrix of some rows."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.objective import Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import LossCurvature, relative_moves
from gradfit.engine.solvers.metrics.base import Metric
from gradfit.engine.solvers.metrics.plan import Plan
from gradfit.engine.solvers.metrics.sampling import Sample, importance_sample, is_thin, uniform_sample
from gradfit.engine.solvers.steps import Memory, Step

_MAX_DRAWS = 6
_DRIFT = 0.3  # the change in curvature along a step that is worth measuring again for


class GramMetric(Metric):
    """When steps go badly it escalates: measure again, draw rows by importance, and at last use all the rows."""

    max_steps = 400
    preconditioner: CholeskyFactor

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        super().__init__(plan, rng, uniform_sample(plan.objective, plan.sample_size, rng))
        # A sample with few rows to a column gets the size of the curvature wrong.
        self.rescales = self.sample.is_partial and plan.sample_size < 20 * plan.parameters
        self.draws = self._drawn_at = 0
        self._cost_in_steps = plan.costs.factor(plan.sample_size) / plan.costs.gram_step()
        if plan.gram_cost < 3:
            self._short_step = 0.3

    def measure(self, theta: Array, vetted: bool = True) -> None:
        """If ``vetted``, other rows are drawn until they cover every direction."""
        self.memory = Memory()
        self.preconditioner = CholeskyFactor(self._hessian_at(theta), self.objective.free)
        if vetted and self.is_thin():
            self.redraw(theta)

    def is_thin(self) -> bool:
        return is_thin(self.sample, self.preconditioner, self.rng)

    def redraw(self, theta: Array) -> None:
        self.draw(theta)
        self.measure(theta)

    def draw(self, theta: Array) -> None:
        """Choose new rows by their importance at theta. They are still to be measured."""
        self.draws, self._drawn_at = self.draws + 1, self.steps
        if self.draws > _MAX_DRAWS:
            self.sample, self.rescales = Sample(self.objective), False
        else:
            size = self.plan.sample_size
            self.sample = importance_sample(self.objective, size, self.sample, self.preconditioner, theta, self.rng)

    def improved(self, point: Point, step: Step) -> Metric | None:
        cost = self._cost_in_steps
        if self.sample.is_partial and self.steps - self._drawn_at >= 8 + 2 * cost:
            self.redraw(point.theta)
        elif not self.is_fresh(point) and self.steps - self._measured_at >= cost / 4 and self._has_drifted(point, step):
            self.measure(point.theta)
        else:
            return None
        return self

    def _blame_sample(self, theta: Array) -> bool:
        if partial := self.sample.is_partial:
            self.redraw(theta)
        return partial

    def _has_drifted(self, point: Point, step: Step) -> bool:
        if not self.objective.large:
            return True  # asking would cost as much as measuring
        now = LossCurvature(self.objective.loss, point.theta, self.damping)
        change, total = self.sample.objective.over_tiles(
            _drift, self.curvature, now, step.direction, vectors=3 * len(point.theta)
        )
        return not change <= _DRIFT * total


def _drift(tile: Tile, measured: LossCurvature, now: LossCurvature, direction: Array) -> tuple[float, float]:
    old_h = measured.at(tile)
    squares = relative_moves(old_h, tile.dot(direction)) ** 2
    return float((abs(now.at(tile) - old_h) * squares).sum()), float((old_h * squares).sum())
