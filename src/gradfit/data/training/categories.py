"""Learning a category's levels and its reference, and a target's classes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradfit.data.terms.calls import FactorCall
from gradfit.data.terms.expressions import CALENDAR, Expression, bare_column, column, kind_of
from gradfit.data.terms.factors import MISSING_LEVEL, POOLED_LEVEL, Categorical, Category, Codes
from gradfit.data.training.rows import Parts
from gradfit.data.training.scan import MAX_LEVELS, Scan
from gradfit.data.training.statistics import LevelCounts, number_counts, spans
from gradfit.data.types.cells import Cells, Kind
from gradfit.data.types.convert import level_of
from gradfit.data.types.spellings import alike, case_matters, class_order, natural_order, typed_labels
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import counted, listed, option, shown

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass
class CategoryLearner:
    """``counts`` are those of the text columns. What was done to their levels is added to ``notes``."""

    scan: Scan
    parts: Parts
    counts: dict[str, LevelCounts]
    notes: list[str]
    _merged: set[str] = field(default_factory=set)

    def factor(self, call: FactorCall, min_count: int | None = None) -> Categorical | None:
        """None if no level has ``min_count`` rows."""
        name, references = bare_column(call.expression), self.scan.plan.references
        wanted = call.option("reference", references.get(call.name, references.get(name or "")))
        if name in self.counts and call.function != "cut":
            return self._category(call, str(name), min_count or 1, wanted)
        codes = self._bins(call) if call.function == "cut" else self._codes(call, call.expression)
        if wanted is None:
            return codes
        labels = [codes.label(slot) for slot in range(codes.count)]
        return replace(codes, reference=_wanted_slot(call, Category("", (), tuple(labels)), wanted))

    def classes(self, name: str, rows: int, asked: bool) -> tuple[tuple[Any, ...], Category]:
        """A text target's labels in order, and the category whose slots are their positions."""
        spellings, counts, _ = self._spellings_merged(name)
        texts = [spellings[at] for at in np.flatnonzero(counts)]
        if not asked and len(texts) > 10 and self.scan.is_identifier(name):
            raise InputError(
                f"The target {shown(name)} is text with {len(texts):,} different values in {rows:,} rows, "
                f"such as {shown(texts[0])}: too many to be classes. "
                f"If they are classes, pass it to {option('categorical')}."
            )
        texts = self._in_order(name, texts) if name in self.scan.ordered else texts
        text_of = dict(zip(typed_labels(texts), texts, strict=True))
        labels = tuple(text_of) if name in self.scan.ordered else class_order(text_of)
        return labels, Category(name, column(name), tuple(text_of[label] for label in labels))

    def _category(self, call: FactorCall, name: str, min_count: int, wanted: str | None) -> Category | None:
        texts, rows, weights = self._spellings_merged(name)
        common = rows >= min_count
        if wanted is not None:
            seen = np.flatnonzero(rows)
            chosen = seen[_wanted_slot(call, Category("", (), tuple(texts[at] for at in seen)), wanted)]
            common[chosen] = True
        if not common.any():
            return None
        levels = self._in_order(name, [texts[at] for at in np.flatnonzero(common).tolist()])
        heaviest = {texts[at] for at in np.flatnonzero(common & (weights == weights[common].max())).tolist()}
        commonest = next(slot for slot, level in enumerate(levels) if level in heaviest)
        reference = levels.index(texts[chosen]) if wanted is not None else 0 if name in self.scan.ordered else commonest
        rare = tuple(sorted(texts[at] for at in np.flatnonzero(~common & (rows > 0))))
        # A pool that is itself rare would only rename its levels, and could still have no finite estimate.
        host = commonest if rare and rows[~common].sum() < min_count else None
        return Category(call.name, call.expression, tuple(levels), reference, rare, host)

    def _in_order(self, name: str, levels: list[str]) -> list[str]:
        """That of missing values comes last."""
        present = [level for level in levels if level]
        if declared := self.scan.ordered.get(name):
            places = {level: place for place, level in enumerate(declared)}
            present.sort(key=lambda level: places.get(level, len(places)))
        elif len(levels) < 10_000:
            present.sort(key=natural_order)
        else:  # by length and then by spelling: nearly the natural order for numbered codes, and far quicker
            present.sort()
            present.sort(key=len)
        return present + [""] * (len(levels) - len(present))

    def _spellings_merged(self, name: str) -> LevelCounts:
        """A column's counts, with each word under its commonest spelling alone."""
        texts, rows, weights = counts = self.counts[name]
        if name in self.scan.categorical or name in self._merged:
            return counts
        self._merged.add(name)
        groups = alike(texts, rows)
        described = listed([" and ".join(shown(texts[at]) for at in group[:4]) for group in groups], 3)
        if case_matters([[texts[at] for at in group] for group in groups]):
            self.notes.append(f"Case seems to matter in {shown(name)}, so these levels stay apart: {described}.")
        elif groups:
            self.notes.append(
                f"Taken as one level of {shown(name)}: {described}. To part them, use {option('categorical')}."
            )
            for commonest, *others in groups:
                for tally in (rows, weights):
                    tally[commonest] += tally[others].sum()
                    tally[others] = 0
        return counts

    def _codes(self, call: FactorCall, expression: Expression) -> Codes:
        values, weights = number_counts(self.parts, expression, MAX_LEVELS)
        if len(values) > MAX_LEVELS:
            raise InputError(f"{shown(call.name)} has more than {MAX_LEVELS:,} levels, which is the limit.")
        if abs(values).max() >= 2**53:
            raise InputError(
                f"The codes in {shown(call.name)} are too long to tell apart as numbers. "
                f"Pass the column to {option('categorical')}."
            )
        kind, labels = kind_of(expression, self.scan.kinds), None
        if expression[0] == "weekday":
            labels = tuple(_WEEKDAYS[int(day) - 1] for day in values)
        elif kind != "number":
            labels = _spelled(values, kind)
        ordered = kind != "number" or expression[0] in (*CALENDAR, "bin")
        return Codes(call.name, expression, values, 0 if ordered else int(weights.argmax()), labels)

    def _bins(self, call: FactorCall) -> Codes:
        breaks, right = call.option("breaks"), call.option("right", True)
        if isinstance(breaks, int):
            low, high = spans(self.parts, [call.expression])[0]
            breaks = np.linspace(low, high, breaks + 1)[1:-1].tolist()
        ends = ["-inf", *_spelled(np.array(breaks), kind_of(call.expression, self.scan.kinds), digits=10), "inf"]
        opens, closes = ["(" if right else "["] * len(ends), ["]" if right else ")"] * len(ends)
        breaks = list(breaks)
        if call.option("include_lowest") and not isinstance(call.option("breaks"), int):
            at = 0 if right else len(breaks) - 1
            breaks[at] = math.nextafter(breaks[at], -math.inf if right else math.inf)
            closes[at + 1], opens[at + 1] = ")[" if right else "]("
        opens[0], closes[-1] = "()"
        codes = self._codes(call, ("bin", call.expression, right, *breaks))
        bins = codes.values.astype(int).tolist()
        return replace(codes, labels=tuple(f"{opens[at]}{ends[at]}, {ends[at + 1]}{closes[at + 1]}" for at in bins))


