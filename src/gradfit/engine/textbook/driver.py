"""A textbook run from its start to its status: which rate it takes, when it tries a smaller one, and how it ended."""

from __future__ import annotations

import threading
from dataclasses import replace
from functools import partial

import numpy as np

from gradfit.engine import status
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.history import Recorder
from gradfit.engine.objective.problem import Problem
from gradfit.engine.outcome import Callback, Outcome, history_of
from gradfit.engine.rules import Rule
from gradfit.engine.solvers.driver import relative_gap
from gradfit.engine.sources.threads import single_threaded_blas, thread_count, using_threads
from gradfit.engine.textbook import messages
from gradfit.engine.textbook.frame import frame_of, starting_point
from gradfit.engine.textbook.landscape import landscape_at
from gradfit.engine.textbook.rates import automatic_rate
from gradfit.engine.textbook.reference import ReferenceOptimum, Solution
from gradfit.engine.textbook.watch import Ending, Watch
from gradfit.errors import InputError

_MAX_HALVINGS = 200


def follow(
    problem: Problem,
    rule: Rule,
    tol: float,
    seed: int,
    callback: Callback | None,
    every: int | None,
    known: Solution | None = None,
) -> Outcome:
    """Run a textbook rule. ``callback`` hears of every step that is a multiple of ``every``, or else now and then.

    ``known`` is what ``optimise(problem, tol / 100, seed)`` gave, if the caller has it.
    """
    from gradfit.engine.textbook.run import TextbookRun

    judge = ReferenceOptimum(problem, rule.epochs, tol, seed, known)
    frame = frame_of(problem, rule.scale)
    watch = _watch(problem, rule, judge, starting_point(problem, rule, frame), callback, every)
    lr = automatic_rate(problem, rule, frame, watch.start, watch.start_value, judge) if rule.lr == "auto" else rule.lr
    for _ in range(_MAX_HALVINGS):
        ending = watch.follow(partial(TextbookRun, problem.objective, rule, lr, frame, watch.start))
        if rule.lr != "auto" or not _went_uphill(watch, ending):
            break
        lr /= 2
    rule = replace(rule, lr=float(lr))

    diverged = ending.overflowed or _has_blown_up(watch, rule, frame, ending.values)
    if diverged or not judge.is_short(ending.value, ending.point):
        return _judged(judge, rule, frame, ending, diverged)
    return _unfinished(judge, rule, frame, ending)


def rehearse(problem: Problem, rule: Rule) -> None:
    """A first stretch of steps, which compiles or loads the rule's loop, so that a timed run needn't."""
    from gradfit.engine.textbook.run import TextbookRun

    frame = frame_of(problem, rule.scale)
    start = starting_point(problem, rule, frame)
    with np.errstate(all="ignore"):
        run = TextbookRun(problem.objective, replace(rule, epochs=rule.epochs or 1), 1e-300, frame, start)
        next(run.stretches(Recorder(start.size), None))


def _watch(
    problem: Problem, rule: Rule, judge: ReferenceOptimum, start: Array, callback: Callback | None, every: int | None
) -> Watch:
    objective = problem.objective
    if judge.brief and rule.lr != "auto" and not start[:, 1:].any():
        point, value = None, objective.value_of_intercept(start)  # it spares a pass, where there are few
    else:
        point = objective.evaluate(objective.scaling.from_data_units(start))
        value = point.value
    if not np.isfinite(value):
        raise InputError("The objective overflows at this start. Choose a start nearer to 0.")
    worst = max(value, objective.value_of_intercept(problem.null_theta()), 1e-300)
    return Watch(problem, judge, start, value, point, worst, callback, every)


def _went_uphill(watch: Watch, ending: Ending) -> bool:
    if ending.overflowed or ending.value <= watch.start_value:
        return ending.overflowed
    # From a start that is all but optimal, some noise is no reason for a smaller rate.
    optimum = watch.judge.solution()[1]
    return watch.start_value > 1.001 * optimum.point.value + 16 * optimum.rounding or ending.value > 1.5 * watch.worst


def _has_blown_up(watch: Watch, rule: Rule, frame: Scaling, values: Array) -> bool:
    if values[-1] > 100 * watch.worst and values[-1] > 0.5 * values[len(values) // 2]:
        return True
    # Just past the limit the growth is slow, but on a quadratic it is certain.
    steady = watch.problem.objective.loss.quadratic and rule.schedule == "constant"
    if not (steady and len(values) > 2 and values[-1] > 1.0001 * values[:-1].min()):
        return False
    stable = rule.stable_rate(landscape_at(watch.problem, frame, watch.start).steepest[0])
    return stable is not None and float(rule.lr) > stable


def _judged(judge: ReferenceOptimum, rule: Rule, frame: Scaling, ending: Ending, diverged: bool) -> Outcome:
    """The outcome beside the optimum."""
    problem, (best, optimum) = judge.problem, judge.solution(ending.value)
    gap = relative_gap(ending.value - optimum.point.value + optimum.excess, optimum, judge.tol)
    outcome = replace(
        best,
        parameters=ending.parameters,
        objective=ending.value + problem.targets.saturated,
        gap=gap,
        history=history_of(problem, ending.recorder, (best.optimum, best.optimum_objective)),
        rule=rule,
        aliased=(),
    )
    landscape = landscape_at(problem, frame, best.parameters)
    if diverged:
        return replace(outcome, status="diverged", message=messages.diverged(problem, rule, ending, landscape))
    if best.status == "no_optimum":
        return outcome
    if ending.value <= judge.good_enough(ending.value, None):
        return replace(outcome, message=status.converged_message(gap))
    message = messages.unfinished(problem, rule, ending, gap, None if judge.brief else landscape)
    return replace(outcome, status="unfinished", message=message)


def _unfinished(judge: ReferenceOptimum, rule: Rule, frame: Scaling, ending: Ending) -> Outcome:
    """The outcome of a run that is known to be short of the optimum, which is left to be found on demand."""
    problem, threads, lock = judge.problem, thread_count(), threading.Lock()
    end = ending.parameters, ending.value + problem.targets.saturated

    def judged() -> Outcome:
        with lock, np.errstate(all="ignore"), single_threaded_blas, using_threads(threads):
            problem.require_unchanged(*end)
            return _judged(judge, rule, frame, ending, diverged=False)

    least_gap = ending.value / max(judge.ceiling, 1e-8 * ending.value) - 1
    message = messages.unfinished(problem, rule, ending, least_gap, None, at_least=True)
    history = history_of(problem, ending.recorder, end)
    return Outcome(*end, least_gap, "unfinished", message, history, *end, rule=rule, judge=judged)
