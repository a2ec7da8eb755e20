"""Rows of totals. One would pass for an observation, and outweigh all the others.

A row is a total when its numbers are the sums of other rows. Its label only says how closely they must agree.
"""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from gradfit.data.types.cells import Batch, Cells
from gradfit.data.types.styles import read_styled
from gradfit.engine.arrays import Array

_TOTAL = r"(?:(?:grand|sub)[\s-]?)?(?:totals?|totale|totaal|sum|summe|suma|somme)|(?:ins)?gesamt\w*|итого|всего|합계"
_TOTAL_ENDINGS = ("合计", "总计", "小计", "共计", "汇总", "总和", "合計", "總計", "小計", "総計")
# These words are also ordinary levels, so they count only above or below all the data.
_MEANS = {"average", "avg", "mean", "mittelwert", "durchschnitt", "moyenne", "promedio", "平均", "平均值", "均值"}
_WHOLES = {"all", "overall", "world", "全国", "全部", "全省", "全市"}
_LONGEST_LABEL = 48
# Published totals are rounded. Without a label, 1024 must not pass for 1 + 2 + ... + 512.
_LOOSE, _CLOSE, _EXACT = 2e-2, 1e-3, 1e-9
_EDGE_ROWS = 3  # how many of the last rows may be totals without saying so
_MOST_COMPARED = 2000  # rows with one label. They decide for the others, of which only the numbers are kept.
_MOST_NESTED = 16  # how many subtotals a larger one may span


@dataclass
class Totals:
    """The numbers of the rows that are totals, and the place of one that says it is and doesn't add up."""

    rows: set[int] = field(default_factory=set)
    unexplained: str | None = None


@dataclass(frozen=True)
class _Row:
    """``above`` has the sums of the ordinary rows above it, and ``count`` is how many those are."""

    number: int
    label: str
    place: str
    values: Array
    above: Array
    count: int


@dataclass
class _Label:
    """The rows that have one label, the sum of their values, and whether each that was compared adds up."""

    numbers: list[int] = field(default_factory=list)
    together: Array = field(default_factory=lambda: np.zeros(1))
    adding_up: list[bool] = field(default_factory=list)


def may_hold_totals(rows: Sequence[Sequence[str]], labels: list[int], numbers: list[int], decimal: str) -> bool:
    """A quick test of a table's first or last rows, whose columns at these positions hold labels and numbers."""
    if len(rows) < 3:
        return False
    edges = [rows[0], *rows[-_EDGE_ROWS:]]
    for at in labels:
        cells = [row[at] for row in rows]
        if any(map(_says_total, filter(_has_letters, set(cells)))):
            return True
        if any(_word(row[at]) in _MEANS | _WHOLES and cells.count(row[at]) == 1 for row in edges):
            return True
    near = rows if len(rows) <= 16 else [*rows[:8], *rows[-8:]]
    values = np.abs([[_number(row[at], decimal) for at in numbers[:8]] for row in near])
    with np.errstate(over="ignore", invalid="ignore"):
        others = np.nansum(values, axis=0) - values
        largest = np.count_nonzero((values >= (1 - _CLOSE) * others) & (others > 0), axis=1)
    return bool((2 * largest[[0, *range(-_EDGE_ROWS, 0)]] > max(2, values.shape[1])).any())


def find_totals(batches: Iterable[Batch], labels: Sequence[str], numbers: Sequence[str]) -> Totals:
    """Read a whole table, of which these columns hold labels and numbers."""
    labelled: list[_Row] = []
    by_label: defaultdict[str, _Label] = defaultdict(_Label)
    first: list[_Row] = []
    last: deque[_Row] = deque(maxlen=_EDGE_ROWS)
    sums, count = np.zeros(len(numbers)), 0
    with np.errstate(over="ignore", invalid="ignore"):
        for batch in batches:
            values = np.column_stack([_numbers(batch.columns[name]) for name in numbers])
            filled = ~np.isnan(values).all(axis=1)
            says = np.zeros(batch.rows, bool)
            for name in labels:
                says |= _marked(batch.columns[name])
            ordinary = filled & ~says
            running = np.cumsum(np.vstack([sums, np.where(ordinary[:, None], np.nan_to_num(values), 0)]), axis=0)
            counts = np.cumsum(np.append(count, ordinary))
            at = np.flatnonzero(ordinary)
            row_at = partial(_row, batch, labels, values, running, counts)
            first += map(row_at, at[:1].tolist())
            last += map(row_at, at[-_EDGE_ROWS:].tolist())
            for row in map(row_at, np.flatnonzero(filled & says).tolist()):
                label = by_label[row.label]
                label.numbers.append(row.number)
                label.together = label.together + np.nan_to_num(row.values)
                if len(label.numbers) <= _MOST_COMPARED:
                    labelled.append(row)
            sums, count = running[-1], int(counts[-1])
        return _decide(labelled, by_label, first[:1], list(last), sums, count)


