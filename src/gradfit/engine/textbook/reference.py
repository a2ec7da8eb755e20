"""What a textbook run is measured against: the default optimizer's answer, found no sooner than it is needed."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Point
from gradfit.engine.objective.curvature import Hessian, UnitCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.engine.outcome import Outcome
from gradfit.engine.solvers.costs import Costs
from gradfit.engine.solvers.driver import Result, optimise
from gradfit.engine.solvers.state import LEAST_TOL

Solution = tuple[Outcome, Result]

# On much data, finding the optimum exactly can cost more than the run that it judges.
_BRIEF_EPOCHS = 5  # up to here, it is found only closely enough for a digit or two of the gap
_SHORT_EPOCHS = 100  # up to here, it isn't found while the gradient shows the run to be unfinished
_ROUGH_TOL = 0.03


class ReferenceOptimum:
    """Values are measured from the saturated loss. ``ceiling`` is one that the optimum's is known not to exceed."""

    def __init__(self, problem: Problem, epochs: int, tol: float, seed: int, known: Solution | None) -> None:
        self.problem, self.tol, self._seed, self._solution = problem, tol, seed, known
        objective = problem.objective
        self.brief = objective.large and epochs <= _BRIEF_EPOCHS and tol < _ROUGH_TOL
        self._tols = [] if known else [_ROUGH_TOL, max(1e-4, tol / 100), tol / 100] if self.brief else [tol / 100]
        self._may_wait = (
            objective.large
            and epochs <= _SHORT_EPOCHS
            and objective.source.is_local  # a cluster may be gone by the time the gap is asked for
            and objective.loss.largest_curvature is not None
            and not objective.may_lack_optimum
        )
        self._proof_can_wait = self.brief and not (
            objective.may_lack_optimum and Costs(objective, tol).starts_with_gram
        )
        self.ceiling = np.inf

    def solution(self, near: float = np.inf) -> Solution:
        """The optimum, found closely enough to tell whether the value ``near`` is within tol of it."""
        while self._solution is None or (self._tols and near < self._within_tol + 3 * self._solution[1].excess):
            start = self._solution[0].parameters if self._solution else None
            # A rough optimum serves only to show that a run is short of it, which needs no proof.
            proving = bool(self._solution) or not self._proof_can_wait
            self._solution = optimise(self.problem, self._tols.pop(0), self._seed, start, proving=proving)
        return self._solution

    def good_enough(self, value: float, point: Point | None) -> float:
        """A bound that this value, or any higher one, is under exactly if it has converged."""
        if self.is_short(value, point) or self.solution(value)[0].status != "converged":
            return -np.inf
        return self._within_tol

    def is_short(self, value: float, point: Point | None) -> bool:
        """Whether this value is shown to be over tol without solving. The gradient at any ``point`` may help."""
        if self._solution or not self._may_wait or point is None or not np.isfinite(point.value):
            return False
        objective = self.problem.objective
        margin = 2 * max(self.tol, 1e-12) * value + 1e3 * objective.rounding(point.theta, np.ones(point.theta.size))
        self._lower_ceiling(point, np.ones(1))  # the intercept's column needs no measuring
        if value - self.ceiling <= margin:
            self._lower_ceiling(point, self._mean_squares)
        return value - self.ceiling > margin

    def _lower_ceiling(self, point: Point, mean_squares: Array) -> None:
        """Along each of these first parameters the objective lies under a parabola, so it can fall as far as that."""
        objective, count = self.problem.objective, len(mean_squares)
        theta, slope, lasso = point.theta[:, :count], point.gradient[:, :count], objective.lasso[:count]
        curvature = objective.loss.largest_curvature * mean_squares + objective.ridge[:count]
        unpenalised = theta - slope / curvature
        step = unpenalised - unpenalised.clip(-lasso / curvature, lasso / curvature) - theta
        change = step * (slope + 0.5 * curvature * step) + lasso * (abs(theta + step) - abs(theta))
        self.ceiling = min(self.ceiling, point.value + float(np.where(np.isfinite(change), change, 0).min()))

    @cached_property
    def _mean_squares(self) -> Array:
        return Hessian(self.problem.objective, UnitCurvature(1)).margins()[1][0]

    @property
    def _within_tol(self) -> float:
        assert self._solution
        optimum = self._solution[1]
        allowed = max(max(self.tol, LEAST_TOL) * optimum.scale(self.tol), 16 * optimum.rounding)
        return optimum.point.value - optimum.excess + allowed
