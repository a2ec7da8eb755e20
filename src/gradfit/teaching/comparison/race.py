"""Runs the race."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.reading import open_dataset
from gradfit.engine.rules import GD, Rule
from gradfit.engine.textbook.standardisation import scaling_of, starting_point
from gradfit.errors import InputError
from gradfit.model.solve import Settings, model_and_solution
from gradfit.teaching.comparison.racers import RACERS, Racer, line_up, suited_options
from gradfit.teaching.comparison.result import Comparison, Result
from gradfit.teaching.comparison.shared_problem import SharedProblem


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
    l1: Any = 0.0,
    l2: Any = 0.0,
    intercept: bool = True,
    tol: float = 1e-8,
    seed: int = 0,
    announce: Callable[[str], object] = str,
    **data_options: Any,
) -> Comparison:
    """Race optimizers from one start. The data, the loss and the penalties are given as for ``fit``.

    optimizers:  a list of optimizers such as ``Adam(lr=0.1)``, with None for the default one, or of names:
                 batch, sgd, minibatch, momentum, adagrad, adam and default (which race if nothing is given),
                 nesterov and rmsprop. A dict gives each its own label.
    start, epochs, lr, scale:  as for a textbook optimizer, and set on all of them. Optimizers given by name run up to
                 500 epochs, and fewer on large tables.
    rates:       the learning rates to sweep. By default, from a thousandth of the stability limit to twice it.
    announce:    called with each optimizer's name as it sets off.

    >>> print(gradfit.compare("examples/diabetes.csv", "Y", features=["BMI"]))
    """
    settings = Settings(loss=loss, l1=l1, l2=l2, intercept=intercept, tol=tol, seed=seed)
    racers, swept = line_up(optimizers), _checked_rates(rates)
    options = {"start": _shared_start(racers) if start is None else start, "epochs": epochs, "lr": lr, "scale": scale}
    shared = {name: value for name, value in options.items() if value is not None}
    GD(**shared)  # refuses a bad option before any data is read
    with open_dataset(data, target, loss=loss, intercept=intercept, seed=seed, **data_options) as dataset:
        # A first fit settles what every racer must share, is the optimum that judges them all, and loads the kernels.
        best, known = model_and_solution(dataset, replace(settings, tol=tol / 100))
        assert best.training is not None
        problem = best.training.problem
        suited, notes = suited_options(problem, shared)
        if optimizers is None and not dataset.source.is_local:
            racers = {name: racer for name, racer in racers.items() if racer not in ("sgd", "minibatch")}
            notes.append("Stochastic and mini-batch descent sat out: on a cluster, each step would wait for a worker.")
        batch = GD(**{**suited, **shared, "lr": "auto", "seed": seed})
        shared["start"] = starting_point(problem, batch, scaling_of(problem, batch.scale))
        settings = replace(
            settings, loss=best.loss_function, l1=best.l1, l2=best.l2, start=shared["start"], known=known
        )
        common = SharedProblem(best.training, settings, replace(batch, start=shared["start"]))

        runs, results = {}, []
        for name, racer in racers.items():
            rule = RACERS[racer] if isinstance(racer, str) else racer
            chosen = {**suited, "seed": seed} if isinstance(racer, str) else {}
            announce(name)
            runs[name], seconds = common.timed(rule and replace(rule, **{**chosen, **shared}))
            results.append(Result.of(name, runs[name], seconds))
    if not any(isinstance(racer, str) and RACERS[racer] for racer in racers.values()):
        notes = []
    notes += [best.message] * (best.status != "converged")
    return Comparison(runs, tuple(results), (*notes, *best.notes), common, swept, best.status != "no_optimum")


def _shared_start(racers: Mapping[str, Racer]) -> Any:
    starts = [racer.start for racer in racers.values() if isinstance(racer, Rule) and racer.start is not None]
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
