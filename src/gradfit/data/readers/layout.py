"""Finding the table among a sheet's or a file's first rows: its titles, its header and its width."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from gradfit.data.options import ReadOptions
from gradfit.data.readers.names import column_names
from gradfit.data.types import dates
from gradfit.data.types.cells import Batch, Cells, Request, Table, place
from gradfit.data.types.numerals import TRUTH, Markers, parse_number
from gradfit.data.types.spellings import loose
from gradfit.errors import InputError
from gradfit.output.wording import counted, option, shown

Row = Sequence[str]
_MOST_TITLES = 60
_SAMPLE_CELLS = 3000
_MOST_JUDGED = 2000  # columns. They tell a header from data as well as all would.


@dataclass(frozen=True)
class Hints:
    """What is known of a table before it is opened. Hints settle doubts, and never overrule the file."""

    names: frozenset[str] = frozenset()  # columns that it should have, as ``loose`` spells them
    markers: Markers = field(default_factory=Markers)
    decimal: str | None = None
    header: bool | None = None


class LaidOutTable(Table):
    """A table that comes as rows of text, and must be found among them."""

    typed_in = True

    def lay_out(self, rows: Sequence[Row], options: ReadOptions, hints: Hints) -> int:
        """Set the header and names from the first rows. Returns how many of those come before the data."""
        filled = [index for index, row in enumerate(rows[: 20 * _MOST_TITLES]) if any(map(str.strip, row))]
        if not filled:
            below = f" below the lines that {option('skip')} passes over" if options.skip else ""
            raise InputError(f"{self.origin} is empty{below}.")
        top = _Top([rows[index] for index in filled], hints, self.origin)
        after_gap = [index > 0 and index - 1 not in filled[:_MOST_TITLES] for index in filled[:_MOST_TITLES]]
        start = 0 if options.skip is not None else top.find_start(after_gap, options.header)
        self.header = top.is_header(start) if options.header is None else options.header
        first = top.rows[start]
        width = max(filled_width(first) if self.header else 0, top.reach(len(first)))
        self.names = column_names(
            [first[0].removeprefix("# "), *first[1:width]] if self.header else [""] * width, self.origin
        )
        self.row_labels = self.header and not first[0].strip()
        if start:
            self.notes += (f"Passed over {counted(start, 'line')} above the table in {self.origin}.",)
        if not self.header:
            self.notes += (f"{self.origin} has no header, so its columns are named column1 to column{width}.",)
        return filled[start] + self.header

    def batch_of(self, rows: Sequence[Row], lines: Sequence[int], first: int, request: Request) -> Batch:
        """These rows as a batch. Each must have a cell for every column, and nothing beyond."""
        width = len(self.names)
        blank = np.array([not (row[0].strip() or "".join(row).strip()) for row in rows], bool)
        if set(map(len, rows)) - {width}:
            rows = [[""] * width if empty else row for row, empty in zip(rows, blank, strict=True)]
            for index, row in enumerate(rows):
                if len(row) < width or filled_width(row) > width:
                    raise InputError(
                        f"{place(self.origin, first + index, lines[index])} has {counted(len(row), 'cell')} where the "
                        f"table has {width}: {shown(' | '.join(row))}. Correct it, or put quotes round a cell that "
                        f"holds the separator. If the table was misjudged, pass {option('sep')} or {option('skip')}."
                    )
        columns = list(zip(*rows, strict=False)) or [()] * width
        cells = {name: Cells(texts=columns[at], decimal=self.decimal) for name, at in request.columns.items()}
        batch = Batch(self.origin, first, len(rows), cells, lines, blank if blank.any() else None)
        if request.kept:
            from gradfit.data.arrow_arrays import text_array

            batch.written = {name: text_array(*columns[at]) for name, at in request.kept.items()}
        return batch


def is_value(cell: str) -> bool:
    """Whether a cell is a number, date, time or truth value, as headings seldom are."""
    return (
        parse_number(cell.replace(",", "."), ".") is not None
        or cell.lower() in TRUTH
        or dates.looks_like_date(cell)
        or dates.parse_time(cell) is not None
    )


def filled_width(row: Row) -> int:
    """How many cells there are up to the last that holds something."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


