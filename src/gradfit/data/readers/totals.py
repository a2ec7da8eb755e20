"""Rows of totals. One would pass for an observation, and outweigh all the others.

A row is a total when its numbers are the sums of other rows, more exactly than chance allows. A label alone proves
nothing: Total is also an oil company, a cereal and a kind of eclipse.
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
# How unlikely an agreement must be, in bits: for a row among the others, and for one above or below them all.
_BITS, _EDGE_BITS = 8, 3
_MOST_BITS = -math.log2(_CLOSE)  # that one number can give
_AGREEING_SHARE = 0.8  # of the rows with one label. The others may have members that were suppressed.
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
    """The rows that have one label, and the sum of their values. "North total" and "South total" have the same."""

    numbers: list[int] = field(default_factory=list)
    together: Array = field(default_factory=lambda: np.zeros(1))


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
    label, place = _general_label(texts.get(name, "")), batch.place(row, name)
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
    others, sums = count - above_top, sums - top
    inner: defaultdict[str, list[int]] = defaultdict(list)
    for at, row in enumerate(labelled, 1):
        at_edge = counts[at] in (above_top, count) and others > 1
        if at_edge and _is_grand_total(row.values, sums):
            totals.rows.add(row.number)
        else:
            inner[row.label].append(at)
    for name, places in inner.items():
        label, rows = by_label[name], [labelled[at - 1] for at in places]
        values = np.array([row.values for row in rows])
        # A level such as "both sexes" adds up the other levels row by row, or as a block of its own.
        as_block = 1 < len(label.numbers) <= others / 2 and _is_beyond_chance(
            _bits(label.together)[_agree(label.together, sums, _CLOSE)].sum(), len(sums)
        )
        if as_block or any(_are_subtotals(values, places, running, counts, step) for step in (-1, 1)):
            totals.rows.update(label.numbers)
        elif len(label.numbers) == 1 and counts[places[0]] in (above_top, count) and others > 2 and "*" not in name:
            totals.unexplained = rows[0].place
    return totals


def _are_subtotals(values: Array, places: list[int], running: Array, counts: Array, step: int) -> bool:
    """Whether the labelled rows at these places are the sums of the groups above them (step -1) or below them (1)."""
    agree, several = np.zeros(values.shape, bool), np.zeros(len(values), bool)
    for row, at in enumerate(places):
        # Next to a smaller subtotal, a row may span several groups.
        reach = _MOST_NESTED if counts[at + step] == counts[at] else 1
        ends = np.clip(at + step * np.arange(1, reach + 1), 0, len(counts) - 1)
        matches = _agree(values[row], step * (running[ends] - running[at]), _CLOSE)
        best = int(matches.sum(axis=1).argmax())
        agree[row], several[row] = matches[best], abs(counts[ends[best]] - counts[at]) > 1
    # Years and rates have no sum, so one column may do.
    summed = agree.sum(axis=0) >= _AGREEING_SHARE * np.count_nonzero(np.abs(values) > 0, axis=0)
    summed &= 2 * agree.sum(axis=0) > len(values)
    return _is_beyond_chance(_bits(values)[agree & summed & several[:, None]].sum(), values.shape[1])


def _is_grand_total(values: Array, sums: Array) -> bool:
    agree = _agree(values, sums, _LOOSE)
    return bool(agree.any() and (agree[~np.isnan(values)].all() or _bits(values)[agree].sum() >= _EDGE_BITS))


def _is_beyond_chance(bits: float, columns: int) -> bool:
    return bits >= _BITS + math.log2(columns)


def _bits(values: Array) -> Array:
    """About how unlikely each is to equal a given sum by chance. Small whole numbers often do."""
    return np.where(values % 1 == 0, np.minimum(np.log2(np.maximum(np.abs(values), 1)), _MOST_BITS), _MOST_BITS)


def _summarises_the_rest(row: _Row, sums: Array, count: int) -> bool:
    """Whether one of the ``count`` rows that have these sums is the sum, or the mean, of the others."""
    rest, filled = sums - np.nan_to_num(row.values), int(np.count_nonzero(~np.isnan(row.values)))
    if row.label in _MEANS:
        return count > 3 and int(_agree(row.values, rest / (count - 1), _LOOSE).sum()) == filled
    if row.label in _WHOLES:
        return count > 2 and _is_grand_total(row.values, rest)
    return count > 4 and 2 * int(_agree(row.values, rest, _EXACT).sum()) > max(2, filled)


def _agree(values: Array, sums: Array, tolerance: float) -> Array:
    return (np.abs(values - sums) <= tolerance * np.abs(sums)) & (sums != 0)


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


def _general_label(text: str) -> str:
    """The label with a star for the name of its group: "North total" is "* total"."""
    label = _word(text)
    words, joined = label.split(), "".join(label.split())
    if not _says_total(label) or _label().fullmatch(label) or _label().fullmatch(joined):
        return label
    if joined.endswith(_TOTAL_ENDINGS):
        return f"*{joined[-2:]}"
    return f"{words[0]} *" if _label().fullmatch(words[0]) else f"* {words[-1]}"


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
