"""A textbook run from its start to its status: which rate it takes, when it tries a smaller one, and how it ended."""

from __future__ import annotations

import threading
from dataclasses import replace
from functools import partial
from itertools import count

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
from gradfit.engine.textbook.monitor import Ending, Monitor
from gradfit.engine.textbook.rates import automatic_rate
from gradfit.engine.textbook.reference import ReferenceOptimum, Solution
from gradfit.engine.textbook.spectrum import spectrum_at
from gradfit.engine.textbook.standardisation import scaling_of, starting_point
from gradfit.errors import InputError

_MAX_HALVINGS = 200


def run_textbook(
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

    reference = ReferenceOptimum(problem, rule.epochs, tol, seed, known)
    scaling = scaling_of(problem, rule.scale)
    monitor = _monitor(problem, rule, reference, starting_point(problem, rule, scaling), callback, every)
    lr = rule.lr
    if lr == "auto":
        lr = automatic_rate(problem, rule, scaling, monitor.start, monitor.start_value, reference)
    for halvings in count():
        ending = monitor.follow(partial(TextbookRun, problem.objective, rule, lr, scaling, monitor.start))
        if rule.lr != "auto" or halvings == _MAX_HALVINGS or not _went_uphill(monitor, ending):
            break
        lr /= 2
    rule = replace(rule, lr=float(lr))

    diverged = ending.overflowed or _has_blown_up(monitor, rule, scaling, ending.values)
    if diverged or not reference.is_short(ending.value, ending.point):
        return _beside_optimum(reference, rule, scaling, ending, diverged)
    return _unfinished(reference, rule, scaling, ending)


def rehearse(problem: Problem, rule: Rule) -> None:
    """A first stretch of steps, which compiles or loads the rule's loop, so that a timed run needn't."""
    from gradfit.engine.textbook.run import TextbookRun

    scaling = scaling_of(problem, rule.scale)
    start = starting_point(problem, rule, scaling)
    brief = replace(rule, epochs=1 if rule.is_custom else rule.epochs or 1)  # a user's update is compiled each time
    with np.errstate(all="ignore"):
        run = TextbookRun(problem.objective, brief, 1e-300, scaling, start)
        next(run.stretches(Recorder(start.size), None))


def _monitor(
    problem: Problem,
    rule: Rule,
    reference: ReferenceOptimum,
    start: Array,
    callback: Callback | None,
    every: int | None,
) -> Monitor:
    objective = problem.objective
    if reference.brief and rule.lr != "auto" and not start[:, 1:].any():
        point, value = None, objective.value_of_intercept(start)  # it spares a pass, where there are few
    else:
        point = objective.evaluate(objective.scaling.from_data_units(start))
        value = point.value
    if not np.isfinite(value):
        raise InputError("The objective overflows at this start. Choose a start nearer to 0.")
    worst = max(value, objective.value_of_intercept(problem.null_theta()), 1e-300)
    return Monitor(problem, reference, start, value, point, worst, callback, every)


def _went_uphill(monitor: Monitor, ending: Ending) -> bool:
    if ending.overflowed or ending.value <= monitor.start_value:
        return ending.overflowed
    # From a start that is all but optimal, some noise is no reason for a smaller rate.
    optimum = monitor.reference.solution()[1]
    far_start = monitor.start_value > 1.001 * optimum.point.value + 16 * optimum.rounding
    return far_start or ending.value > 1.5 * monitor.worst


def _has_blown_up(monitor: Monitor, rule: Rule, scaling: Scaling, values: Array) -> bool:
    if values[-1] > 100 * monitor.worst and values[-1] > 0.5 * values[len(values) // 2]:
        return True
    # Just past the limit the growth is slow, but on a quadratic it is certain.
    steady = monitor.problem.objective.loss.quadratic and rule.schedule == "constant"
    if not (steady and len(values) > 2 and values[-1] > 1.0001 * values[:-1].min()):
        return False
    stable = rule.stable_rate(spectrum_at(monitor.problem, scaling, monitor.start).steepest[0])
    return stable is not None and float(rule.lr) > stable


def _beside_optimum(
    reference: ReferenceOptimum, rule: Rule, scaling: Scaling, ending: Ending, diverged: bool
) -> Outcome:
    """The outcome beside the optimum."""
    problem, (best, optimum) = reference.problem, reference.solution(ending.value)
    gap = relative_gap(ending.value - optimum.point.value + optimum.excess, optimum, reference.tol)
    outcome = replace(
        best,
        parameters=ending.parameters,
        objective=ending.value + problem.targets.saturated,
        gap=gap,
        history=history_of(problem, ending.recorder, (best.optimum, best.optimum_objective)),
        rule=rule,
        aliased=(),
    )
    spectrum, lowest = spectrum_at(problem, scaling, best.parameters), best.optimum_objective
    if diverged:
        return replace(outcome, status="diverged", message=messages.diverged(problem, rule, ending, lowest, spectrum))
    if best.status == "no_optimum":
        return outcome
    if ending.value <= reference.good_enough(ending.value, None):
        return replace(outcome, message=status.converged_message(gap))
    message = messages.unfinished(
        problem, rule, ending, min(lowest, outcome.objective), gap, scaling, None if reference.brief else spectrum
    )
    return replace(outcome, status="unfinished", message=message)


def _unfinished(reference: ReferenceOptimum, rule: Rule, scaling: Scaling, ending: Ending) -> Outcome:
    """The outcome of a run that is known to be short of the optimum, which is left to be found on demand."""
    problem, threads, lock = reference.problem, thread_count(), threading.Lock()
    end = ending.parameters, ending.value + problem.targets.saturated

    def completed() -> Outcome:
        with lock, np.errstate(all="ignore"), single_threaded_blas, using_threads(threads):
            problem.require_unchanged(*end)
            return _beside_optimum(reference, rule, scaling, ending, diverged=False)

    least_gap = ending.value / max(reference.ceiling, 1e-8 * ending.value) - 1
    message = messages.unfinished(
        problem, rule, ending, reference.ceiling + problem.targets.saturated, None, scaling, None
    )
    history = history_of(problem, ending.recorder, end)
    return Outcome(*end, least_gap, "unfinished", message, history, *end, rule=rule, complete=completed)
