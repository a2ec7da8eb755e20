"""What readers hand over: batches of columns whose cells are not yet converted."""

from __future__ import annotations

import datetime
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, TypeAlias

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.output.wording import shown

Kind: TypeAlias = Literal["number", "boolean", "date", "time", "text"]
EPOCH = datetime.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Cells:
    """One column of a batch, as numbers or as text.

    numbers:  NaN where missing. Dates are days since 1970, and times of day are hours.
    texts:    one for each row or, with ``codes``, the distinct ones. An empty cell is "".
    declared: the type that a frame or Parquet file gives the column. "text" marks a categorical.
    decimal:  the decimal mark in ``texts``, or "" where the file doesn't show it.
    order:    the levels of an ordered categorical, from the lowest.
    as_written: for numbers that were parsed from text, gives that text: 007 may turn out to be a code.
    """

    numbers: Array | None = None
    texts: Sequence[str] = ()
    codes: Array | None = None
    declared: Kind | None = None
    decimal: str = "."
    order: Sequence[str] = ()
    as_written: Callable[[], Cells] | None = None

    def distinct(self) -> tuple[Sequence[str], Array]:
        """The cells as a list of texts, and each row's position in that list."""
        if self.as_written:
            return self.as_written().distinct()
        if self.numbers is not None:
            values, codes = _unique(self.numbers)
            return [_spelled(value, self.declared) for value in values], codes
        if self.codes is not None:
            return self.texts, self.codes
        positions = {text: position for position, text in enumerate(dict.fromkeys(self.texts))}
        return list(positions), np.fromiter(map(positions.__getitem__, self.texts), np.int32, len(self.texts))

    def text(self, row: int) -> str:
        if self.as_written:
            return self.as_written().text(row)
        if self.numbers is not None:
            return _spelled(self.numbers[row], self.declared)
        return self.texts[row if self.codes is None else self.codes[row]].strip()


def _unique(numbers: Array) -> tuple[Array, Array]:
    """As ``np.unique`` with its inverse. Integers in a short range are counted, which is quicker than sorting."""
    if numbers.dtype.kind == "i" and len(numbers):
        low = int(numbers.min())
        if int(numbers.max()) - low <= len(numbers):
            offsets = np.subtract(numbers, low, dtype=np.intp)
            present = np.bincount(offsets) > 0
            return np.flatnonzero(present) + low, (np.cumsum(present) - 1)[offsets]
    return np.unique(numbers, return_inverse=True)


def _spelled(value: Any, kind: Kind | None) -> str:
    if value != value:
        return ""
    if kind == "date":
        return (EPOCH + datetime.timedelta(days=float(value))).isoformat(" ").removesuffix(" 00:00:00")
    if kind == "time":
        return str(datetime.timedelta(hours=float(value)))
    return str(bool(value)) if kind == "boolean" else str(value).removesuffix(".0")


class Omission(Enum):
    """Why a row was left out, as a note says it after "1 row" or "2 rows"."""

    TOTAL = "of totals"
    FOOTNOTE = "of footnotes"
    HEADER = "repeating a heading"
    RAGGED = "with too few or too many cells"
    UNREADABLE = "with a cell that can't be read"
    IMPOSSIBLE = "with an impossible weight, exposure or count"

    @property
    def is_bad_row(self) -> bool:
        return self in (Omission.RAGGED, Omission.UNREADABLE, Omission.IMPOSSIBLE)


@dataclass
class Batch:
    """Consecutive rows of one table.

    first:   how many of the table's rows come before it.
    lines:   each row's line in the file, where that is known.
    blank:   marks the rows that are no observations: those of bare separators, and those that were left out.
    notes:   what the reader has to say of the table.
    left_out: for each reason to leave rows out, how many there were and where the first one is.
    written: for each kept column, an Arrow array of its cells as they stand.
    matrix:  gives several number columns as one array, or None unless that is quicker than joining them.
    """

    origin: str
    first: int
    rows: int
    columns: dict[str, Cells]
    lines: Sequence[int] | None = None
    blank: Array | None = None
    written: dict[str, Any] = field(default_factory=dict)
    matrix: Callable[[Sequence[str]], Array | None] | None = None
    left_out: dict[Omission, tuple[int, str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    from_workbook: bool = False

    @property
    def end(self) -> int:
        """How many rows there are up to the last that isn't blank."""
        return self.rows if self.blank is None else len(np.trim_zeros(~self.blank, "b"))

    def place(self, row: int, column: str) -> str:
        line = None if self.lines is None else self.lines[row]
        return f"{place(self.origin, self.first + row, line)}, column {shown(column)}"

    def leave_out(self, rows: Array, reason: Omission, column: str) -> None:
        """Mark these rows as blank, for what they hold in this column."""
        rows = rows if self.blank is None else rows & ~self.blank
        if rows.any():
            self.count_left_out(reason, int(np.count_nonzero(rows)), self.place(int(rows.argmax()), column))
            self.blank = rows if self.blank is None else rows | self.blank

    def count_left_out(self, reason: Omission, count: int, where: str) -> None:
        earlier, first = self.left_out.get(reason, (0, where))
        self.left_out[reason] = earlier + count, first


@dataclass(frozen=True)
class Request:
    """What to read from a table.

    columns: the name that the batch gives each column, and the column's position in the table.
    as_text: those that must keep their spelling, even if they look like numbers.
    kept:    like ``columns``, for those to pass through as they were written.
    markers: what may stand for a missing number.
    values:  where memory is short, about how many cells a batch should hold.
    """

    columns: dict[str, int]
    as_text: frozenset[str] = frozenset()
    kept: dict[str, int] = field(default_factory=dict)
    markers: tuple[str, ...] = ()
    values: int | None = None


class Table(ABC):
    """One file, sheet or frame, which can be read more than once."""

    origin: str  # how messages refer to it
    names: tuple[str, ...]
    header: bool = True
    decimal: str = "."
    row_labels: bool = False  # whether its first column is the unnamed index that pandas and R write
    notes: tuple[str, ...] = ()

    @abstractmethod
    def batches(self, request: Request) -> Iterator[Batch]:
        """All its rows, in order. There is at least one batch."""

    def close(self) -> None:  # noqa: B027, as most tables hold nothing open
        """Remove any temporary copy."""


def place(origin: str, row: int, line: int | None) -> str:
    """Rows are counted from 1 below the header, as users count them."""
    return f"{origin}, row {row + 1}" + ("" if line is None else f" (line {line})")
