"""Moves every fold's model from one penalty to the next, in as few passes as possible.

A fold keeps its last gradient and its Gram matrix, and neither depends on the penalty. So the first Newton step at a
new strength is free, and is often all that is needed. Where those steps stall, the default optimizer takes over.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradfit.arrays import Array
from gradfit.objective import Objective, Point
from gradfit.objective.curvature import Hessian, LossCurvature
from gradfit.optimizers.default.metric import Metric
from gradfit.optimizers.default.sampling import Sample
from gradfit.optimizers.default.steps import Memory, backtrack
from gradfit.optimizers.default.working_set import descent
from gradfit.optimizers.newton import KnownHessian
from gradfit.tuning.folds import Folds

_MAX_STEPS = 8
_DRIFT = 0.05  # measure the curvature again after a move that is worth this share of the objective
_LASSO_PARAMETERS = 600  # beyond this, the default optimizer's working set beats a Gram matrix
_LOOSEST = 1e-4


class Path:
    """``objective`` carries the first penalty, and ``null`` is the best model without X."""

    def __init__(self, objective: Objective, folds: Folds, weights: Array, null: Array, seed: int) -> None:
        rng = np.random.default_rng(seed)
        # A fold's optimum is itself a relative parameters / rows from the truth, and a last free step follows.
        tol = min(_LOOSEST, 0.1 * null.size / objective.source.rows)
        sample = _curvature_sample(objective, null, folds.count, tol, rng)
        self.is_cheap = sample is not None
        self._alike = objective.large and objective.source.rows > 50 * null.size
        self._folds = []
        for fold, weight in enumerate(weights):
            training = folds.training(objective, fold, weight)
            sampled = training if sample else None
            if sample and sample.is_partial:
                sampled = folds.training(sample.objective, fold, weight, sample.rows)
            self._folds.append(_Fold(training, sampled, null, tol, rng))

    def advance(self, l1: Array, l2: Array) -> Array:
        """The folds' optima under this penalty, as (folds, outputs, 1 + columns)."""
        leader, *others = self._folds
        before = leader.theta
        leader.advance(l1, l2, None)
        for fold in others:
            # With many rows, the folds' paths run side by side.
            fold.advance(l1, l2, fold.theta + (leader.theta - before) if self._alike else None)
        return np.stack([fold.theta for fold in self._folds])


def _curvature_sample(
    objective: Objective, null: Array, folds: int, tol: float, rng: np.random.Generator
) -> Sample | None:
    """Rows that cover every direction, for all the folds to share. None if Gram matrices wouldn't pay."""
    if objective.has_lasso and null.size > _LASSO_PARAMETERS:
        return None
    if 8 * (folds + 3) * null.size**2 > objective.source.spare_bytes:
        return None
    # Judged without the penalty, which would hide the directions that a sample lacks.
    metric = Metric(_unpenalised(objective), tol, rng)
    if metric.wide or metric.gram_is_costly:
        return None
    if metric.sample.is_partial:
        metric.measure(null)
    return metric.sample


def _unpenalised(objective: Objective) -> Objective:
    none = np.zeros_like(objective.l1)
    return replace(objective, l1=none, l2=none)


class _Fold:
    """One fold's place on the path. ``sampled`` is its objective on the rows that curvature is measured on."""

    def __init__(
        self, objective: Objective, sampled: Objective | None, null: Array, tol: float, rng: np.random.Generator
    ) -> None:
        self.objective, self.tol, self.rng = objective, tol, rng
        self.sampled = sampled and _unpenalised(sampled)
        self.theta = self._earlier = self._null = null
        self._point: Point | None = None  # the last that was evaluated, which theta is one step beyond
        self._gram: Array = None
        self._curvature = LossCurvature(objective.loss, null)

    def advance(self, l1: Array, l2: Array, guess: Array | None) -> None:
        old, new = self.objective, replace(self.objective, l1=l1, l2=l2)
        self.objective, previous = new, self.theta
        if self.sampled is None:
            self._descend(self._extrapolated())
        else:
            if (point := self._point) is not None:
                value = point.value - old.penalty(point.theta) + new.penalty(point.theta)
                self._point = Point(point.theta, value, point.gradient + (new.ridge - old.ridge) * point.theta)
            self._correct(guess)
        self._earlier = previous

    def _extrapolated(self) -> Array:
        """Strengths fall by a constant ratio, so the next move is much like the last."""
        ahead = 2 * self.theta - self._earlier
        if self.objective.has_lasso:
            ahead[(ahead * self.theta <= 0) & (self.objective.lasso > 0)] = 0.0
        return ahead if self._earlier is not self._null else self.theta

    def _correct(self, guess: Array | None) -> None:
        objective, memory = self.objective, Memory()
        point = self._point or objective.evaluate(self.theta if guess is None else guess)
        hessian = None
        for _ in range(_MAX_STEPS):
            if not np.isfinite(point.value):
                break
            if (guess is None and self._has_drifted(point)) or self._gram is None:
                assert self.sampled is not None
                self._curvature = LossCurvature(objective.loss, point.theta)
                self._gram, hessian, memory = Hessian(self.sampled, self._curvature).matrix(), None, Memory()
            hessian = hessian or KnownHessian(objective, self._curvature, self._gram)
            step = hessian.step(point, memory)
            if step.excess <= self.tol * point.value and not self._has_drifted(point):
                self._point, self.theta = point, step.taken(point.theta)
                return
            if guess is not None:
                point = min(point, objective.evaluate(guess), key=lambda option: option.value)
                guess = None
                continue
            trial, _ = backtrack(objective, point, step, 0.0, 0.05)
            if trial is None:
                break
            memory.remember(point, trial)
            point = trial
        self._gram = None
        self._descend(point.theta)

    def _has_drifted(self, point: Point) -> bool:
        if self._gram is None or self.objective.loss.quadratic:
            return False
        move = (point.theta - self._curvature.theta).ravel()
        return bool(move @ self._gram @ move > _DRIFT * point.value)

    def _descend(self, start: Array) -> None:
        objective = self.objective
        if objective.loss.largest_curvature is None and not np.isfinite(objective.evaluate(start).value):
            start = self.theta
        run = descent(objective, start, objective.value_of_intercept(self._null), self.tol, self.rng)
        self._point = run.finished().point
        self.theta = self._point.theta
