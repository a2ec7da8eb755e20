"""The rows that the page carries: all of a small table, or a declared sample of a large one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gradfit.data.reading import open_dataset
from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.losses import Logistic, Loss, Squared
from gradfit.engine.objective.problem import Problem, build_problem
from gradfit.errors import InputError
from gradfit.output.text import printable
from gradfit.output.wording import option, option_name, shown

LOSSES = Squared(), Logistic()
MOST_ROWS = 1000
MOST_COLUMNS = 30
_MOST_COLUMNS_READ = 5000
_LEAST_OF_A_CLASS = 10  # rows in a sample
_SIZES = 1e-50, 1e50  # of a column; the page squares products of them


@dataclass(frozen=True)
class PageTable:
    """Plain data, as the page reads it.

    labels:  for two classes, the names of 0 and 1.
    chosen:  the columns that the model starts with.
    totalRows, totalColumns: how many the whole table has.
    topped:  whether the sample holds more than its share of a rare class.
    """

    target: str
    names: list[str]
    columns: list[list[float]]
    y: list[float]
    labels: list[str] | None
    loss: str
    chosen: list[int]
    totalRows: int
    totalColumns: int
    topped: bool
    notes: list[str]


def read_table(data: object, target: object, loss: str | Loss, reading: Mapping[str, Any]) -> PageTable:
    with open_dataset(data, target, loss=loss, **reading) as dataset, np.errstate(all="ignore"):
        if dataset.source.columns > _MOST_COLUMNS_READ:
            raise InputError(
                f"The playground reads up to {_MOST_COLUMNS_READ:,} columns, but this data has "
                f"{dataset.source.columns:,}. Choose a few with {option_name('features')}."
            )
        problem = build_problem(dataset, loss, intercept=True)
        targets = problem.targets
        if targets.loss not in LOSSES:
            raise InputError(
                f"The playground fits two classes with the logistic loss, or numbers with {option('loss', 'squared')}. "
                f"It can't fit {shown(dataset.target)} with the {targets.loss.name} loss"
                + (f" and {len(targets.classes):,} classes." if targets.classes else ".")
            )
        rows, topped = _sampled_rows(problem)
        block = targets.source.take(rows)
        if block.weights is not None or block.offset is not None:
            raise InputError("The playground takes no weights, trials, offset or exposure.")
        values = block.to_dense()
        if not np.isfinite(values).all():
            problem.objective.require_finite()

    for name, size in zip([*dataset.names, dataset.target], [*abs(values).max(0), abs(block.y).max()], strict=True):
        if size and not _SIZES[0] < size < _SIZES[1]:
            raise InputError(f"{shown(name)} reaches {size:.3g}. Rescale it to between 1e-50 and 1e50.")
    varied = np.flatnonzero(~problem.constant & (np.ptp(values, axis=0) > 0))
    if not len(varied):
        raise InputError(f"The playground needs a column that varies, to predict {shown(dataset.target)} from.")
    ranked = varied[np.argsort(-_correlations(values[:, varied], block.y), kind="stable")][:MOST_COLUMNS]
    kept = np.sort(ranked)
    asked_for = (
        reading.get("features") is not None or reading.get("formula") or (isinstance(target, str) and "~" in target)
    )
    # With one column the surface shows the whole model, and two show a classifier's boundary. Indicators draw poorly.
    best = sorted(ranked, key=lambda column: len(set(values[:, column])) <= 2)[: 1 + targets.loss.classifies]
    few = kept if len(kept) <= 2 or asked_for else best
    return PageTable(
        target=printable(dataset.target),
        names=[printable(dataset.names[column]) for column in kept.tolist()],
        columns=values[:, kept].T.tolist(),
        y=block.y.tolist(),
        labels=None if targets.classes is None else [printable(str(label)) for label in targets.classes],
        loss=targets.loss.name,
        chosen=np.flatnonzero(np.isin(kept, few)).tolist(),
        totalRows=targets.source.rows,
        totalColumns=len(dataset.names),
        topped=topped,
        notes=[*map(printable, (*dataset.notes, *targets.notes))],
    )


def examples() -> dict[str, PageTable]:
    """The two example tables, and one of them as a question with two answers."""
    folder = Path(__file__).with_name("examples")
    points = read_table(folder / "ten_points.csv", "y", "auto", {})
    diabetes = read_table(folder / "diabetes.csv", "Y", "auto", {})
    middle = int(np.median(diabetes.y))
    above = replace(
        diabetes,
        y=[float(value > middle) for value in diabetes.y],
        labels=[f"Y ≤ {middle}", f"Y > {middle}"],
        loss=Logistic.name,
        chosen=[diabetes.names.index(name) for name in ("BMI", "S5")],
    )
    return {"ten_points": points, "diabetes": diabetes, "diabetes_classes": above}


def _sampled_rows(problem: Problem) -> tuple[Array, bool]:
    """A uniform sample, and whether some of its rows gave way to a class that it would nearly have missed."""
    source = problem.targets.source
    rows = np.sort(np.random.default_rng(0).choice(source.rows, min(source.rows, MOST_ROWS), replace=False))
    if problem.targets.classes is None or len(rows) == source.rows:
        return rows, False
    codes = source.take(rows).y
    rare = float(codes.mean() < 0.5)
    wanted = _LEAST_OF_A_CLASS - int((codes == rare).sum())
    more = np.setdiff1d(source.reduce(_first_of_class, rare), rows)[: max(wanted, 0)]
    return np.union1d(np.delete(rows, np.flatnonzero(codes != rare)[: len(more)]), more), bool(len(more))


def _first_of_class(block: Block, code: float) -> list[int]:
    return (block.first + to_host(np.flatnonzero(block.y == code)[:_LEAST_OF_A_CLASS])).tolist()


def _correlations(values: Array, y: Array) -> Array:
    """In proportion to the size of each column's correlation with y."""
    centred = values - values.mean(axis=0)
    return abs((y - y.mean()) @ centred) / np.linalg.norm(centred, axis=0)
