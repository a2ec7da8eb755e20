"""Passes over the training rows. Each gives the same answer however the rows are cut into chunks and parts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gradfit.data.terms.expressions import Expression, evaluate
from gradfit.data.terms.factors import Categorical, whole_numbers
from gradfit.data.terms.term import cell_keys
from gradfit.data.training.rows import Fault, Part, Parts, StoredRows
from gradfit.engine.arrays import Array

_MOST_COUNTED = 1 << 17  # distinct values that are gathered in one place for their quantiles
_SIGN = np.uint64(1 << 63)


class LevelCounts(NamedTuple):
    """A text column's levels, with the rows and the weight that each has."""

    texts: list[str]
    rows: Array
    weights: Array

    def merged(self, later: LevelCounts) -> LevelCounts:
        numbers = dict(zip(self.texts, range(len(self.texts)), strict=True))
        theirs = [numbers.setdefault(text, len(numbers)) for text in later.texts]
        rows, weights = (np.pad(each, (0, len(numbers) - len(each))) for each in (self.rows, self.weights))
        rows[theirs] += later.rows
        weights[theirs] += later.weights
        return LevelCounts(list(numbers), rows, weights)


@dataclass
class Counts:
    """What the first pass finds. ``offered`` rows are on the training side, and ``used`` of them have no fault.

    sums: for each column whose gaps are filled, those of its weighted values and of their weights.
    """

    offered: int = 0
    used: int = 0
    held: int = 0
    faults: Counter[Fault] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)
    sums: dict[str, Array] = field(default_factory=dict)
    levels: dict[str, LevelCounts] = field(default_factory=dict)

    def merged(self, later: Counts) -> Counts:
        return Counts(
            self.offered + later.offered,
            self.used + later.used,
            self.held + later.held,
            self.faults + later.faults,
            self.filled + later.filled,
            {name: sums + later.sums[name] for name, sums in self.sums.items()},
            {name: own.merged(later.levels[name]) for name, own in self.levels.items()},
        )


def count(part: Part, filled: Sequence[str], texts: Sequence[str]) -> Counts:
    counts = Counts(sums={name: np.zeros(2) for name in filled})
    for name in texts:
        levels = list(part.scan.levels[name].numbers)
        counts.levels[name] = LevelCounts(levels, np.zeros(len(levels), np.int64), np.zeros(len(levels)))
    for index in range(part.split.chunks):
        training, faults = part.side(index, False), dict(part.faults(index))
        part.note_faults(index, list(faults.values()))
        counts.faults.update({fault: int(np.count_nonzero(rows & training)) for fault, rows in faults.items()})
        rows, offered = part.rows(index), int(np.count_nonzero(training))
        counts.offered, counts.held = counts.offered + offered, counts.held + len(training) - offered
        counts.used += rows.rows
        # Weights count as repeated rows here.
        weights = _weights(rows)
        for name, own in counts.levels.items():
            codes = rows.raw(name)
            found = np.bincount(codes)
            own.rows[: len(found)] += found
            own.weights[: len(found)] += found if weights is None else np.bincount(codes, weights)
        for name in filled:
            values = rows.raw(name)
            present = ~np.isnan(values)
            counts.filled[name] += len(values) - int(np.count_nonzero(present))
            shares = np.ones(np.count_nonzero(present)) if weights is None else weights[present]
            with np.errstate(over="ignore", invalid="ignore"):
                counts.sums[name] += values[present] @ shares, shares.sum()
    return counts


def _weights(rows: StoredRows) -> Array | None:
    return rows.raw(rows.scan.plan.weights) if rows.scan.plan.weights else None


class NumberCounts(NamedTuple):
    """Distinct numbers in order, and the weight that each has."""

    values: Array
    weights: Array

    @classmethod
    def of(cls, x: Array, weights: Array | None = None) -> NumberCounts:
        if whole := whole_numbers(x, max(4 * len(x), 1000)):
            values, rows = whole[0], np.bincount(whole[1])
            return cls(values[rows > 0], (rows if weights is None else np.bincount(whole[1], weights))[rows > 0])
        if weights is None:
            return cls(*np.unique(x, return_counts=True))
        values, places = np.unique(x, return_inverse=True)
        return cls(values, np.bincount(places, weights, len(values)))

    def merged(self, later: NumberCounts) -> NumberCounts:
        return self.of(*map(np.concatenate, zip(self, later, strict=True)))


def number_counts(parts: Parts, expression: Expression, most: int, weighted: bool = True) -> NumberCounts:
    """Past ``most`` distinct values, only the lowest ``most`` + 1 are kept."""
    return parts.over_rows(_number_counts, expression, most, weighted, merge=_Lowest(most))


