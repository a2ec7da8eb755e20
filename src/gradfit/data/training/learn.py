"""Learning the encoding from the stored training rows, and saying what was done."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.data.options import Roles
from gradfit.data.terms.features import MISSING_LEVEL, POOLED_LEVEL, Category, Number
from gradfit.data.terms.recipe import Encoding
from gradfit.data.training.scan import Scan
from gradfit.data.training.split import Split
from gradfit.data.types.kinds import is_identifier
from gradfit.data.types.spellings import alike, case_matters, class_order, natural_order
from gradfit.engine.arrays import Array
from gradfit.engine.sources.spill import Chunk
from gradfit.errors import InputError
from gradfit.output.wording import counted, listed, option, shown

_UNITS = {"date": "days since 1970-01-01", "time": "hours"}
_ID = re.compile(r"(?i:(?:^|[\s_.])id)$|[a-z]I[dD]$")


@dataclass(frozen=True)
class Learned:
    """``labels`` are the target's, in order, and ``target`` maps their spellings to those positions."""

    encoding: Encoding
    labels: tuple[Any, ...] | None
    target: Category | None
    notes: tuple[str, ...]


def faults(scan: Scan, fills: bool, index: int, chunk: Chunk) -> Iterator[tuple[str | None, Array]]:
    """Each column that some of the chunk's rows can't do without, and those rows. None stands for zero exposure."""
    plan = scan.plan
    for name in dict.fromkeys((plan.target, *plan.amounts)) if fills else plan.columns:
        if name == plan.target and name in scan.levels:
            yield name, scan.column(index, chunk, name) == 0
        elif scan.gaps[name] and scan.kinds.get(name, "text") != "text":
            yield name, np.isnan(scan.column(index, chunk, name))
    if plan.exposure:
        yield None, scan.column(index, chunk, plan.exposure) == 0


