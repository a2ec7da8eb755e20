"""Finding the table among the rows of a file or sheet: its titles, its header, its units and its footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeAlias

from gradfit.data.types.kinds import is_value
from gradfit.data.types.numerals import Markers, parse_number
from gradfit.data.types.spellings import loose
from gradfit.data.types.styles import style_of
from gradfit.errors import InputError
from gradfit.output.wording import option, shown

Row: TypeAlias = Sequence[str]
MOST_TITLES = 60
_MOST_UNIT_ROWS = 3
_SAMPLE_ROWS, _SAMPLE_CELLS = 50, 3000
_SAMPLE_COLUMNS = 2000  # they tell a header from data as well as all would
_REMARK = re.compile(r"\s*(?:[*†‡(（※]|#\s|[^\d:：]{1,24}[:：]|(?:source|note)s?\b)", re.IGNORECASE)
_PROSE = re.compile(r"\S\s+\S|[\u4e00-\u9fff]{5}")
_NO_UNIT = re.compile(r"#.+|[-–—.*?]*|n\.?[ad]\.?|none|nil|missing|unknown", re.IGNORECASE)  # an error, or a gap


@dataclass(frozen=True)
class Hints:
    """What is known of a table before it is opened. Hints decide what the file leaves open, and never overrule it."""

    names: frozenset[str] = frozenset()  # columns that it should have, as ``loose`` spells them
    markers: Markers = field(default_factory=Markers)
    decimal: str | None = None
    header: bool | None = None


def filled_width(row: Row) -> int:
    """How many cells there are up to the last that holds something."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def later_rows(rows: Sequence[Row]) -> Sequence[Row]:
    """The second half of the rows, short of any footnotes. Titles are seldom so many, so these are data."""
    end = len(rows)
    while end and (_REMARK.match(rows[end - 1][0]) or _is_lone_sentence(rows[end - 1])):
        end -= 1
    end = end if end > 1 and filled_width(rows[end - 1]) > 1 else len(rows)
    return rows[end // 2 : end]


def _is_lone_sentence(row: Row) -> bool:
    return filled_width(row) == 1 and _PROSE.search(row[0]) is not None and not is_value(row[0].strip())


class FirstRows:
    """The first rows that aren't blank. The later of them show what data looks like.

    valued, numeric: the positions of the columns that hold values of any kind, and of those that hold numbers.
    """

    def __init__(self, rows: list[Row], hints: Hints, origin: str) -> None:
        self.rows, self._hints, self._origin = rows, hints, origin
        later = later_rows(rows)
        self._fields = Counter(map(len, later)).most_common(1)[0][0]
        body = [row for row in later if len(row) == self._fields]
        self._body = body[:: 1 + len(body) // min(_SAMPLE_ROWS, 5 + _SAMPLE_CELLS // self._fields)]
        self._width = self.reach(self._fields)
        sampled = range(min(self._width, _SAMPLE_COLUMNS))
        self.valued = [column for column in sampled if sum(self._score(row[column]) for row in self._body) > 0]
        self.numeric = [at for at in self.valued if any(style_of(row[at].strip()) for row in self._body)]

    def reach(self, limit: int) -> int:
        """How far the data reaches to the right, within the limit."""
        rows, end = [row for row in self.rows if len(row) == self._fields], min(limit, self._fields)
        if end and any(row[end - 1].strip() for row in rows):
            return end
        return max((filled_width(row[:limit]) for row in rows), default=0)

    def _score(self, cell: str) -> int:
        return 0 if cell in self._hints.markers else 1 if is_value(cell.strip()) else -1

    def _tally(self, row: Row) -> tuple[int, int]:
        """How many values, and how many words, it has in the columns that hold values."""
        scores = [self._score(row[column]) for column in self.valued if column < len(row)]
        return scores.count(1), scores.count(-1)

    def _named(self, row: Row) -> int:
        cells = loose("\0".join(row).removeprefix("# ")).split("\0")
        names = filter(self._hints.names.__contains__, cells)
        return sum(parse_number(name.replace(",", "."), ".") is None for name in names)  # a number may be a position

    def _is_title(self, row: Row) -> bool:
        if row[0].startswith("#") and len(row) != self._fields:
            return True
        return self._width > 1 and filled_width(row) == 1 and self._score(row[0]) < 0

    def find_start(self, after_gap: list[bool], header: bool | None) -> int:
        """The table's first row: its header, if it has one."""
        rows = self.rows[:MOST_TITLES]
        untitled = next((index for index, row in enumerate(rows) if not self._is_title(row)), 0)
        if header is False:
            return untitled
        data = next((index for index, row in enumerate(rows) if self._is_data(row)), len(rows))
        named = [index for index, row in enumerate(rows) if self._named(row) and not self._is_data(row)]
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
                after_gap[index] and bool(self.valued),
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
        if not self.valued:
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
        numbers = [row[at].strip() for at in self.valued if at < len(row) and self._score(row[at]) > 0]
        if _count_up(numbers) or words > values:
            return True
        raise InputError(
            f"Can't tell whether the first row of {self._origin} names the columns: {shown(' | '.join(row))} has both "
            f"words and numbers above numbers. Pass {option('header', True)} or {option('header', False)}."
        )

    def count_unit_rows(self, start: int) -> int:
        """How many rows below the header give units or descriptions, as loggers and surveys write them."""
        count = 0
        for index, row in enumerate(self.rows[start + 1 : start + 1 + _MOST_UNIT_ROWS], start + 1):
            below = self.rows[index + 1 :]
            if not self._gives_units(row, [other for other in below if other != row]):
                break
            count += 1
        return count

    def _gives_units(self, row: Row, below: Sequence[Row]) -> bool:
        values, _ = self._tally(row)
        if values or len(row) > self._fields + 1 or not below:
            return False
        cells = {at: cell for at, cell in enumerate(row) if not _NO_UNIT.fullmatch(cell.strip())}
        words = [cell for at, cell in cells.items() if at in self.valued and self._score(cell) < 0]
        # A word that comes again in its column is a level or a marker, and one word beside a label may be a slip.
        if any(other[at] == cell for other in below for at, cell in cells.items() if at < len(other)):
            return False
        return len(words) > 1 or (len(words) == 1 and (len(cells) == 1 < self._width or words[0].strip()[0] in "([（"))

    def find_footnotes(self, rows: Sequence[Row], lines: Sequence[int]) -> list[int]:
        """Which of a table's last rows are remarks below it."""
        closing: list[int] = []
        for index in range(len(rows) - 1, -1, -1):
            if filled_width(rows[index]):
                if self._has_data(rows[index]) or len(closing) == MOST_TITLES:
                    break
                closing.insert(0, index)
        for at, index in enumerate(closing):
            after_gap = index > 0 and (not filled_width(rows[index - 1]) or lines[index] > lines[index - 1] + 1)
            if self.is_footnote(rows[index], after_gap):
                return closing[at:]
        return []

    def is_footnote(self, row: Row, after_gap: bool = True) -> bool:
        """Whether a row below all the data is a remark. A name with nothing beside it may be a row with gaps."""
        if self._has_data(row) or is_value(row[0].strip()):
            return False
        apart = after_gap or len(row) < self._width or 0 in self.valued
        rule = len(row) < self._width and not any(map(str.isalnum, "".join(row)))  # a line of dashes, or the like
        return rule or _REMARK.match(row[0]) is not None or (apart and _is_lone_sentence(row))

    def _has_data(self, row: Row) -> bool:
        whole = filled_width(row) <= self._fields and len(row) >= self._width
        return whole and (self._tally(row)[0] > 0 if self.valued else filled_width(row) > 1)

    def _numbers_the_columns(self, row: Row) -> bool:
        """Whether it is 0, 1, 2, ... as pandas heads unnamed columns, over numbers that are never written so."""
        cells = [cell.strip() for cell in row]
        cells = cells if cells[0] else cells[1:]
        if len(cells) < 2 or cells != [str(position) for position in range(len(cells))]:
            return False
        fractional = [at for at in self.valued if all("." in other[at] for other in self.rows[1:] if len(other) > at)]
        return len(self.rows) > 5 and any(row[at].strip() != "0" for at in fractional if at < len(row))


def _count_up(cells: list[str]) -> bool:
    """Whether they are like the years or hours that head a wide table."""
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = [int(after) - int(before) for before, after in pairwise(cells)]
    return set(steps) == {1} or (len(steps) > 3 and min(steps) > 0 and all(1000 < int(cell) < 2200 for cell in cells))