def _number_counts(rows: StoredRows, expression: Expression, most: int, weighted: bool) -> NumberCounts:
    return _Lowest(most).kept(NumberCounts.of(evaluate(expression, rows), _weights(rows) if weighted else None))


@dataclass(frozen=True)
class _Lowest:
    most: int

    def kept(self, counts: NumberCounts) -> NumberCounts:
        return NumberCounts(*(each[: self.most + 1] for each in counts))

    def __call__(self, counts: NumberCounts, later: NumberCounts) -> NumberCounts:
        return self.kept(counts.merged(later))


def occupied_cells(parts: Parts, products: Sequence[Sequence[Categorical]]) -> Sequence[Array]:
    """For each product of categories, the keys of the cells that have rows."""
    return parts.over_rows(_occupied_cells, products, merge=_united) if products else []


def _occupied_cells(rows: StoredRows, products: Sequence[Sequence[Categorical]]) -> list[Array]:
    slots = {category: category.slots(rows) for category in {each for product in products for each in product}}
    return [NumberCounts.of(cell_keys(product, [*map(slots.__getitem__, product)])).values for product in products]


def _united(keys: list[Array], later: list[Array]) -> list[Array]:
    return [NumberCounts.of(np.concatenate(pair)).values for pair in zip(keys, later, strict=True)]


def spans(parts: Parts, expressions: Sequence[Expression]) -> Array:
    """(expressions, 2): the least and the greatest value of each."""
    return parts.over_rows(_extremes, expressions, merge=_least) * [1, -1]


def _least(own: Array, later: Array) -> Array:
    return np.minimum(own, later)


def _extremes(rows: StoredRows, expressions: Sequence[Expression]) -> Array:
    found = (evaluate(expression, rows) for expression in expressions)
    return np.array([(x.min(initial=np.inf), -x.max(initial=-np.inf)) for x in found]).reshape(-1, 2)


def quantiles(
    parts: Parts, expression: Expression, shares: Array, within: Sequence[float] = (-np.inf, np.inf)
) -> Array:
    """Of the values ``within`` two bounds, interpolated as by NumPy and R. NaN if there are none."""
    values, rows = number_counts(parts, expression, _MOST_COUNTED, weighted=False)
    inside = (within[0] <= values) & (values <= within[1])
    counted, ends = len(values) <= _MOST_COUNTED, rows[inside].cumsum()
    total = int(rows[inside].sum()) if counted else parts.over_rows(_count_within, expression, within)
    if not total:
        return np.full(len(shares), np.nan)
    places = (total - 1) * shares
    ranks = np.concatenate([np.floor(places), np.ceil(places)]).astype(np.int64)
    found = values[inside][ends.searchsorted(ranks, "right")] if counted else _select(parts, expression, within, ranks)
    below, above = found.reshape(2, -1)
    return below + (above - below) * (places - np.floor(places))


def _select(parts: Parts, expression: Expression, within: Sequence[float], ranks: Array) -> Array:
    """The values of these ranks, by radix selection: each pass finds the next bits of each, in constant memory."""
    prefixes, width = np.zeros(len(ranks), np.uint64), 16 if len(ranks) <= 32 else 8
    for shift in range(64 - width, -1, -width):
        distinct, which = np.unique(prefixes, return_inverse=True)
        tallies = parts.over_rows(_digit_counts, expression, within, distinct, shift, width)[which]
        ends = tallies.cumsum(axis=1)
        digits = (ends <= ranks[:, None]).sum(axis=1)
        ranks = ranks - (ends - tallies)[np.arange(len(ranks)), digits]
        prefixes = prefixes << np.uint64(width) | digits.astype(np.uint64)
    return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(np.float64)


def _digit_counts(
    rows: StoredRows, expression: Expression, within: Sequence[float], prefixes: Array, shift: int, width: int
) -> Array:
    bits = _within(rows, expression, within).view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(shift)  # as integers, in the floats' own order
    leading = keys >> np.uint64(width)
    which = prefixes.searchsorted(leading).clip(max=len(prefixes) - 1)
    places = (which << width) + (keys & np.uint64((1 << width) - 1)).astype(np.intp)
    return np.bincount(places[prefixes[which] == leading], minlength=len(prefixes) << width).reshape(len(prefixes), -1)


def _count_within(rows: StoredRows, expression: Expression, within: Sequence[float]) -> int:
    return len(_within(rows, expression, within))


def _within(rows: StoredRows, expression: Expression, within: Sequence[float]) -> Array:
    x = evaluate(expression, rows)
    return x[(within[0] <= x) & (x <= within[1])]
