"""``gradfit.compare``: several optimizers on one problem, from one start."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from gradfit.api import open_dataset
from gradfit.dataset import Dataset
from gradfit.errors import InputError
from gradfit.model.result import Model, Training
from gradfit.model.summary import aligned, printable
from gradfit.objective.problem import Problem
from gradfit.optimizers.history import Recorder
from gradfit.optimizers.rules import GD, RULES, Momentum, Rule
from gradfit.optimizers.textbook.driver import frame_of, landscape_at, starting_point
from gradfit.optimizers.textbook.frame import Landscape
from gradfit.solve import Settings, solve

RACERS: dict[str, Rule | None] = {
    "batch": GD(),
    "sgd": GD(batch_size=1),
    "minibatch": GD(batch_size=10),
    "nesterov": Momentum(nesterov=True),
    **{name: rule() for name, rule in RULES.items()},
    "default": None,
}
LINE_UP = ("batch", "sgd", "minibatch", "momentum", "adagrad", "adam", "default")
_EPOCHS = (500, 200, 100, 50, 20, 10, 5, 3)
_WORK = 100_000_000  # values that the slowest racer may touch; a few tenths of a second
_SWEEP_EPOCHS = 50
_SHARES_OF_LIMIT = (0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.95, 1.05, 2.0)
_MANY_SPARSE_COLUMNS = 1000


@dataclass(frozen=True)
class Result:
    """One line of the table. ``excess`` is the objective less the optimum's, and ``gap`` is that in relative terms."""

    name: str
    lr: float | None
    steps: int
    passes: float
    seconds: float
    excess: float
    gap: float
    status: str