def _row(batch: Batch, labels: Sequence[str], values: Array, running: Array, counts: Array, row: int) -> _Row:
    texts = {name: batch.columns[name].text(row) for name in labels if batch.columns[name].numbers is None}
    known = (name for name, text in texts.items() if _says_total(text) or _word(text) in _MEANS | _WHOLES)
    name = next(known, labels[0])
    label, place = _word(texts.get(name, "")), batch.place(row, name)
    return _Row(batch.first + row, label, place, values[row].copy(), running[row].copy(), int(counts[row]))


def _decide(
    labelled: list[_Row], by_label: dict[str, _Label], first: list[_Row], last: list[_Row], sums: Array, count: int
) -> Totals:
    totals, top, above_top = Totals(), np.zeros(len(sums)), 0
    for row in reversed(last):
        if not _summarises_the_rest(row, sums, count):
            break
        totals.rows.add(row.number)
        sums, count = sums - np.nan_to_num(row.values), count - 1
    for row in first:
        if row.number not in totals.rows and _summarises_the_rest(row, sums, count):
            totals.rows.add(row.number)
            top, above_top = np.nan_to_num(row.values), 1
    if not labelled:
        return totals
    # The labelled rows cut the others into groups. A subtotal is the sum of the groups just above or below it.
    counts = np.clip([0, *(row.count for row in labelled), count], above_top, count)
    running = np.array([top, *(row.above for row in labelled), sums])
    running[counts == count], running[counts == above_top] = sums, top
    for at, row in enumerate(labelled, 1):
        near = slice(max(at - _MOST_NESTED, 0), at + _MOST_NESTED + 1)
        sizes = counts[near] - counts[at]
        groups = np.sign(sizes)[:, None] * (running[near] - running[at])
        adds_up = _adds_up(row.values, groups, np.abs(sizes), _CLOSE)
        if (at_edge := counts[at] in (above_top, count)) and count - above_top > 1:
            adds_up |= _adds_up(row.values, (sums - top)[None], np.array([count - above_top]), _LOOSE)
        by_label[row.label].adding_up.append(adds_up)
        if at_edge and adds_up:
            totals.rows.add(row.number)
        elif at_edge and count > 2 and len(by_label[row.label].numbers) == 1 and _label().fullmatch(row.label):
            totals.unexplained = row.place
    for label in by_label.values():
        # One level may add up the others row by row, or as a block of its own.
        as_block = len(label.numbers) > 1 and _adds_up(label.together, (sums - top)[None], np.array([count]), _CLOSE)
        if as_block or 2 * sum(label.adding_up) > len(label.adding_up):
            totals.rows.update(label.numbers)
    return totals


def _summarises_the_rest(row: _Row, sums: Array, count: int) -> bool:
    """Whether one of the ``count`` rows that have these sums is the sum, or the mean, of the others."""
    rest, filled = sums - np.nan_to_num(row.values), int(np.count_nonzero(~np.isnan(row.values)))
    if row.label in _MEANS:
        return count > 3 and _agreeing(row.values, rest / (count - 1), _LOOSE) == filled
    if row.label in _WHOLES:
        return count > 2 and _adds_up(row.values, rest[None], np.array([count - 1]), _LOOSE)
    return count > 4 and 2 * int(_agreeing(row.values, rest, _EXACT)) > max(2, filled)


def _adds_up(values: Array, groups: Array, sizes: Array, tolerance: float) -> bool:
    """Whether the values are the sums of one of these groups. Years and rates have no sum, so one column may do."""
    agreeing, filled = _agreeing(values, groups, tolerance), np.count_nonzero(~np.isnan(values))
    return bool(((agreeing > 0) & ((sizes > 2) | (2 * agreeing >= filled))).any())


def _agreeing(values: Array, sums: Array, tolerance: float) -> Array:
    return ((np.abs(values - sums) <= tolerance * np.abs(sums)) & (sums != 0)).sum(axis=-1)


def _marked(cells: Cells) -> Array | bool:
    if cells.numbers is not None:
        return False
    texts, codes = cells.distinct()
    return np.array([*map(_says_total, texts)], bool)[codes]


def _numbers(cells: Cells) -> Array:
    if cells.numbers is not None:
        return cells.numbers
    texts, codes = cells.distinct()
    return np.array([_number(text, cells.decimal) for text in texts], np.float64)[codes]


def _number(text: str, decimal: str) -> float:
    found = read_styled(text.strip(), decimal or ".")
    return found[0] if found else math.nan


def _word(text: str) -> str:
    return text.strip(" \t*:：.").casefold()


def _has_letters(text: str) -> bool:
    return not text.isascii() or text.lower() != text.upper()


def _says_total(text: str) -> bool:
    """Whether it is like "Total", "North total" or "Total sales"."""
    if len(text) > _LONGEST_LABEL:
        return False
    words = _word(text).split()
    return bool(words) and (
        "".join(words).endswith(_TOTAL_ENDINGS) or any(map(_label().fullmatch, (words[0], words[-1])))
    )


@cache
def _label() -> re.Pattern[str]:
    return re.compile("|".join((_TOTAL, *_TOTAL_ENDINGS)))
