"""Watches a textbook run: when to stop it, when to try a smaller rate, and what its status is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from gradfit.arrays import Array
from gradfit.blocks.tile import Scaling
from gradfit.errors import InputError
from gradfit.objective.curvature import Hessian, LossCurvature, UnitCurvature
from gradfit.objective.problem import Problem
from gradfit.optimizers import status
from gradfit.optimizers.default.descent import LEAST_TOL, Verdict
from gradfit.optimizers.driver import optimise, relative_gap
from gradfit.optimizers.history import Recorder
from gradfit.optimizers.outcome import Callback, Outcome, Progress, history_of
from gradfit.optimizers.rules import Rule
from gradfit.optimizers.textbook.frame import Landscape, textbook_scaling
from gradfit.optimizers.textbook.rates import automatic_rate

_BLOWN_UP = 1e30  # times the objective at the start; no schedule comes back from there
_MAX_HALVINGS = 200
_BRIEF_EPOCHS = 5


@dataclass(frozen=True, eq=False)
class _Ending:
    recorder: Recorder
    parameters: Array
    step: int
    values: Array  # at the start, and at the end of each epoch
    settled: bool
    overflowed: bool


def frame_of(problem: Problem, scale: bool) -> Scaling:
    columns = len(problem.names)
    return textbook_scaling(problem.objective) if scale else Scaling(np.zeros(columns), np.ones(columns))


def landscape_at(problem: Problem, frame: Scaling, parameters: Array) -> Landscape:
    """The objective's shape at these parameters, given in the data's units."""
    objective = problem.objective
    curvature = LossCurvature(objective.loss, objective.scaling.from_data_units(parameters))
    return Landscape(Hessian(objective, curvature), frame)


def follow(
    problem: Problem, rule: Rule, tol: float, seed: int, callback: Callback | None, every: int | None
) -> Outcome:
    """Run a textbook rule. ``callback`` hears of every step that is a multiple of ``every``, or else now and then."""
    objective = problem.objective
    # A few epochs on much data end far from the optimum, and judging them exactly would cost more than they do.
    brief = objective.large and rule.epochs <= _BRIEF_EPOCHS and tol < 0.03
    best, verdict = optimise(problem, 0.03 if brief else tol / 100, seed)
    frame = frame_of(problem, rule.scale)
    start = starting_point(problem, rule, frame)
    start_value = _value(problem, start)
    if not np.isfinite(start_value):
        raise InputError("The objective overflows at this start. Choose a start nearer to 0.")
    worst = max(start_value, float(best.history.objective[0]) - problem.targets.saturated, 1e-300)
    target = _good_enough(verdict, tol) if tol and best.status == "converged" and not brief else -np.inf

    lr = (
        _automatic_rate(problem, rule, frame, start, best, start_value - verdict.point.value)
        if rule.lr == "auto"
        else rule.lr
    )
    # From a start that is all but optimal, some noise is no reason for a smaller rate.
    tolerable = start_value if start_value > 1.001 * verdict.point.value + 16 * verdict.rounding else 1.5 * worst
    for _ in range(_MAX_HALVINGS):
        ending = _run(problem, rule, lr, frame, start, start_value, (target, _BLOWN_UP * worst), callback, every)
        value = _value(problem, ending.parameters) if ending.overflowed else float(ending.values[-1])
        if rule.lr != "auto" or not (ending.overflowed or value > tolerable):
            break
        lr /= 2
    for closer in (max(1e-4, tol / 100), tol / 100) if brief else ():
        if value < _good_enough(verdict, tol) + 3 * verdict.excess:
            best, verdict = optimise(problem, closer, seed, best.parameters)

    gap = relative_gap(value - verdict.point.value + verdict.excess, verdict, tol)
    outcome = replace(
        best,
        parameters=ending.parameters,
        objective=value + problem.targets.saturated,
        gap=gap,
        history=history_of(problem, ending.recorder, best),
        rule=replace(rule, lr=float(lr)),
        aliased=(),
    )
    landscape = landscape_at(problem, frame, best.parameters)
    if ending.overflowed or _has_blown_up(problem, rule, lr, ending.values, worst, landscape):
        return replace(
            outcome, status="diverged", message=status.diverged_message(problem, rule, lr, ending.step, landscape)
        )
    if best.status == "no_optimum":
        return outcome
    if best.status == "converged" and value <= _good_enough(verdict, tol):
        return replace(outcome, message=status.converged_message(gap))
    noisy = bool((np.diff(ending.values[-20:]) > 0).sum() > 4)
    shape = None if brief else landscape
    message = status.unfinished_message(problem, rule, lr, ending.step, gap, ending.settled, noisy, shape)
    return replace(outcome, status="unfinished", message=message)


def starting_point(problem: Problem, rule: Rule, frame: Scaling) -> Array:
    objective = problem.objective
    outputs, width = objective.shape
    if rule.start is None:
        return np.zeros(objective.shape)
    if isinstance(rule.start, str) and rule.start == "random":
        drawn = np.random.default_rng([rule.seed, 1]).standard_normal(objective.shape) * objective.free
        # On raw columns, unit coefficients could overflow an exponential before the first step.
        return (textbook_scaling(objective) if not rule.scale else frame).to_data_units(drawn / np.sqrt(width))
    try:
        start = np.array(rule.start, dtype=np.float64).reshape(outputs, -1)
    except (TypeError, ValueError):
        start = np.empty((outputs, 0))
    if not problem.intercept and start.shape[1] == width - 1:
        start = np.hstack([np.zeros((outputs, 1)), start])
    if start.shape != objective.shape or not np.isfinite(start).all():
        each = f" for each of {outputs} classes" if outputs > 1 else ""
        raise InputError(
            f'start must be "random", or {width} finite numbers{each}: the intercept, then the coefficients.'
        )
    if start[:, 0].any() and not problem.intercept:
        raise InputError("start gives an intercept, but the model has none.")
    start[:, 0] += start[:, 1:] @ (objective.scaling.centre * problem.constant)
    return start * objective.free


def _value(problem: Problem, parameters: Array) -> float:
    if not parameters[:, 1:].any():
        return problem.objective.value_of_intercept(parameters)
    return float(problem.objective.values_in_data_units(parameters[None])[0])


def _good_enough(optimum: Verdict, tol: float) -> float:
    value = optimum.point.value
    return value - optimum.excess + max(max(tol, LEAST_TOL) * value, 16 * optimum.rounding)


def _automatic_rate(problem: Problem, rule: Rule, frame: Scaling, start: Array, best: Outcome, drop: float) -> float:
    objective, bound = problem.objective, problem.objective.loss.largest_curvature
    if bound is None:
        # No bound holds everywhere, so allow for more than either end of the way shows.
        ends = landscape_at(problem, frame, start), landscape_at(problem, frame, best.parameters)
        return min(automatic_rate(rule, landscape, max(drop, 0), boost=1.5) for landscape in ends)
    bounding = UnitCurvature(objective.loss.outputs, bound)
    return automatic_rate(rule, Landscape(Hessian(objective, bounding), frame), max(drop, 0), boost=1.0)


def _has_blown_up(problem: Problem, rule: Rule, lr: float, values: Array, worst: float, landscape: Landscape) -> bool:
    if values[-1] > 100 * worst and values[-1] > 0.5 * values[len(values) // 2]:
        return True
    # Just past the limit the growth is slow, but on a quadratic it is certain.
    steady = problem.objective.loss.quadratic and rule.schedule == "constant"
    if not (steady and len(values) > 2 and values[-1] > 1.0001 * values[:-1].min()):
        return False
    stable = rule.stable_rate(landscape.steepest[0])
    return stable is not None and lr > stable


def _run(
    problem: Problem,
    rule: Rule,
    lr: float,
    frame: Scaling,
    start: Array,
    start_value: float,
    bounds: tuple[float, float],
    callback: Callback | None,
    every: int | None,
) -> _Ending:
    """Follow the rule until it ends, or an epoch's value leaves ``bounds``."""
    from gradfit.optimizers.textbook.run import TextbookRun

    objective, saturated = problem.objective, problem.targets.saturated
    run = TextbookRun(objective, rule, lr, frame, start)
    recorder = Recorder(start.size)
    recorder.add(np.zeros(1, dtype=np.int64), start[None], np.array([start_value]), np.zeros(1), np.zeros(1))
    total = run.batches * rule.epochs
    if callback:
        callback(Progress(0, total, start_value + saturated, 0.0))
    ending = _Ending(recorder, start, 0, np.array([start_value]), settled=False, overflowed=False)
    if start_value <= bounds[0]:
        return ending

    values, began, clock = [ending.values], perf_counter(), (0, 0.0)
    for stretch in run.stretches(recorder, every if callback else None):
        stretch = stretch.until_outside(*bounds)
        steps, path, known = stretch.merged()
        if len(steps):
            now = int(steps[-1]), perf_counter() - began
            seconds = np.interp(steps, [clock[0], now[0]], [clock[1], now[1]])
            clock = now
            recorder.add(steps, path, known, steps / run.batches, seconds)
            values.append(stretch.end_values)
            ending = replace(ending, parameters=path[-1], step=now[0], settled=stretch.settled)
            if callback:
                told = np.flatnonzero(steps % every == 0) if every else np.flatnonzero(~np.isnan(known))[-1:]
                unknown = told[np.isnan(known[told])]
                known[unknown] = objective.values_in_data_units(path[unknown])
                for step, value in zip(steps[told].tolist(), known[told].tolist(), strict=True):
                    callback(Progress(step, total, value + saturated, step / run.batches))
        if stretch.last:
            ending = replace(ending, overflowed=stretch.overflowed)
            break
    return replace(ending, values=np.concatenate(values))
