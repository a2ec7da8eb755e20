"""What the Newton and quasi-Newton methods share: backtracking, damping, and knowing when they are stuck."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.curvature import LEAST_DAMPING, Hessian, LossCurvature, RowCurvature
from gradfit.engine.solvers.curvature.lbfgs import LbfgsHistory
from gradfit.engine.solvers.state import State, StepMethod, allowed_excess

_ARMIJO = 1e-4  # the share of the promised fall that a step must give
_SHORTEST_IF_STALE, _SHORTEST = 0.02, 1e-40  # where curvature can be mended, that is better than a very short step
_KINK_TRIES = 40  # each aims just past one more kink
_SLOW = 0.03  # a step that leaves more of the excess than this is slow
_MAX_STALLS = 12  # steps in a row that gain only rounding error, and don't halve the excess

# As in Levenberg-Marquardt, a step cut this short raises the damping, and each whole step lowers it faster.
_DAMPED_BELOW, _FIRST_DAMPING, _DAMPING_RISE = 0.1, 1e-3, 30
_FIRST_EASING, _EASING_GROWTH = 0.1, 0.3


class LineSearchMethod(StepMethod):
    """Proposes a step from a curvature model, and backtracks along it. A step that goes badly mends the model."""

    max_steps: ClassVar[int]
    curvature: LossCurvature  # as it was last measured
    hessian_of: Callable[[Objective, RowCurvature], Hessian]  # replaced where there is more to the objective than rows
    short_step = 0.03  # a step cut below this length has failed

    def __init__(self, objective: Objective, tol: float) -> None:
        super().__init__(objective, tol)
        self.history, self.hessian_of = LbfgsHistory(), Hessian
        self.damping, self._easing = LEAST_DAMPING, _FIRST_EASING
        self.steps = self._stalls = 0
        self._last_gain = math.inf

    @abstractmethod
    def measure(self, theta: Array) -> None:
        """Build the curvature model at theta, and set ``curvature``."""

    @abstractmethod
    def propose(self, point: Point) -> State | None:
        """The state at this point. The method may measure again first, or give up."""

    def start(self, theta: Array) -> State | None:
        return self.begin(self.objective.evaluate(theta))

    def begin(self, point: Point) -> State | None:
        """The first state, at a point that has been evaluated."""
        self.measure(point.theta)
        return self.propose(point)

    def step(self, state: State, refuted: bool) -> State | None:
        point, gain = state.point, state.step.gain
        if self.steps > self.max_steps or self._stalls > _MAX_STALLS:
            return None
        self.steps += 1
        if refuted and self.refresh(point):
            self._last_gain = math.inf
            return self.propose(point)
        trial, length = self._backtrack(state, _SHORTEST_IF_STALE if self.can_improve(point) else _SHORTEST)
        if trial is None:
            remembered, self.history, self._last_gain = bool(self.history.pairs), LbfgsHistory(), math.inf
            return self.propose(point) if self._mend(point, point.theta, length) or remembered else None

        goal = allowed_excess(self.tol, point.value, state.rounding)
        stalled = self.merit(point) - self.merit(trial) <= state.noise and gain > self._last_gain / 2
        self._stalls = self._stalls + 1 if stalled and (refuted or state.excess > goal) else 0
        self._last_gain = gain
        self.learn(point, trial, length)
        if length < self.short_step:
            self._mend(point, trial.theta, length)
        elif self.damping > LEAST_DAMPING and length == 1:
            self.damping, self._easing = max(self._easing * self.damping, LEAST_DAMPING), _EASING_GROWTH * self._easing
            self.measure(trial.theta)
        return self.propose(trial)

    def finish(self, state: State) -> Point:
        return last_step(self.objective, state)

    def merit(self, point: Point) -> float:
        """What the line search lowers."""
        return point.value

    def learn(self, before: Point, after: Point, length: float) -> None:
        """A step was taken, at this share of its length."""
        self.history.remember(before, after)

    def is_slow(self, gain: float) -> bool:
        return gain > _SLOW * self._last_gain

    def is_fresh(self, point: Point) -> bool:
        """Whether measuring again at this point would change nothing."""
        measured = self.curvature
        return self.objective.loss.quadratic or (measured.theta is point.theta and measured.damping == self.damping)

    def can_improve(self, point: Point) -> bool:
        return not self.is_fresh(point)

    def refresh(self, point: Point) -> bool:
        """The stopping test has refuted the estimate. Measure here without damping, and say if anything changed."""
        if self._last_gain < math.inf:  # or else the damping has only just been raised, and is needed
            self.damping = LEAST_DAMPING
        if stale := not self.is_fresh(point):
            self.measure(point.theta)
        return stale

    def resample(self, theta: Array) -> bool:
        """Measure at theta on other rows, if there are any."""
        return False

    def _mend(self, point: Point, theta: Array, length: float) -> bool:
        """The step from ``point`` was far too long. Improve the curvature at theta, and say if anything changed."""
        curved, fresh = not self.objective.loss.quadratic, self.is_fresh(point)
        if curved and fresh and length < _DAMPED_BELOW:
            self.damping, self._easing = min(1.0, max(_FIRST_DAMPING, _DAMPING_RISE * self.damping)), _FIRST_EASING
        if fresh and self.resample(theta):
            return True
        if stale := not self.is_fresh(point) or (curved and theta is not point.theta):
            self.measure(theta)
        return stale

    def _backtrack(self, state: State, shortest: float) -> tuple[Point | None, float]:
        """The first point, from length 1 down to ``shortest``, that meets the Armijo condition, to rounding."""
        objective, point, step = self.objective, state.point, state.step
        length, least_ratio, slope, value = 1.0, 0.1, min(step.slope, 0.0), self.merit(point)
        kink_tries = _KINK_TRIES if objective.loss.goes_flat else 0
        while length >= shortest:
            trial = objective.evaluate(point.theta + length * step.direction)
            rise, promised = self.merit(trial) - value, slope * length
            if rise <= _ARMIJO * promised + state.noise:
                return trial, length
            if kink_tries and least_ratio < (ratio := _past_kink(objective, point, trial, rise, promised)) < 1:
                length, kink_tries = length * ratio, kink_tries - 1
                continue
            # The lowest point of the parabola through what is known, unless an overflow makes that absurdly near.
            length *= min(0.5, max(least_ratio, -0.5 * promised / (rise - promised)))
            least_ratio *= 0.3
        return None, length


def last_step(objective: Objective, state: State) -> Point:
    """One more Newton step doubles the digits. It is tried first, as a step that promises little may still be long."""
    last = objective.evaluate(state.point.theta + state.step.direction)
    return last if last.value <= state.point.value + state.noise else state.point


def _past_kink(objective: Objective, point: Point, trial: Point, rise: float, slope: float) -> float:
    """The share of the way to the trial at which a straight line that bends into a parabola would be lowest.

    Stopping short of the kink would leave the row that blocks the way without curvature, to block the next step too.
    """
    end_slope = np.vdot(objective.penalty.least_subgradient(trial.theta, trial.gradient), trial.theta - point.theta)
    return float(1 - 2 * (rise - slope) * end_slope / (end_slope - slope) ** 2)
