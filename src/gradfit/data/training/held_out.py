"""The rows of a table that are scored apart from training."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gradfit.data.readers.paths import is_frame
from gradfit.data.terms.apply import converter_like, open_like
from gradfit.data.terms.calls import FactorCall
from gradfit.data.terms.encoding import Encoding
from gradfit.data.terms.expressions import Columns, column
from gradfit.data.terms.factors import Categorical
from gradfit.data.training.categories import CategoryLearner
from gradfit.data.training.checks import check_kinds
from gradfit.data.training.plan import GROUPINGS, Plan
from gradfit.data.training.rows import Parts
from gradfit.data.training.scan import Scan
from gradfit.data.training.split import held_groups, latest_trained
from gradfit.data.training.statistics import Counts, count, quantiles
from gradfit.engine.arrays import Array
from gradfit.engine.dataset import Dataset
from gradfit.engine.sources.base import Source
from gradfit.errors import InputError
from gradfit.options import ReadOptions
from gradfit.output.wording import counted

P = TypeVar("P", bound=Parts)


def random_share(plan: Plan, holdout: float | None) -> float | None:
    """The fraction of the rows to hold out one by one, which is none if they go by group or by time."""
    return None if plan.extras.keys() & {"groups", "time"} else holdout


def with_holdout(scan: Scan, parts: P, holdout: float | None, seed: int | None) -> P:
    """The parts, holding out the latest rows or whole groups if the plan has a column for that."""
    extras = scan.plan.extras
    if not holdout or random_share(scan.plan, holdout):
        return parts
    check_kinds(scan.plan, scan.kinds)
    if name := extras.get("time"):
        return parts.changed(holds=_Later(name, latest_trained(partial(quantiles, parts, column(name)), holdout)))
    name = extras["groups"]
    counts = parts.reduce(count, [], [name] if name in scan.levels else [], merge=Counts.merged)
    learner = CategoryLearner(scan, parts, counts.levels, [])
    groups = learner.factor(FactorCall(name, "C", column(name))) if counts.used else None
    held = held_groups(groups.count if groups else 0, holdout, seed)
    assert groups is not None
    return parts.changed(holds=_InGroups(groups, np.append(held, False)))


@dataclass(frozen=True)
class _Later:
    name: str
    start: float

    def __call__(self, rows: Columns) -> Array:
        return rows.raw(self.name) > self.start


@dataclass(frozen=True, eq=False)
class _InGroups:
    groups: Categorical
    held: Array  # by slot

    def __call__(self, rows: Columns) -> Array:
        return self.held[self.groups.slots(rows)]


def scan_test(scan: Scan, encoding: Encoding, test: Any, options: ReadOptions) -> None:
    """Add the test rows to a scan. They have no say in the columns' kinds."""
    scan.inferred = dict(scan.kinds)
    paired = isinstance(test, tuple) and len(test) == 2 and is_frame(test[0])
    data, arrays = (test[0], {"target": test[1]}) if paired else (test, {})
    if unmatched := scan.plan.arrays.keys() - {*arrays, *GROUPINGS, "time"}:
        raise InputError(
            f"The test rows need their own {' and '.join(sorted(unmatched))}. Name a column for it in both tables, or "
            "for the target alone, pass test=(frame, y)."
        )
    # Test rows are only scored, so they need no cluster, group or time.
    scan.plan = replace(scan.plan, extras={role: name for role, name in scan.plan.extras.items() if role == "trials"})
    needed = {*encoding.columns, *scan.plan.required}
    with open_like(encoding, data, options, arrays, also=scan.plan.required) as source:
        if paired:
            own = [f"{name} (column)" if name == scan.plan.target else name for name in source.table.names[:-1]]
            source.table.names = (*own, scan.plan.target)
        features = [name for name in scan.plan.features if name in needed]
        scan.read(source, converter_like(encoding, source, options), features)


def with_held_out(dataset: Dataset, held_out: Source, offered: int) -> Dataset:
    if not held_out.rows:
        raise InputError("No held-out row can be scored: each lacks a value, or has a class that training never saw.")
    notes = dataset.notes
    if unscored := offered - held_out.rows:
        notes += (f"Not scored: {counted(unscored, 'held-out row')} with a missing value, no exposure or a new class.",)
    return replace(dataset, held_out=held_out, notes=notes)
