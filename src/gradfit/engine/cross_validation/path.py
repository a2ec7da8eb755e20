"""Moves every fold's model from one penalty to the next, in as few passes as possible.

A fold keeps its last gradient and its Gram matrix, and neither depends on the penalty. So the first Newton step at a
new strength is free, and is often all that is needed. Where those steps stall, or there are too many columns for a Gram
matrix, the default optimizer takes over.
"""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from functools import cached_property

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.cross_validation.folds import Folds
from gradfit.engine.losses import Squared
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import Hessian, LossCurvature, UnitCurvature
from gradfit.engine.solvers.newton import Newton, gram_sample, optimum

_MAX_STEPS = 8
_DRIFT = 0.05  # measure the curvature again after a move that is worth this share of the objective
_LASSO_PARAMETERS = 600  # beyond this, the default optimizer's working set beats a Gram matrix
_TOL, _LOOSEST = 1e-4, 1e-3  # the looser is for models far better than the null, whose differences are large too
_NEGLIGIBLE, _HARMLESS = 1e-3, 10  # in units of the tolerance: a gain not worth a pass, and a risk not worth one
_TRAIL = 3  # earlier optima that the next is foretold from


class Path:
    """``objective`` carries the first penalty, and ``null`` is the best model without X."""

    def __init__(self, objective: Objective, folds: Folds, weights: Array, null: Array, seed: int) -> None:
        rng = np.random.default_rng(seed)
        # Judged without the penalty, which would hide the directions that a sample lacks.
        bare, tol = _unpenalised(objective), _tolerance(objective, 0.0)
        sample = gram_sample(bare, null, tol, rng) if _grams_fit(objective, folds.count) else None
        self.is_cheap = sample is not None
        self._alike = objective.large and objective.source.rows > 50 * null.size
        self._folds: list[_Fold] = []
        columns = sample and Hessian(replace(sample.objective, loss=Squared()), UnitCurvature(1)).matrix()
        for fold, weight in enumerate(weights):
            training = sampled = folds.training(objective, fold, weight)
            if sample and sample.is_partial:
                sampled = folds.training(sample.objective, fold, weight, sample.rows)
            self._folds.append(
                _GramFold(training, null, rng, _unpenalised(sampled), columns) if sample else _Fold(training, null, rng)
            )

    def advance(self, l1: Array, l2: Array) -> Array:
        """The folds' optima under this penalty, as (folds, outputs, 1 + columns)."""
        leader, *others = self._folds
        before = leader.theta
        leader.advance(l1, l2, None)
        for fold in others:
            # With many rows, the folds' paths run side by side.
            fold.advance(l1, l2, fold.theta + (leader.theta - before) if self._alike else None)
        return np.stack([fold.theta for fold in self._folds])


def _tolerance(objective: Objective, gain: float) -> float:
    """For a fold whose model has removed this share of the null model's loss."""
    # A fold's optimum is itself a relative parameters / rows from the truth.
    noise = objective.shape[0] * objective.shape[1] / objective.source.rows
    return min(0.1 * noise, max(_TOL, min(0.01 * gain, _LOOSEST)))


def _grams_fit(objective: Objective, folds: int) -> bool:
    parameters = objective.shape[0] * objective.shape[1]
    if objective.has_lasso and parameters > _LASSO_PARAMETERS:
        return False
    return 8 * (folds + 4) * parameters**2 <= objective.source.spare_bytes


def _unpenalised(objective: Objective) -> Objective:
    none = np.zeros_like(objective.l1)
    return replace(objective, l1=none, l2=none)


