"""Moves every fold's model from one penalty to the next, in as few passes as possible.

A fold keeps its last gradient and its Gram matrix, and neither depends on the penalty. So the first Newton step at a
new strength is free, and is often all that is needed. With too many columns for a Gram matrix, each fit starts where
the fold's earlier optima point.
"""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.cross_validation.folds import Folds
from gradfit.engine.losses import Squared
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import Hessian, UnitCurvature
from gradfit.engine.solvers.convergence.stopping import StoppingTest
from gradfit.engine.solvers.costs import Costs
from gradfit.engine.solvers.curvature.sampling import Sample
from gradfit.engine.solvers.loop import descend, descend_in_turn
from gradfit.engine.solvers.methods import column_store, methods_for
from gradfit.engine.solvers.methods.gram_newton import GramNewton
from gradfit.engine.solvers.methods.line_search import last_step
from gradfit.engine.solvers.state import State

if TYPE_CHECKING:
    from gradfit.engine.sources.column_store import ColumnStore

_TOL, _LOOSEST = 1e-4, 1e-3  # the looser is for models far better than the null, whose differences are large too
_NOISE_SHARE = 0.1  # of a fold's own distance from the truth, parameters / rows
_GAIN_SHARE = 0.01  # of what the model has gained on the null model
_HARMLESS = 10  # times the tolerance. A step that can't raise the loss by more is taken untried
_ALIKE = 50  # rows for each parameter, from which the folds' paths run side by side
_TRAIL = 3  # earlier optima that the next is extrapolated from


class Path:
    """``objective`` carries the first penalty, and ``null`` is the best model without X."""

    def __init__(self, objective: Objective, folds: Folds, weights: Array, null: Array, seed: int) -> None:
        rng = np.random.default_rng(seed)
        trainings = [folds.training(objective, fold, weight) for fold, weight in enumerate(weights)]
        self._alike = objective.large and objective.source.rows > _ALIKE * null.size
        sample = _gram_sample(objective, folds.count, null, rng)
        self.is_cheap = sample is not None
        if sample is None:
            store = None if objective.penalty.is_smooth else column_store(objective)
            self._folds = [_Fold(training, null, rng, store) for training in trainings]
            return
        columns = Hessian(replace(sample.objective, loss=Squared()), UnitCurvature(1)).rows_matrix()
        self._folds = []
        for fold, training in enumerate(trainings):
            rows = folds.training(sample.objective, fold, weights[fold], sample.rows) if sample.is_partial else training
            own = replace(sample, objective=replace(rows, l1=objective.l1, l2=objective.l2))
            self._folds.append(_GramFold(training, null, rng, own, columns))

    def advance(self, l1: Array, l2: Array) -> Array:
        """The folds' optima under this penalty, as (folds, outputs, 1 + columns)."""
        leader, *others = self._folds
        before = leader.theta
        leader.advance(l1, l2, None)
        for fold in others:
            fold.advance(l1, l2, fold.theta + (leader.theta - before) if self._alike else None)
        return np.stack([fold.theta for fold in self._folds])


def _tolerance(objective: Objective, gain: float) -> float:
    """For a fold whose model has removed this share of the null model's loss."""
    noise = objective.shape[0] * objective.shape[1] / objective.source.rows
    return min(_NOISE_SHARE * noise, max(_TOL, min(_GAIN_SHARE * gain, _LOOSEST)))


def _gram_sample(objective: Objective, folds: int, theta: Array, rng: np.random.Generator) -> Sample | None:
    """Rows whose curvature at theta covers every direction. None if Gram matrices wouldn't pay, or wouldn't fit."""
    tol, none = _tolerance(objective, 0.0), np.zeros_like(objective.l1)
    costs = Costs(objective, tol, proving=False)
    if not costs.starts_with_gram or 16 * (folds + 2) * theta.size**2 > objective.source.spare_bytes:
        return None
    # Measured without the penalty, which would hide the directions that a sample lacks.
    method = GramNewton(Costs(replace(objective, l1=none, l2=none), tol, proving=False), tol, rng)
    if method.sample.is_partial:
        method.measure(theta)
    return method.sample


class _Fold:
    """One fold's place on the path."""

    def __init__(self, objective: Objective, null: Array, rng: np.random.Generator, store: ColumnStore | None) -> None:
        self.objective, self.theta, self._rng, self._store = objective, null, rng, store
        self._null_value: float | None = None
        self._trail: deque[Point] = deque(maxlen=_TRAIL)  # the last points evaluated, under the present penalty

    def advance(self, l1: Array, l2: Array, guess: Array | None) -> None:
        old, new = self.objective, replace(self.objective, l1=l1, l2=l2)
        for index, point in enumerate(list(self._trail)):
            value = point.value - old.penalty(point.theta) + new.penalty(point.theta)
            self._trail[index] = Point(point.theta, value, point.gradient + (new.ridge - old.ridge) * point.theta)
        self.objective = new
        self._solve(guess)

    def _solve(self, guess: Array | None) -> None:
        objective, start = self.objective, self._extrapolated()
        if objective.loss.largest_curvature is None and not np.isfinite(objective.evaluate(start).value):
            start = self.theta
        self._null_value = self._null_value or objective.value_of_intercept(start)
        tol = _tolerance(
            objective, 1 - self._trail[-1].value / self._null_value if self._trail and self._null_value else 0.0
        )
        methods = methods_for(Costs(objective, tol, proving=False), tol, self._rng, self._store)
        point = descend_in_turn(methods, start, StoppingTest(tol))[1].point
        self._trail.append(point)
        self.theta = point.theta

    def _extrapolated(self) -> Array:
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


class _GramFold(_Fold):
    """Keeps one Newton method for the whole path, on this ``sample``. ``columns`` is X's own Gram matrix."""

    def __init__(
        self, objective: Objective, null: Array, rng: np.random.Generator, sample: Sample, columns: Array
    ) -> None:
        super().__init__(objective, null, rng, None)
        self._trail, self._columns, tol = deque(maxlen=1), columns, _tolerance(objective, 0.0)
        self._method, self._test = GramNewton(Costs(objective, tol, proving=False), tol, rng, sample), StoppingTest(tol)

    def _solve(self, guess: Array | None) -> None:
        method = self._method
        state, _ = descend(method, self._first_state(guess), self._test)
        if method.has_moved_far(state.point):
            state, _ = descend(method, method.under(self.objective, state.point), self._test)
        self._trail.append(state.point)
        # A step that promises little may still be long, and harmful. Only a short one is taken untried.
        step, bound = state.step.direction, self.objective.loss.largest_curvature or np.inf
        short = 0.5 * bound * np.vdot(step @ self._columns, step) <= _HARMLESS * method.tol * state.point.value
        self.theta = state.point.theta + step if short else last_step(self.objective, state).theta

    def _first_state(self, guess: Array | None) -> State:
        objective, method = self.objective, self._method
        if not self._trail:
            point = objective.evaluate(self.theta if guess is None else guess)
            method.measure(point.theta, vetted=False)
            return method.under(objective, point)
        state = method.under(objective, self._trail[-1])
        if guess is None or self._test(state).converged:
            return state
        guessed = objective.evaluate(guess)
        return method.under(objective, guessed) if guessed.value < state.point.value else state
