"""For many columns under an L1 penalty: proximal Newton steps, each found by coordinate descent on a working set."""

from __future__ import annotations

from functools import partial

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import LEAST_DAMPING, LossCurvature, StoredCurvature
from gradfit.engine.solvers.curvature import dual_point
from gradfit.engine.solvers.curvature.working_set import QuadraticModel
from gradfit.engine.solvers.methods.line_search import LineSearchMethod
from gradfit.engine.solvers.state import State, Step, allowed_excess
from gradfit.engine.sources.column_store import ColumnStore, rows_without_columns

_FIRST_COEFFICIENTS = 100  # that may enter at once, or else as many as are nonzero already
_LOOSEST_FORCING = 0.01  # the last sweep's gain, as a share of the first's. It shrinks with the gain
_GAP_SHARE = 0.5  # of the excess that is allowed, for scaling the dual point into the L1 constraint
_FIRST_DAMPING = 0.05  # whole steps from a poor start overshoot on rare columns, whose rows have little curvature
# One solve may visit this many values, or else as many as these passes. If a few solves need more, the columns overlap
# too much, and an interior-point method is the better bet.
_LEAST_WORK, _MAX_PASSES, _MAX_UNSOLVED = 30_000_000, 150, 2
_NEAR = 0.9  # of its L1 strength. A step may push a coefficient with a gradient this large off 0
_MAX_REFUTATIONS = 5


class CoordinateDescent(LineSearchMethod):
    """The working set is the nonzero coefficients and the worst violators. Its columns are copied to the ``store``."""

    max_steps = 200
    curvature: StoredCurvature
    short_step = 0.3

    def __init__(self, objective: Objective, tol: float, store: ColumnStore, proving: bool = True) -> None:
        super().__init__(objective, tol)
        self._store, self._proving = store, proving
        self._unsolved = self._refutations = 0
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
        """The curvature is measured at every point, so no history is kept."""

    def step(self, state: State, refuted: bool) -> State | None:
        self._refutations += refuted
        spent = self._unsolved > _MAX_UNSOLVED or self._refutations > _MAX_REFUTATIONS
        return None if spent else super().step(state, refuted and self.damping > LEAST_DAMPING)

    def propose(self, point: Point) -> State | None:
        objective, theta, store = self.objective, point.theta, self._store
        if self.curvature.theta is not theta or not self.is_fresh(point):
            self.measure(theta)
        violation = objective.penalty.least_subgradient(theta, point.gradient)
        outputs, columns, left_out = self._working_set(point, violation)
        if not store.fetch(np.unique(columns[columns > 0]) - 1):
            return None

        goal = allowed_excess(self.tol, point.value, 0.0)
        forcing = min(_LOOSEST_FORCING, self._last_gain / (point.value + 1e-300))
        # The dual point is scaled by the largest relative violation, and that costs about this share of the penalty.
        exactness = _GAP_SHARE * goal / (float(objective.penalty(theta)) + 1e-300) if self._proving else np.inf
        model = QuadraticModel(store, self.hessian_of(objective, self.curvature), point, outputs, columns)
        found = model.minimised(forcing, goal, exactness, self._budget)
        self._unsolved += found.work > self._budget
        objective.meter.passes += found.work / objective.meter.entries

        direction, diagonal = np.zeros_like(theta), np.zeros_like(theta)
        direction[outputs, columns], diagonal[outputs, columns] = found.values - theta[outputs, columns], found.diagonal
        slope = float(
            np.vdot(point.gradient, direction) + ((abs(theta + direction) - abs(theta)) @ objective.lasso).sum()
        )
        step = Step(direction, slope, abs(found.gain) + left_out)
        excess = step.gain + (goal * found.violation / exactness * _GAP_SHARE if self._proving else 0.0)
        curvature = self.curvature if objective.source.in_memory else LossCurvature(objective.loss, theta, self.damping)
        evidence = partial(dual_point.after_step, objective, point, curvature, diagonal, direction)
        return State(point, step, excess, objective.rounding(theta, diagonal), evidence, self.is_slow(step.gain))

    def _working_set(self, point: Point, violation: Array) -> tuple[Array, Array, float]:
        """The outputs and columns of its coefficients, and the most that could be gained from those left out."""
        objective, theta = self.objective, point.theta
        active = (theta != 0) | objective.unpenalised
        room = max(_FIRST_COEFFICIENTS, int(np.count_nonzero(active)))
        nearness = abs(point.gradient) / (objective.lasso + 1e-300)
        waiting = np.flatnonzero((nearness > _NEAR) & ~active)
        left_out = 0.0
        if len(waiting) > room:
            order = np.argpartition(-nearness.ravel()[waiting], room)
            left_out = point.value * float(violation.ravel()[waiting[order[room]]] != 0)
            waiting = waiting[order[:room]]
        active.ravel()[waiting] = True
        outputs, columns = active.nonzero()
        return outputs, columns, left_out