@dataclass(frozen=True, eq=False)
class Sweep:
    """Batch gradient descent at several rates, the lowest first. Past ``limit`` it can't settle on the optimum."""

    runs: Mapping[float, Model]
    limit: float
    epochs: int

    @property
    def results(self) -> tuple[Result, ...]:
        return tuple(_result("Batch GD", model, model.history.seconds[-1]) for model in self.runs.values())


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The outcome of a race. ``runs`` maps each optimizer's name to its model, and ``results`` is the table.

    ``sweep`` and ``by_scale`` are further runs, made when they are first read.
    """

    runs: Mapping[str, Model]
    results: tuple[Result, ...]
    notes: tuple[str, ...]
    _training: Training
    _settings: Settings
    _batch: GD
    _rates: tuple[float, ...] | None

    @cached_property
    def landscapes(self) -> Mapping[str, Landscape]:
        """The objective's shape at the optimum, for "raw" and for "scaled" columns."""
        problem, optimum = self._training.problem, self._training.optimum
        return {name: landscape_at(problem, frame_of(problem, name == "scaled"), optimum) for name in ("raw", "scaled")}

    @cached_property
    def conditions(self) -> Mapping[str, float | None]:
        """The condition number for "raw" and for "scaled" columns, or None where there are too many to tell."""
        with np.errstate(all="ignore"):
            return {name: landscape.condition for name, landscape in self.landscapes.items()}

    @cached_property
    def stable_rate(self) -> float:
        """The largest rate at which batch gradient descent is stable at the optimum, on the race's own columns."""
        with np.errstate(all="ignore"):
            curvature = self.landscapes["scaled" if self._batch.scale else "raw"].steepest[0]
        return self._batch.stable_rate(curvature) if curvature > 0 else np.inf

    @cached_property
    def sweep(self) -> Sweep:
        limit, rule = self.stable_rate, replace(self._batch, epochs=min(self._batch.epochs, _SWEEP_EPOCHS))
        # Where the optimum is flat or missing, its limit says nothing of the way there.
        flat = limit == np.inf or any(model.status == "no_optimum" for model in self.runs.values())
        unit = 100 * float(self._run(replace(rule, epochs=0)).optimizer.lr) if flat else limit  # type: ignore[union-attr]
        rates = self._rates or [share * unit for share in _SHARES_OF_LIMIT]
        return Sweep({lr: self._run(replace(rule, lr=lr)) for lr in rates}, np.inf if flat else limit, rule.epochs)

    @cached_property
    def by_scale(self) -> Mapping[str, Model]:
        """Batch gradient descent on the "raw" and on the "scaled" columns, each at its own automatic rate."""
        return {name: self._run(replace(self._batch, scale=name == "scaled")) for name in ("raw", "scaled")}

    def _run(self, rule: Rule) -> Model:
        return solve(self._training.dataset, replace(self._settings, optimizer=rule))

    def table(self) -> list[list[str]]:
        """The results as text, under a row of headings."""
        return _table(self.results)

    def remarks(self) -> list[str]:
        """The stability limit, the condition numbers and the notes, a sentence each."""
        remarks = ["Excess is the final objective less the optimum's, and gap is the same in relative terms."]
        if self.stable_rate < np.inf:
            columns = "scaled" if self._batch.scale else "raw"
            where = "" if self._training.problem.objective.loss.quadratic else " near the optimum"
            remarks.append(f"On the {columns} columns, batch descent is stable{where} below lr={self.stable_rate:.3g}.")
        if (raw := self.conditions["raw"]) and (scaled := self.conditions["scaled"]):
            remarks.append(
                f"The condition number is {raw:.3g} on the raw columns, and {scaled:.3g} on the scaled ones."
            )
        return [*remarks, *self.notes]

    def summary(self, sweep: bool = False) -> str:
        """The table and the remarks as text, with the sweep's table too if it is asked for."""
        tables = [self.table(), *([_table(self.sweep.results)] if sweep else [])]
        remarks = [f"- {printable(remark)}" for remark in self.remarks()]
        return "\n\n".join("\n".join(lines) for lines in (*map(aligned, tables), remarks))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from gradfit.plot.notebook import comparison_html

        return comparison_html(self)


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

    optimizers:  a list of names from ``RACERS`` or of optimizers such as ``Adam(lr=0.1)``, with None for the default
                 one; or a dict from labels to those. By default batch, stochastic and mini-batch descent, Momentum,
                 Adagrad, Adam and the default.
    start, epochs, lr, scale:  as for a textbook optimizer, and set on all of them. Optimizers given by name run up to
                 500 epochs, and fewer on large tables.
    rates:       the learning rates to sweep. By default, from a thousandth of the stability limit to twice it.
    announce:    called with each optimizer's name as it sets off.

    >>> print(gradfit.compare("examples/diabetes.csv", "Y", features=["BMI"]))
    """
    settings = Settings(loss=loss, l1=l1, l2=l2, intercept=intercept, tol=tol, seed=seed)
    entry = Entry.checked(optimizers, rates, start=start, epochs=epochs, lr=lr, scale=scale)
    with open_dataset(data, target, loss=loss, intercept=intercept, seed=seed, **data_options) as dataset:
        return _race(dataset, settings, entry, announce)


@dataclass(frozen=True)
class Entry:
    """Who races. Each racer has a label or None, and is a name from ``RACERS`` or an optimizer.

    ``shared`` holds the options that were given for all of them.
    """

    racers: tuple[tuple[str | None, str | Rule | None], ...]
    shared: Mapping[str, Any]
    rates: tuple[float, ...] | None

    @classmethod
    def checked(cls, optimizers: Any, rates: Iterable[float] | None, **options: Any) -> Entry:
        shared = {name: value for name, value in options.items() if value is not None}
        GD(**shared)
        if isinstance(optimizers, str | Rule):
            optimizers = (
                [name.strip() for name in optimizers.split(",")] if isinstance(optimizers, str) else [optimizers]
            )
        if isinstance(optimizers, Mapping):
            racers: list[tuple[str | None, Any]] = [(str(label), racer) for label, racer in optimizers.items()]
        else:
            racers = [(None, racer) for racer in (LINE_UP if optimizers is None else optimizers)]
        if not racers:
            raise InputError("optimizers is empty, so there is nothing to race.")
        for _, racer in racers:
            if not (racer is None or isinstance(racer, Rule) or (isinstance(racer, str) and racer in RACERS)):
                raise InputError(f"Unknown optimizer {racer!r}. Choose from: {', '.join(RACERS)}.")
        if rates is not None and not (rates := sorted({float(GD(lr=rate).lr) for rate in rates if rate != "auto"})):
            raise InputError("rates must hold at least one number.")
        return cls(tuple(racers), shared, None if rates is None else tuple(rates))


def _race(dataset: Dataset, settings: Settings, entry: Entry, announce: Callable[[str], object]) -> Comparison:
    # The first fit settles what every racer must share, and loads the default optimizer's kernels.
    best = solve(dataset, settings)
    assert best.training is not None
    problem = best.training.problem
    settings = replace(settings, loss=best.loss_function, l1=best.l1, l2=best.l2)

    suited, notes = _suited_options(problem, entry.shared)
    own_starts = [racer.start for _, racer in entry.racers if isinstance(racer, Rule) and racer.start is not None]
    batch = GD(**{"start": next(iter(own_starts), None), "seed": settings.seed, **suited, **entry.shared})
    start = starting_point(problem, batch, frame_of(problem, batch.scale))
    if "start" not in entry.shared and not all(np.array_equal(own, own_starts[0]) for own in own_starts):
        raise InputError("The optimizers have different starts, and a race has one. Give it as compare's start.")
    batch = replace(batch, start=start, lr="auto")

    runs: dict[str, Model] = {}
    results = []
    for label, racer in entry.racers:
        rule = RACERS[racer] if isinstance(racer, str) else racer
        if rule is not None:
            chosen = {**suited, "seed": settings.seed} if isinstance(racer, str) else {}
            rule = replace(rule, **{**chosen, **entry.shared, "start": start})
        name = first = label or rule_name(rule)
        while name in runs:
            name = f"{first} #{len(runs) + 1}" if name == first else f"{name}'"
        announce(name)
        runs[name], seconds = _timed(best.training, replace(settings, optimizer=rule, start=start))
        results.append(_result(name, runs[name], seconds))
    if not any(isinstance(racer, str) and RACERS[racer] for _, racer in entry.racers):
        notes = []
    if best.status != "converged":
        notes.append(best.message)
    return Comparison(runs, tuple(results), (*notes, *best.notes), best.training, settings, batch, entry.rates)


def _result(name: str, model: Model, seconds: float) -> Result:
    assert model.training is not None
    excess = max(model.objective - model.training.optimum_objective, 0.0)
    lr = None if model.optimizer is None else float(model.optimizer.lr)
    return Result(name, lr, int(model.history.step[-1]), model.passes, float(seconds), excess, model.gap, model.status)


def rule_name(rule: Rule | None) -> str:
    if rule is None:
        return "Default"
    size = rule.batch_size
    if type(rule) is GD:
        return "Batch GD" if size is None else "Stochastic GD" if size == 1 else f"Mini-batch GD ({size:,})"
    name = "Nesterov" if isinstance(rule, Momentum) and rule.nesterov else type(rule).__name__
    return name if size is None else f"{name} (batch {size:,})"


def _table(results: Iterable[Result]) -> list[list[str]]:
    rows = [["optimizer", "lr", "steps", "passes", "time", "excess", "gap", "status"]]
    for each in results:
        lr = "-" if each.lr is None else f"{each.lr:.3g}"
        passes = f"{each.passes:,.1f}".removesuffix(".0")
        time = f"{each.seconds:.2f} s" if each.seconds >= 1 else f"{1000 * each.seconds:.1f} ms"
        rows.append(
            [each.name, lr, f"{each.steps:,}", passes, time, f"{each.excess:.1e}", f"{each.gap:.1e}", each.status]
        )
    return rows


def _suited_options(problem: Problem, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Epochs and scaling that keep the race short, and a note of each choice."""
    objective = problem.objective
    source, (outputs, width) = objective.source, objective.shape
    wide = width > _MANY_SPARSE_COLUMNS and 20 * source.entries < source.rows * width
    scale = given.get("scale", not wide)
    work = outputs * (source.entries + source.rows * (20 + (0 if wide and not scale else 3 * width)))
    epochs = next((count for count in _EPOCHS if count * work <= _WORK), _EPOCHS[-1])
    notes = []
    if "epochs" not in given:
        reason = "" if epochs == _EPOCHS[0] else ", to keep the race short on this much data"
        notes.append(f"Textbook optimizers had up to {epochs} epochs{reason}. Set epochs for more.")
    if wide and "scale" not in given:
        notes.append("The columns are not scaled: centring sparse ones would make every step touch all of them.")
    return {"epochs": epochs, "scale": scale}, notes


def _timed(training: Training, settings: Settings) -> tuple[Model, float]:
    """A textbook run's time is that of its steps: not of compiling them, nor of the fit that judges them."""
    rule, problem = settings.optimizer, training.problem
    if rule is None:
        began = perf_counter()
        model = solve(training.dataset, settings)
        return model, perf_counter() - began

    from gradfit.optimizers.textbook.run import TextbookRun

    rehearsal = TextbookRun(
        problem.objective, replace(rule, epochs=1), 1e-300, frame_of(problem, rule.scale), rule.start
    )
    with np.errstate(all="ignore"):
        next(rehearsal.stretches(Recorder(rule.start.size), None))
    model = solve(training.dataset, settings)
    return model, float(model.history.seconds[-1])
