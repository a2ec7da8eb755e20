"""Runs the race."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np

from gradfit.data.reading import READING_OPTIONS, open_dataset
from gradfit.engine.rules import GD
from gradfit.engine.textbook.standardisation import scaling_of, starting_point
from gradfit.errors import InputError
from gradfit.model.solve import model_and_solution
from gradfit.options import Settings, refuse_unknown
from gradfit.teaching.comparison.racers import Racer, line_up, suited_options
from gradfit.teaching.comparison.result import Comparison, RunResult
from gradfit.teaching.comparison.shared_problem import Run, SharedFunction, SharedModel, SharedProblem
from gradfit.teaching.minimization.user_function import UserFunction


def compare(
    data: Any,
    target: Any = None,
    *,
    optimizers: Any = None,
    start: Any = None,
    epochs: int | None = None,
    lr: float | str | None = None,
    scale: bool | None = None,
    rates: Iterable[float] | None = None,
    loss: Any = "auto",
    l1: Any = None,
    l2: Any = None,
    intercept: bool = True,
    tol: float = 1e-8,
    seed: int = 0,
    gradient: Callable[..., Any] | None = None,
    announce: Callable[[str], object] = str,
    **data_options: Any,
) -> Comparison:
    """Race optimizers from one start. The data, the loss and the penalties are given as for ``fit``.

    Or race them on a function, as in ``compare(f, start)``, with its ``gradient`` as for ``minimize``.

    optimizers:  a list of optimizers such as ``Adam(lr=0.1)``, with None for the default one, or of names:
                 batch, sgd, minibatch, momentum, adagrad, adam and default (which race if nothing is given),
                 nesterov and rmsprop. A dict gives each its own label.
    start, epochs, lr, scale:  as for a textbook optimizer, and set on all of them. Optimizers given by name run up to
                 500 epochs, and fewer on large tables, at round rates that show what each is known for.
    rates:       the learning rates to sweep. By default, from a thousandth of the stability limit to twice it.
    announce:    called with each optimizer's name as it sets off.

    >>> print(gradfit.compare("examples/diabetes.csv", "Y", features=["BMI"]))
    """
    if not callable(data):
        refuse_unknown(data_options, {*READING_OPTIONS, "on_read", *signature(compare).parameters}, "compare")
    settings = Settings(loss=loss, l1=l1, l2=l2, intercept=intercept, tol=tol, seed=seed)
    racers, swept = line_up(optimizers, callable(data)), _checked_rates(rates)
    options = {"start": _shared_start(racers) if start is None else start, "epochs": epochs, "lr": lr, "scale": scale}
    shared = {name: value for name, value in options.items() if value is not None}
    GD(**shared)  # refuses a bad option before any data is read
    if callable(data):
        refuse_unknown(data_options, (), "compare, on a function,")
        function = UserFunction(data, gradient, shared.pop("start", target))
        common: SharedProblem = SharedFunction(function, tol, GD(**{**shared, "lr": "auto"}))
        return Comparison(*_race(common, racers, {}, shared, announce), (), common, swept)
    if gradient is not None:
        raise InputError("gradient is for a race on a function. To check your gradient of a loss, use gradfit.check.")

    reading = {"loss": loss, "l1": l1, "l2": l2, "intercept": intercept, "seed": seed}
    with open_dataset(data, target, **reading, **settings.with_split_columns(data_options)) as dataset:
        # A first fit chooses what every racer must share, is the reference optimum for all, and loads the kernels.
        best, known = model_and_solution(dataset, replace(settings, tol=tol / 100))
        assert best.training is not None
        problem = best.training.problem
        suited, notes = suited_options(problem, shared)
        if optimizers is None and not dataset.source.is_local:
            racers = {name: racer for name, racer in racers.items() if not (racer.rule and racer.rule.batch_size)}
            notes.append("Stochastic and mini-batch descent sat out: on a cluster, each step would wait for a worker.")
        batch = GD(**{**suited, **shared, "lr": "auto", "seed": seed})
        shared["start"] = starting_point(problem, batch, scaling_of(problem, batch.scale))
        settings = replace(
            settings, loss=best.loss_function, l1=best.l1, l2=best.l2, start=shared["start"], known=known
        )
        common = SharedModel(
            best.training, settings, replace(batch, start=shared["start"]), best.status != "no_optimum"
        )
        runs, results = _race(common, racers, {**suited, "seed": seed}, shared, announce)
    if not any(racer.rule and racer.by_name for racer in racers.values()):
        notes = []
    notes += [best.message] * (best.status != "converged")
    return Comparison(runs, results, (*notes, *best.notes), common, swept)


def _race(
    common: SharedProblem,
    racers: Mapping[str, Racer],
    suited: Mapping[str, Any],
    shared: Mapping[str, Any],
    announce: Callable[[str], object],
) -> tuple[dict[str, Run], tuple[RunResult, ...]]:
    """Every rule takes the ``shared`` options, and one that was given by name takes the ``suited`` ones too."""
    runs, results = {}, []
    for name, (given, by_name) in racers.items():
        announce(name)
        rule = given and replace(given, **{**(suited if by_name else {}), **shared})
        if rule and by_name and "lr" not in shared:
            run, seconds = common.timed(replace(rule, lr=common.classroom_rate(rule)))
            if run.status == "diverged":  # the way there was steeper than its ends
                run, seconds = common.timed(rule)
        else:
            run, seconds = common.timed(rule)
        runs[name] = run
        results.append(RunResult.of(name, run, seconds))
    return runs, tuple(results)


def _shared_start(racers: Mapping[str, Racer]) -> Any:
    starts = [rule.start for rule, _ in racers.values() if rule and rule.start is not None]
    if not all(np.array_equal(start, starts[0]) for start in starts):
        raise InputError("The optimizers have different starts, and a race has one. Give it as compare's start.")
    return starts[0] if starts else None


def _checked_rates(rates: Any) -> tuple[float, ...]:
    try:
        checked = np.unique(np.array([] if rates is None else list(rates), dtype=np.float64))
    except (TypeError, ValueError):
        checked = np.array([np.nan])
    if not ((checked > 0) & (checked < np.inf)).all():
        raise InputError(f"rates must be a list of positive numbers, not {rates!r}.")
    return tuple(checked.tolist())
