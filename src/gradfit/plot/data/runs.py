"""What the figures need to know of a run: its name, where it was heading, and which steps are worth showing.

The protocols here are all that the figures know of ``minimize``, ``compare`` and ``check``, which lie above them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.history import History
from gradfit.engine.rules import Rule
from gradfit.errors import InputError
from gradfit.model.result import Model, Training


class DrawnFunction(Protocol):
    """``name`` may be empty. ``window`` is (variables, 2) if it is known, and ``minima`` is (minima, variables)."""

    name: str
    window: Array | None
    minima: Array

    def values(self, points: Array) -> Array: ...


@runtime_checkable
class FunctionRun(Protocol):
    """A run on a function. ``minimum`` is the local one that lies downhill of its end, with the value ``lowest``."""

    @property
    def function(self) -> DrawnFunction: ...
    @property
    def history(self) -> History: ...
    @property
    def optimizer(self) -> Rule: ...
    @property
    def status(self) -> str: ...
    @property
    def ended_at(self) -> str | None: ...
    @property
    def minimum(self) -> Array | None: ...
    @property
    def lowest(self) -> float | None: ...


Run: TypeAlias = Model | FunctionRun


@runtime_checkable
class Runs(Protocol):
    """Several runs on one problem, by name."""

    @property
    def runs(self) -> Mapping[str, Run]: ...


@runtime_checkable
class Race(Runs, Protocol):
    """What ``compare`` returns. It has the members of ``Study`` too, which ``isinstance`` would be slow to check."""

    def table(self) -> list[list[str]]: ...
    def remarks(self) -> list[str]: ...


class RateSweep(Protocol):
    """Batch gradient descent at several rates, the lowest first. Past ``limit`` it can't converge."""

    @property
    def runs(self) -> Mapping[float, Run]: ...
    @property
    def limit(self) -> float: ...
    @property
    def epochs(self) -> int: ...


class Study(Race, Protocol):
    """A race's further runs, which are made when they are first read."""

    @property
    def sweep(self) -> RateSweep: ...
    @property
    def by_scale(self) -> Mapping[str, Model]: ...
    @property
    def conditions(self) -> Mapping[str, float | None]: ...


Subject: TypeAlias = Run | Runs | Mapping[str, Run]


def runs_of(subject: Subject) -> Mapping[str, Run]:
    if isinstance(subject, Model | FunctionRun):
        return {run_name(subject): subject}
    runs = subject.runs if isinstance(subject, Runs) else subject
    if not (isinstance(runs, Mapping) and runs and all(isinstance(run, Model | FunctionRun) for run in runs.values())):
        raise InputError(
            f"A figure is drawn from what fit, minimize or compare returns, not from {type(subject).__name__}."
        )
    return runs


def one_model(subject: object) -> Model:
    if not isinstance(subject, Model):
        hint = " A comparison's are in its runs." * isinstance(subject, Race)
        raise InputError(f"This figure is drawn from one model, not from {type(subject).__name__}.{hint}")
    return subject


def training_of(model: Model, figure: str) -> Training:
    if model.training is None:
        raise InputError(
            f"The {figure} is drawn from the training data, which a loaded or unpickled model doesn't carry. "
            "Fit again to draw it. The loss curve and the coefficients need no data."
        )
    return model.training


def run_name(run: Run) -> str:
    rule = run.optimizer
    if rule is None:
        return "Default optimizer"
    return with_rate(rule.label if isinstance(run, Model) else rule.label.removeprefix("Batch "), run)


def with_rate(name: str, run: Run) -> str:
    """The name with the run's learning rate, unless it gives that already."""
    rule = run.optimizer
    return name if rule is None or "lr " in name or "lr=" in name else f"{name}, lr = {rule.lr:.4g}"


def path_of(model: Model) -> Array:
    """(rows, outputs, 1 + columns)."""
    return model.history.path.reshape(-1, *model.parameters.shape)


def destination(model: Model) -> Array:
    """The optimum. Where there are several, as with aliased columns, a converged run's own."""
    return model.parameters if model.status == "converged" else training_of(model, "optimum").optimum


def readable_rows(run: Run, reach: float = 60.0) -> int:
    """How many of the first rows fit in one picture: all of them, unless the run diverged or fell without end.

    Such a run is followed until it is clearly on its way out, at most ``reach`` times as far off as it started.
    """
    rows = len(run.history)
    if run.status != "diverged" and (isinstance(run, Model) or run.status != "no_optimum"):
        return rows
    with np.errstate(all="ignore"):
        if isinstance(run, Model):
            training = training_of(run, "path")
            offsets = training.problem.objective.scaling.from_data_units(path_of(run) - training.optimum)
        else:
            offsets = run.history.path - (0.0 if run.minimum is None else run.minimum)
        distances = abs(offsets).reshape(rows, -1).max(axis=1)
    unit = distances[0] or distances[min(1, rows - 1)]
    # Slow growth has shown itself by three times the first distance. Fast growth needs room for a few steps.
    limit = 3 if rows > 4 and distances[:4].max() <= 3 * unit else 8
    beyond = np.flatnonzero(~(distances <= limit * unit))
    if not len(beyond):
        return rows
    return int(beyond[0]) + int(distances[beyond[0]] <= reach * unit)


def spaced(rows: int, most: int) -> Array:
    """At most about ``most`` row indices, from first to last, and thickest at the start where most happens."""
    if rows <= most:
        return np.arange(rows)
    early = np.geomspace(1, rows, most // 2) - 1
    even = np.linspace(0, rows - 1, most // 4)
    return np.unique(np.concatenate([np.arange(most // 4), early, even]).round().astype(np.intp))


def between(rows: Array, position: float) -> Array:
    """The row at a position that may lie between two."""
    position = min(position, len(rows) - 1)
    index = int(position)
    return rows[index] if position == index else rows[index] + (position - index) * (rows[index + 1] - rows[index])
