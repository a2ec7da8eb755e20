"""Runs the default optimizer on a problem, records its history and gives the status."""

from __future__ import annotations

from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from gradfit.engine import status
from gradfit.engine.arrays import EPSILON, Array
from gradfit.engine.history import Recorder
from gradfit.engine.objective import Objective, Point
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.problem import Problem
from gradfit.engine.outcome import Callback, Outcome, Progress, history_of
from gradfit.engine.solvers.aliasing import NONE_ALIASED, aliased_columns
from gradfit.engine.solvers.convergence.separation import separating_columns
from gradfit.engine.solvers.convergence.stopping import Decision, Proof, StoppingTest
from gradfit.engine.solvers.costs import Costs
from gradfit.engine.solvers.loop import Observer, descend, descend_in_turn
from gradfit.engine.solvers.methods import methods_for
from gradfit.engine.solvers.refine import refined
from gradfit.engine.solvers.state import LEAST_TOL, Gram, State

_WAITING_NUMBERS = 1000  # recording short steps one by one would take a tenth of a small fit
_DEFAULT_TOL, _POLISHED_TOL = 1e-8, 1e-14
_POLISHED_ENTRIES = 8_000_000  # up to here, Newton's method goes on to rounding error in milliseconds
_POLISHING_STEPS = 12
_PERFECT = 16  # an optimum within this many times rounding error of 0 fits every row exactly


@dataclass(frozen=True, eq=False)
class Result:
    """Where the default optimizer ended. ``rounding`` is the excess that rounding the scores there would cause.

    null_value:  the objective without X.
    factor:      the last one measured, if it covers all the parameters.
    """

    point: Point
    converged: bool
    excess: float
    rounding: float
    null_value: float
    factor: CholeskyFactor | None

    def scale(self, tol: float) -> float:
        """What an excess is measured against: the optimum's value or, where that is 0, the null model's."""
        if not self.converged:
            return self.point.value - self.excess
        if self.point.value <= _PERFECT * self.rounding:
            return max(self.null_value, _PERFECT * self.rounding / max(tol, LEAST_TOL))
        return max(self.point.value - self.excess, self.rounding / max(tol, LEAST_TOL))


def relative_gap(excess: float, optimum: Result, tol: float) -> float:
    """The ``gap`` that users see, for every optimizer."""
    scale = optimum.scale(tol)
    return max(excess, 0.0) / scale if scale > 0 else np.inf if excess > 0 else 0.0


def optimise(
    problem: Problem,
    tol: float,
    seed: int,
    start: Array | None = None,
    callback: Callback | None = None,
    every: int = 1,
    proving: bool = True,
) -> tuple[Outcome, Result]:
    """Run the default optimizer, from ``start`` in the data's units or else from the best constant.

    Unless ``proving``, "converged" is only an estimate, so that status must not reach a user, and only the
    simplest separation is found.
    """
    objective, log, theta = problem.objective, _Log(problem, callback, every), problem.null_theta()
    null_value = value = objective.value_of_intercept(theta)
    if start is not None:
        given = objective.scaling.from_data_units(start) * objective.free
        if np.isfinite(given_value := objective.evaluate(given).value):
            theta, value = given, given_value
    log.record(Point(theta, value, theta))
    point, state, decision = _solve(objective, theta, null_value, tol, seed, proving, log.record)

    raw = _in_data_units(objective, point.theta)
    factor = state.evidence.factor if isinstance(state.evidence, Gram) else None
    if factor and objective.penalty.is_smooth:
        raw = refined(objective, factor, raw)
    # Without a proof, the cheap methods serve any number of unpenalised columns, whose Gram matrix may not fit.
    aliased, swamped = aliased_columns(objective, state.evidence, point.theta) if proving or factor else NONE_ALIASED
    names = tuple(problem.names[column - 1] for column in aliased.tolist() if column <= problem.absorbed.start)
    history = history_of(problem, log.finished())
    history.path[-1] = raw.reshape(history.path.shape[1:])

    result = Result(point, decision.converged, decision.excess, state.rounding, null_value, factor)
    gap, value = relative_gap(decision.excess, result, tol), point.value + problem.targets.saturated
    message = status.converged_message(gap)
    outcome = Outcome(
        raw,
        value,
        gap,
        "converged",
        message,
        history,
        raw,
        value,
        aliased=names,
        point=state.point,
        step=state.step.direction,
    )
    if decision.separation:
        direction = decision.separation.direction
        escaping = status.escaping_columns(problem, direction)
        message = status.no_optimum_message(problem, escaping, decision.separation.rows)
        outcome = replace(
            outcome, status="no_optimum", message=message, escaping=escaping, separating_direction=direction
        )
    elif swamped:
        outcome = replace(outcome, status="unfinished", message=status.swamped_message(names), gap=np.inf, aliased=())
    elif not decision.converged:
        outcome = replace(outcome, status="unfinished", message=status.stalled_message(problem, gap, log.steps))
    return outcome, result


