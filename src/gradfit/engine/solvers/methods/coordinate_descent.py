"""For many columns under an L1 penalty: proximal Newton steps, each found by coordinate descent on a working set."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import LossCurvature, StoredCurvature
from gradfit.engine.solvers.curvature import dual_point
from gradfit.engine.solvers.curvature.working_set import QuadraticModel
from gradfit.engine.solvers.methods.line_search import LineSearchMethod
from gradfit.engine.solvers.state import State, Step, allowed_excess
from gradfit.engine.sources.column_store import ColumnStore, rows_without_columns

_FIRST_COEFFICIENTS = 200  # that may enter at once, or else as many as are nonzero already
_WHILE_GROWING = 0.05  # the forcing while violators are left out
_SMALL_GAIN = 1e-3  # of the value. After a step that gains less, the curvature has hardly changed
_LOOSEST_FORCING = 0.01  # the last sweep's gain, as a share of the first's. It shrinks with the gain
_GAP_SHARE = 0.5  # of the excess that is allowed, for scaling the dual point into the L1 constraint
_FIRST_DAMPING = 0.05  # whole steps from a poor start overshoot on rare columns, whose rows have little curvature
# One solve may visit this many values, or else as many as these passes. If a few solves need more, the columns overlap
# too much, and an interior-point method is the better bet.
_LEAST_WORK, _MAX_PASSES, _MAX_UNSOLVED = 100_000_000, 300, 1
_NEAR = 0.9  # of its L1 strength. A step may push a coefficient with a gradient this large off 0
_MAX_REFUTATIONS = 5


class CoordinateDescent(LineSearchMethod):
    """The working set is the nonzero coefficients and the worst violators. Its columns are copied to the ``store``."""

    max_steps = 200
    curvature: StoredCurvature

    def __init__(self, objective: Objective, tol: float, store: ColumnStore, proving: bool = True) -> None:
        super().__init__(objective, tol)
        self._store, self._proving = store, proving
        self._unsolved = self._refutations = 0
        self._model: QuadraticModel | None = None
        self._whole_step = self._reused = self._slowed = False
        self._budget = max(_LEAST_WORK, _MAX_PASSES * objective.source.entries)

    def begin(self, point: Point) -> State | None:
        theta = point.theta
        if not self._store.fetch(np.flatnonzero(theta[:, 1:].any(axis=0))):
            return None
        self._rows = rows_without_columns(self.objective.source)
        if not (theta[:, 1:].any() or self.objective.loss.quadratic):
            self.damping = _FIRST_DAMPING
        return super().begin(point)

    def measure(self, theta: Array) -> None:
        loss, z = self.objective.loss, self._rows.with_offset(self._store.scores(theta))
        h = LossCurvature(loss, theta, self.damping).at_scores(self._rows, z)
        self.curvature = StoredCurvature(loss, theta, self.damping, z=z, h=h)

    def learn(self, before: Point, after: Point, length: float) -> None:
        self._whole_step = length == 1

    def step(self, state: State, refuted: bool) -> State | None:
        self._refutations += refuted
        spent = self._unsolved > _MAX_UNSOLVED or self._refutations > _MAX_REFUTATIONS
        return None if spent else super().step(state, refuted)

    def propose(self, point: Point) -> State | None:
        objective, theta, store = self.objective, point.theta, self._store
        if self.curvature.theta is not theta or not self.is_fresh(point):
            self.measure(theta)
        members, left_out = self._working_set(point)
        model = earlier = self._model
        if model and self._is_reusable(model, point):
            self.curvature = replace(self.curvature, h=model.h)
        elif store.fetch(np.unique(members[1][members[1] > 0]) - 1):
            model = self._model = QuadraticModel(
                store, self.hessian_of(objective, self.curvature), point.value, *members
            )
        else:
            return None

        goal = allowed_excess(self.tol, point.value, 0.0)
        forcing = (
            _WHILE_GROWING if left_out else min(_LOOSEST_FORCING, self._last_gain / (point.value + 1e-300)) + 1e-300
        )
        # The dual point is scaled by the largest relative violation, and that costs about this share of the penalty.
        exactness = _GAP_SHARE * goal / (float(objective.penalty(theta)) + 1e-300) if self._proving else np.inf
        found = model.minimised(point, forcing, goal, exactness, self._budget)
        self._unsolved += found.work > self._budget
        objective.meter.passes += found.work / objective.meter.entries

        direction, diagonal = np.zeros_like(theta), np.zeros_like(theta)
        direction[model.members], diagonal[model.members] = found.values - theta[model.members], found.diagonal
        change = abs(found.values) - abs(theta[model.members])
        slope = float(
            point.gradient[model.members] @ direction[model.members] + objective.lasso[model.members[1]] @ change
        )
        step = Step(direction, slope, abs(found.gain) + left_out)
        self._reused = model is earlier
        self._slowed = self._reused and self.is_slow(step.gain)
        excess = step.gain + (goal * found.violation / exactness * _GAP_SHARE if self._proving else 0.0)
        curvature = self.curvature if objective.source.in_memory else LossCurvature(objective.loss, theta, self.damping)
        evidence = partial(dual_point.after_step, objective, point, curvature, diagonal, direction)
        return State(point, step, excess, objective.rounding(theta, diagonal), evidence, self.is_slow(step.gain))

    def refresh(self, point: Point) -> bool:
        stale, self._model = self._reused, None
        self.measure(point.theta)
        return super().refresh(point) or stale

    def _is_reusable(self, model: QuadraticModel, point: Point) -> bool:
        """Whether it has a Gram matrix whose curvature still holds, and lacks no coefficient that wants to move."""
        objective = self.objective
        unchanged = objective.loss.quadratic or (
            self._last_gain <= _SMALL_GAIN * point.value and self._whole_step and not self._slowed
        )
        if model.gram is None or not (unchanged and objective.source.in_memory):
            return False
        outside = abs(point.gradient) > objective.lasso
        outside[model.members] = False
        return not outside.any()

    def _working_set(self, point: Point) -> tuple[tuple[Array, ...], float]:
        """The outputs and columns of its coefficients, and the most that could be gained from those left out."""
        objective = self.objective
        active = (point.theta != 0) | objective.unpenalised
        room = max(_FIRST_COEFFICIENTS, int(np.count_nonzero(active)))
        waiting = np.flatnonzero((abs(point.gradient) > _NEAR * objective.lasso) & ~active)
        left_out = 0.0
        if len(waiting) > room:
            nearness = abs(point.gradient.ravel()[waiting]) / objective.lasso[waiting % objective.shape[1]]
            order = np.argpartition(-nearness, room)
            left_out, waiting = point.value * float(nearness[order[room]] > 1), waiting[order[:room]]
        active.ravel()[waiting] = True
        return np.divmod(np.flatnonzero(active), objective.shape[1]), left_out