def described(category: Categorical, against_reference: bool) -> str:
    """For the note that lists the categories."""
    rare, host = (category.rare, category.host) if isinstance(category, Category) else ((), None)
    parts = [counted(category.count - (category.pool is not None) + len(rare), "level")]
    if against_reference:
        parts.append(f"against {shown(category.label(category.reference))}")
    if host is not None:
        parts.append(f"{len(rare):,} too rare to pool and counted as {shown(category.label(host))}")
    elif rare:
        parts.append(f"{len(rare):,} pooled as {POOLED_LEVEL}")
    return f"{shown(category.name)} ({', '.join(parts)})"


def _wanted_slot(call: FactorCall, levels: Category, wanted: str) -> int:
    [slot] = levels.slots_of(["" if wanted == MISSING_LEVEL else level_of(wanted)]).tolist()
    if slot == levels.count:
        known = sorted((level or MISSING_LEVEL for level in levels.levels[:1000]), key=natural_order)
        raise InputError(
            f"The reference {shown(wanted)} is no level of {shown(call.name)} in the rows to fit. "
            f"Its levels are {listed([*map(shown, known)], 20)}."
        )
    return slot


def _spelled(values: Array, kind: Kind, digits: int = 17) -> tuple[str, ...]:
    if kind == "number":
        return tuple(f"{value:.{digits}g}" for value in values.tolist())
    cells = Cells(values, declared=kind)
    return tuple(map(cells.text, range(len(values))))