def _solve(
    objective: Objective, theta: Array, null_value: float, tol: float, seed: int, proving: bool, observe: Observer
) -> tuple[Point, State, Decision]:
    """The answer, and the last state with the decision on it."""
    polishing = tol <= _DEFAULT_TOL and objective.source.entries <= _POLISHED_ENTRIES
    methods = methods_for(Costs(objective, _POLISHED_TOL if polishing else max(tol, LEAST_TOL), proving), tol, seed)
    test = Proof(tol, objective, null_value) if proving else StoppingTest(tol)
    method, state, decision = descend_in_turn(methods, theta, test, observe)
    if not proving and objective.may_lack_optimum and (separation := separating_columns(objective)):
        decision = Decision(decision.excess, separation=separation)
    if not decision.converged:
        return state.point, state, decision
    if isinstance(state.evidence, Gram):
        if not polishing:
            return state.point, state, decision
        polished, last = descend(method, state, _AtRoundingError(0.0), observe, _POLISHING_STEPS)
        if not last.converged:
            # Rounding error may have led it a little uphill. The bound holds for any point that is no higher.
            lowest = min(polished, state, key=lambda option: option.point.value)
            if lowest is not polished:
                observe(lowest.point)
            return lowest.point, lowest, decision
        state, decision = polished, replace(decision, excess=min(decision.excess, polished.excess))
    if (point := method.finish(state)) is not state.point:
        observe(point)
    return point, state, decision


@dataclass(frozen=True, eq=False)
class _AtRoundingError(StoppingTest):
    def _goal(self, state: State) -> float:
        return EPSILON * state.point.value + state.rounding


class _Log:
    """Writes each point to the history, and tells the callback."""

    def __init__(self, problem: Problem, callback: Callback | None, every: int) -> None:
        self._problem, self._callback, self._every = problem, callback, every
        self._began, self._first_pass, self.steps = perf_counter(), problem.objective.meter.passes, -1
        self._recorder = Recorder(problem.objective.shape[0] * problem.objective.shape[1])
        self._waiting: list[tuple[int, Array, float, float, float]] = []

    def record(self, point: Point) -> None:
        self.steps += 1
        passes = self._problem.objective.meter.passes - self._first_pass if self.steps else 0.0
        if len(self._waiting) * point.theta.size > _WAITING_NUMBERS:
            if self._waiting[-1][0] % self._recorder.stride:
                self._waiting.pop()  # the recorder would drop it
            self._write()
        self._waiting.append(
            (self.steps, point.theta, point.value, passes, perf_counter() - self._began if self.steps else 0.0)
        )
        if self._callback and self.steps % self._every == 0:
            self._callback(Progress(self.steps, None, point.value + self._problem.targets.saturated, passes))

    def finished(self) -> Recorder:
        self._write()
        return self._recorder

    def _write(self) -> None:
        if self._waiting:
            objective = self._problem.objective
            steps, thetas, *rest = map(np.array, zip(*self._waiting, strict=True))
            self._recorder.add(steps, _in_data_units(objective, thetas), *rest)
            self._waiting.clear()


def _in_data_units(objective: Objective, theta: Array) -> Array:
    raw = objective.scaling.to_data_units(theta)
    if objective.loss.outputs > 1:
        # A shift common to the classes changes nothing. Without an L1 penalty, 0 is the natural one.
        raw -= raw.mean(axis=-2, keepdims=True) * (objective.lasso == 0)
    return raw