class _Fold:
    """One fold's place on the path. It moves by the default optimizer, from where its earlier optima point."""

    def __init__(self, objective: Objective, null: Array, rng: np.random.Generator) -> None:
        self.objective, self._rng = objective, rng
        self.theta = self._null = null
        self._trail: deque[Point] = deque(maxlen=_TRAIL)  # the last points evaluated, under the present penalty

    @cached_property
    def _null_value(self) -> float:
        return self.objective.value_of_intercept(self._null)

    def advance(self, l1: Array, l2: Array, guess: Array | None) -> None:
        old, new = self.objective, replace(self.objective, l1=l1, l2=l2)
        for index, point in enumerate(list(self._trail)):
            value = point.value - old.penalty(point.theta) + new.penalty(point.theta)
            self._trail[index] = Point(point.theta, value, point.gradient + (new.ridge - old.ridge) * point.theta)
        self.objective = new
        self._solve(guess)

    def _solve(self, guess: Array | None) -> None:
        self._descend(self._foretold())

    def _foretold(self) -> Array:
        """Newton's step among the earlier optima, whose gradients give the curvature between them with no pass."""
        if len(self._trail) < 2:
            return self.theta
        *earlier, last = self._trail
        lasso, signs = self.objective.lasso, np.sign(last.theta)
        moves = np.array([(last.theta - point.theta).ravel() for point in earlier])
        changes = np.array([(last.gradient - point.gradient).ravel() for point in earlier])
        slope = np.where((signs == 0) & (lasso > 0), 0.0, last.gradient + lasso * signs)
        form = moves @ changes.T
        if not np.isfinite(form).all():
            return self.theta
        ahead = last.theta - (np.linalg.lstsq(form, moves @ slope.ravel(), 1e-6)[0] @ moves).reshape(signs.shape)
        return np.where((ahead * signs <= 0) & (lasso > 0), 0.0, ahead)

    def _descend(self, start: Array) -> None:
        objective = self.objective
        if objective.loss.largest_curvature is None and not np.isfinite(objective.evaluate(start).value):
            start = self.theta
        gain = 1 - self._trail[-1].value / self._null_value if self._trail and self._null_value else 0.0
        self._arrive(optimum(objective, start, self._null_value, _tolerance(objective, gain), self._rng))

    def _arrive(self, point: Point) -> None:
        self._trail.append(point)
        self.theta = point.theta


class _GramFold(_Fold):
    """Moves by Newton's method, with curvature from the ``sampled`` rows. ``columns`` is X's own Gram matrix."""

    def __init__(
        self,
        objective: Objective,
        null: Array,
        rng: np.random.Generator,
        sampled: Objective,
        columns: Array,
    ) -> None:
        super().__init__(objective, null, rng)
        self._sampled, self._columns = sampled, columns
        self._gram: Array = None
        self._measured_at = null

    def _solve(self, guess: Array | None) -> None:
        objective, newton = self.objective, None
        point = self._trail[-1] if self._trail else objective.evaluate(self.theta if guess is None else guess)
        for _ in range(_MAX_STEPS):
            if not np.isfinite(point.value):
                break
            if self._gram is None or (guess is None and self._has_drifted(point)):
                self._gram = Hessian(self._sampled, LossCurvature(objective.loss, point.theta)).matrix()
                self._measured_at, newton = point.theta, None
            newton = newton or Newton(objective, self._gram)
            step, goal = newton.step(point), _tolerance(objective, 0.0) * point.value
            if step.excess <= goal and not self._has_drifted(point):
                # A step that promises little may still be long, and harmful. Only a short one is taken untried.
                if self._worst_rise(step.direction) <= _HARMLESS * goal:
                    self._arrive(point)
                    self.theta = step.taken(point.theta)
                else:
                    self._arrive((step.excess > _NEGLIGIBLE * goal and newton.take(point, step, 1.0)) or point)
                return
            if guess is not None:
                point, guess = min(point, objective.evaluate(guess), key=lambda option: option.value), None
            elif trial := newton.take(point, step, 0.05):
                point = trial
            else:
                break
        self._gram = None
        self._descend(point.theta)

    def _has_drifted(self, point: Point) -> bool:
        move = (point.theta - self._measured_at).ravel()
        return not self.objective.loss.quadratic and bool(move @ self._gram @ move > _DRIFT * point.value)

    def _worst_rise(self, move: Array) -> float:
        """How far the loss can end above its tangent, whatever becomes of its curvature on the way."""
        bound = self.objective.loss.largest_curvature
        return np.inf if bound is None else 0.5 * bound * float(np.vdot(move @ self._columns, move))