class _Top:
    """The first rows that aren't blank. The later of them show what data looks like."""

    def __init__(self, rows: list[Row], hints: Hints, origin: str) -> None:
        self.rows, self._hints, self._origin = rows, hints, origin
        later = rows[len(rows) // 2 :]
        self._fields = Counter(map(len, later)).most_common(1)[0][0]
        self._body = [row for row in later if len(row) == self._fields][: 5 + _SAMPLE_CELLS // self._fields]
        self._width = self.reach(self._fields)
        judged = range(min(self._width, _MOST_JUDGED))
        self._valued = [column for column in judged if sum(self._score(row[column]) for row in self._body) > 0]

    def reach(self, limit: int) -> int:
        """How far the data reaches to the right, within the limit."""
        return max((filled_width(row[:limit]) for row in self.rows if len(row) == self._fields), default=0)

    def _score(self, cell: str) -> int:
        return 0 if cell in self._hints.markers else 1 if is_value(cell.strip()) else -1

    def _tally(self, row: Row) -> tuple[int, int]:
        """How many values, and how many words, it has in the columns that hold values."""
        scores = [self._score(row[column]) for column in self._valued if column < len(row)]
        return scores.count(1), scores.count(-1)

    def _named(self, row: Row) -> int:
        return sum(loose(cell.removeprefix("# ")) in self._hints.names and not is_value(cell.strip()) for cell in row)

    def _is_title(self, row: Row) -> bool:
        if row[0].startswith("#") and len(row) != self._fields:
            return True
        return self._width > 1 and filled_width(row) == 1 and self._score(row[0]) < 0

    def find_start(self, after_gap: list[bool], header: bool | None) -> int:
        """The table's first row: its header, if it has one."""
        rows = self.rows[:_MOST_TITLES]
        untitled = next((index for index, row in enumerate(rows) if not self._is_title(row)), 0)
        if header is False:
            return untitled
        data = next((index for index, row in enumerate(rows) if self._is_data(row)), len(rows))
        named = [index for index, row in enumerate(rows) if not self._is_data(row) and self._named(row)]
        spanning = [index for index in named or range(data) if len(rows[index]) >= self._width]
        candidates = [index for index in spanning if named or not self._is_title(rows[index])]
        if not candidates:
            return untitled

        def merit(index: int) -> tuple[int, ...]:
            # An index column's heading is empty, so the first cell doesn't count.
            filled = sum(bool(cell.strip()) for cell in rows[index][1 : self._fields])
            return (
                self._named(rows[index]),
                filled,
                not rows[index][0].startswith("#"),
                after_gap[index] and bool(self._valued),
                -index,
            )

        start = max(candidates, key=merit)
        # A label and its value may stand above a table. A row of data may not.
        for row in rows[:start]:
            if self._tally(row)[0] > 1 or (not named and self._tally(row)[0] and len(row) == self._fields):
                raise InputError(
                    f"Can't tell where the table starts in {self._origin}: {shown(' | '.join(row))} stands above what "
                    f"looks like the header. Give the number of lines above the table with {option('skip')}."
                )
        return start

    def _is_data(self, row: Row) -> bool:
        values, words = self._tally(row)
        return values > 0 and not words and len(row) >= self._width

    def is_header(self, start: int) -> bool:
        row = self.rows[start]
        values, words = self._tally(row)
        if self._named(row) or (words and not values) or self._numbers_the_columns(row):
            return True
        if not self._valued:
            if self._hints.header is not None:
                return self._hints.header
            below = self.rows[start + 1 :]
            return not any(
                cell.strip() and cell == other[at] for other in below for at, cell in enumerate(row[: len(other)])
            )
        # A name such as 1960, which the caller used and which is no position, shows a header of numbers.
        cells = {cell.strip() for cell in row} & self._hints.names
        if any(cell.isdecimal() and len(cell) < 10 and int(cell) > len(row) for cell in cells):
            return True
        if not words:
            return False
        numbers = [row[at].strip() for at in self._valued if at < len(row) and self._score(row[at]) > 0]
        if _count_up(numbers) or words > values:
            return True
        raise InputError(
            f"Can't tell whether the first row of {self._origin} names the columns: {shown(' | '.join(row))} has both "
            f"words and numbers above numbers. Pass {option('header', True)} or {option('header', False)}."
        )

    def _numbers_the_columns(self, row: Row) -> bool:
        """Whether it is 0, 1, 2, ... as pandas heads unnamed columns, over numbers that are never written so."""
        cells = [cell.strip() for cell in row]
        cells = cells if cells[0] else cells[1:]
        if len(cells) < 2 or cells != [str(position) for position in range(len(cells))]:
            return False
        fractional = [at for at in self._valued if all("." in other[at] for other in self.rows[1:] if len(other) > at)]
        return len(self.rows) > 5 and any(row[at].strip() != "0" for at in fractional if at < len(row))


def _count_up(cells: list[str]) -> bool:
    """Whether they are like the years or hours that head a wide table."""
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = [int(after) - int(before) for before, after in pairwise(cells)]
    return set(steps) == {1} or (len(steps) > 3 and min(steps) > 0 and all(1000 < int(cell) < 2200 for cell in cells))