class Learner:
    def __init__(self, scan: Scan, roles: Roles, split: Split) -> None:
        self._scan, self._roles, self._plan = scan, roles, scan.plan
        self._fills = roles.missing == "mean"
        self._numeric = [name for name in self._plan.features if scan.kinds.get(name, "text") != "text"]
        self._lacking: Counter[str | None] = Counter()
        self._filled: Counter[str] = Counter()
        self._sums = {name: np.zeros(2) for name in self._numeric}  # of weighted values, and of their weights
        self._counts = {name: np.zeros(len(levels.numbers), np.int64) for name, levels in scan.levels.items()}
        self._weights = {name: np.zeros(len(counts)) for name, counts in self._counts.items()}
        self._offered, self._used = split.rows - split.held, 0
        self._notes: list[str] = []
        for index in range(split.chunks):
            self._count(index, split.select(index, False, scan.sizes[index]))

    def _count(self, index: int, training: Array) -> None:
        scan, chunk = self._scan, self._scan.store[index]
        used = training.copy()
        for name, rows in faults(scan, self._fills, index, chunk):
            self._lacking[name] += int(np.count_nonzero(rows & training))
            used &= ~rows
        self._used += int(np.count_nonzero(used))
        if not self._counts and not self._fills:
            return
        # Weights count as repeated rows, here as in the fit.
        weights = (scan.column(index, chunk, self._plan.weights) if self._plan.weights else np.ones(len(used)))[used]
        for name in self._counts.keys() - scan.identifiers:
            codes = scan.column(index, chunk, name)[used]
            np.add.at(self._counts[name], codes, 1)
            np.add.at(self._weights[name], codes, weights)
        for name in self._numeric if self._fills else ():
            values = scan.column(index, chunk, name)[used]
            present = ~np.isnan(values)
            self._filled[name] += len(values) - int(np.count_nonzero(present))
            with np.errstate(over="ignore", invalid="ignore"):
                self._sums[name] += values[present] @ weights[present], weights[present].sum()

    def learn(self, date_orders: dict[str, str | None]) -> Learned:
        self._account_for_rows()
        copies = self._scan.copies.found()
        for name, role in copies.items():
            self._notes.append(
                f"Left out {shown(name)}, which repeats the {role}. To use it, put it in {option('features')}."
            )
        features = [name for name in self._plan.features if name not in copies]
        numbers = self._numbers([name for name in self._numeric if name not in copies], date_orders)
        categories = self._categories([name for name in features if name in self._counts])
        used = {number.name for number in numbers}
        if empty := [shown(name) for name in features if name not in used and name not in self._counts]:
            self._notes.append(f"Left out as empty: {listed(empty)}.")
        if self._plan.features and not numbers and not categories:
            raise InputError(f"No column is left to fit on. {' '.join(self._notes)}")
        labels, target = self._labels()
        return Learned(self._plan.encoding(numbers, categories), labels, target, (*self._plan.notes, *self._notes))

    def _account_for_rows(self) -> None:
        if self._plan.target not in self._scan.kinds:
            raise InputError(f"The target {shown(self._plan.target)} is missing in every row.")
        unexposed = self._lacking.pop(None, 0)
        causes = listed([f"{shown(name)} in {count:,}" for name, count in (+self._lacking).most_common()])
        lost = self._offered - self._used
        if not self._used and not causes:
            raise InputError(f"The exposure {shown(self._plan.exposure)} is zero in every row.")
        if not self._used or (lost - unexposed > self._offered / 2 and self._roles.missing is None):
            remedies = [f"fit the remaining rows with {option('missing', 'drop')}"] * bool(self._used)
            # A target, weight, offset or exposure can be neither left out nor filled.
            if (+self._lacking).keys() - {self._plan.target, *self._plan.amounts}:
                remedies[:0] = [
                    f"leave such a column out with {option('exclude')}",
                    f"fill its gaps with {option('missing', 'mean')}",
                ]
            remedy = f" {', or '.join(remedies).capitalize()}." if remedies else ""
            raise InputError(
                f"{lost:,} of {self._offered:,} rows would be dropped for missing values: {causes}.{remedy}"
            )
        if lost:
            reasons = [f"missing {causes}"] * bool(causes) + [f"zero exposure in {unexposed:,}"] * bool(unexposed)
            self._notes.append(f"Dropped {lost:,} of {self._offered:,} rows: {'; '.join(reasons)}.")

    def _numbers(self, columns: list[str], date_orders: dict[str, str | None]) -> tuple[Number, ...]:
        numbers = []
        for name in columns:
            total, weight = self._sums[name].tolist()
            if self._fills and self._filled[name] == self._used:
                continue
            fill = (total / weight if weight else 0.0) if self._fills else None
            if fill is not None and not math.isfinite(fill):
                raise InputError(f"The values of {shown(name)} are too large to average.")
            numbers.append(Number(name, self._scan.kinds[name], fill, self._filled[name] > 0, date_orders.get(name)))
        for kind, unit in _UNITS.items():
            if names := [shown(number.name) for number in numbers if number.kind == kind]:
                self._notes.append(f"Counted in {unit}: {listed(names)}.")
        if ids := [shown(number.name) for number in numbers if _ID.search(number.name) and number.kind == "number"]:
            self._notes.append(
                f"Fitted as numbers, though named like ids: {listed(ids)}. "
                f"For codes, use {option('exclude')} or {option('categorical')}."
            )
        if filled := [f"{shown(number.name)} in {self._filled[number.name]:,}" for number in numbers if number.flagged]:
            self._notes.append(f"Filled with the mean, and marked by an indicator: {listed(filled)}.")
        return tuple(numbers)

    def _categories(self, columns: list[str]) -> tuple[Category, ...]:
        categories: list[Category] = []
        identifiers, constant = [], []
        for name in columns:
            if self._is_identifier(name):
                identifiers.append(shown(name))
            elif category := self._category(name, full=not self._roles.intercept and not categories):
                categories.append(category)
            else:
                constant.append(shown(name))
        if categories:
            self._notes.append(f"Categories: {listed([_described(category) for category in categories])}.")
        if identifiers:
            self._notes.append(
                f"Left out as identifiers: {listed(identifiers)}. To use one, pass it to {option('categorical')}."
            )
        if constant:
            self._notes.append(
                f"Left out for having one level{', once pooled' * bool(self._roles.min_count)}: {listed(constant)}."
            )
        return tuple(categories)

    def _is_identifier(self, name: str) -> bool:
        counts = self._counts[name][1:]
        if name in self._scan.categorical:
            return False
        # A table of totals has one row for each group, and a weight or an exposure that says how large it is.
        grouped = (self._plan.weights or self._plan.exposure) and np.count_nonzero(counts) <= 10
        return name in self._scan.identifiers or (
            not grouped and is_identifier(int(np.count_nonzero(counts)), int(counts.sum()))
        )

    def _merged(self, name: str) -> tuple[list[str], Array, Array]:
        """A column's levels with their rows and weights, each word under its commonest spelling alone."""
        texts, counts, weights = list(self._scan.levels[name].numbers), self._counts[name], self._weights[name]
        groups = [] if name in self._scan.categorical else alike(texts, counts[: len(texts)])
        described = listed([" and ".join(shown(texts[at]) for at in group[:4]) for group in groups], 3)
        if case_matters([[texts[at] for at in group] for group in groups]):
            self._notes.append(f"Case seems to matter in {shown(name)}, so these levels stay apart: {described}.")
        elif groups:
            self._notes.append(
                f"Taken as one level of {shown(name)}: {described}. To part them, use {option('categorical')}."
            )
            for commonest, *others in groups:
                for tally in (counts, weights):
                    tally[commonest] += tally[others].sum()
                    tally[others] = 0
        return texts, counts, weights

    def _category(self, name: str, full: bool) -> Category | None:
        texts, counts, weights = self._merged(name)
        common = counts >= (self._roles.min_count or 1)
        if not common.any():
            return None
        in_order = natural_order if len(texts) < 10_000 else _by_length
        reference = min(
            (texts[at] for at in np.flatnonzero(common & (weights == weights[common].max()))),
            key=lambda level: (not level, in_order(level)),
        )
        levels = [texts[at] for at in np.flatnonzero(common).tolist() if full or texts[at] != reference]
        levels = sorted(filter(None, levels), key=in_order) + [""] * ("" in levels)
        rare = sorted(texts[at] for at in np.flatnonzero(~common & (counts > 0)))
        return Category(name, tuple(levels), reference, tuple(rare)) if levels or rare else None

    def _labels(self) -> tuple[tuple[Any, ...] | None, Category | None]:
        name = self._plan.target
        if name not in self._counts:
            truth = self._scan.kinds[name] == "boolean" and self._roles.target_kind != "numbers"
            return (False, True) if truth else None, None
        spellings, counts, _ = self._merged(name)
        texts = [spellings[at] for at in np.flatnonzero(counts)]
        if self._roles.target_kind != "labels" and len(texts) > 10 and self._is_identifier(name):
            raise InputError(
                f"The target {shown(name)} is text with {len(texts):,} different values in {self._used:,} rows, "
                f"such as {shown(texts[0])}: too many to be classes. "
                f"If they are classes, pass it to {option('categorical')}."
            )
        text_of = dict(zip(_typed(texts), texts, strict=True))
        labels = class_order(text_of)
        return labels, Category(name, tuple(text_of[label] for label in labels), text_of[labels[0]])


def _typed(texts: list[str]) -> list[Any]:
    """Labels as integers or truth values, if that is what they all spell."""
    if set(texts) <= {"False", "True"}:
        return [text == "True" for text in texts]
    whole = all(text.removeprefix("-").isdecimal() and len(text) < 19 and str(int(text)) == text for text in texts)
    return [int(text) for text in texts] if whole else texts


def _by_length(level: str) -> tuple[int, str]:
    """Nearly the natural order for numbered codes, and far quicker."""
    return len(level), level


def _described(category: Category) -> str:
    count = len({category.reference, *category.levels}) + len(category.rare)
    against = "" if category.reference in category.levels else f", against {shown(category.reference or MISSING_LEVEL)}"
    pooled = f", {len(category.rare):,} pooled as {POOLED_LEVEL}" if category.rare else ""
    return f"{shown(category.name)} ({counted(count, 'level')}{against}{pooled})"
