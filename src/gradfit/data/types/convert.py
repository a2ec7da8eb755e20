"""Turning a column's cells into numbers or levels, and refusing a cell that doesn't fit by its row and text."""

import math
import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gradfit.data.types import dates
from gradfit.data.types.cells import Batch, Cells, Kind
from gradfit.data.types.numerals import Markers, is_dressed_number, parse_number, parse_plain_numbers, parse_truth
from gradfit.data.types.spellings import tidy
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import option, shown

_WHOLE = re.compile(r"(-?\d+)[.,](?:00?|0{4,})")  # three zeros may be thousands
_NOUNS = {"number": "a number", "boolean": "true or false", "date": "a date", "time": "a time of day"}
_PATTERNS = {"dmy": "%d{0}%m{0}{1}", "mdy": "%m{0}%d{0}{1}", "ymd": "{1}{0}%m{0}%d"}


@dataclass
class Converter:
    """Reads the cells of one input.

    whole_column: gives all of a column's cells, for the dates whose order only a later row can show.
    usual_orders: the order of day and month that a column had in training, which settles a doubt.
    predicting:   whether the columns' roles and the markers are past changing, so that no message advises it.
    orders:       those found in this input.
    """

    markers: Markers
    date_format: str | None
    whole_column: Callable[[str], Iterable[Cells]]
    usual_orders: dict[str, str | None] = field(default_factory=dict)
    predicting: bool = False
    orders: dict[str, str | None] = field(default_factory=dict, init=False)

    def numbers(self, batch: Batch, name: str, kind: Kind) -> tuple[Array, int]:
        """The column as float64 with NaN where it is missing, and how many are."""
        cells = batch.columns[name]
        values, held = None, cells.declared or "number"
        if cells.numbers is not None and (held == kind or (held, kind) == ("boolean", "number")):
            values = cells.numbers
        elif cells.numbers is None and cells.codes is None and kind == "number":
            values = parse_plain_numbers(cells.texts, cells.decimal)
        if values is None:
            values = self._parsed(batch, name, kind)
        elif kind == "number":
            values = self.markers.blanked(values)
        values = values.astype(np.float64, copy=False)
        if np.isfinite(values).all():
            return values, 0
        refuse(batch, name, np.isinf(values), f"is infinite. Correct it{self._or_missing()}")
        return values, int(np.count_nonzero(np.isnan(values)))

    def levels(self, cells: Cells, known: Container[str] = ()) -> tuple[list[str], Array]:
        """The level that each distinct cell spells, "" if it is missing, and each row's position among them.

        Cells that are ``known`` levels need no tidying.
        """
        texts, codes = cells.distinct()
        return [text if text in known else "" if text in self.markers else level_of(text) for text in texts], codes

    def _parsed(self, batch: Batch, name: str, kind: Kind) -> Array:
        cells = batch.columns[name]
        texts, codes = cells.distinct()
        if kind == "date" and not self.date_format and set(self.markers.spellings).intersection(texts) <= {""}:
            days = dates.parse_plain_dates(texts)
            if days is not None:
                return days[codes]
        texts = [text.strip() for text in texts]
        parse = self._parser(batch, name, kind, texts)
        values = [math.nan if text in self.markers else parse(text) for text in texts]
        if None in values:
            odd = np.array([value is None for value in values])[codes]
            if odd.any():
                row = int(odd.argmax())
                raise InputError(f"{batch.place(row, name)}: {self._fault(cells.text(row), kind, cells.decimal)}")
        return np.array(values, np.float64)[codes]

    def _parser(self, batch: Batch, name: str, kind: Kind, texts: Sequence[str]) -> Callable[[str], float | None]:
        if kind == "number":
            return partial(parse_number, decimal=batch.columns[name].decimal)
        if kind == "boolean":
            return parse_truth
        if kind == "time":
            return dates.parse_time

        def parse(text: str) -> float | None:
            if self.date_format and (days := dates.parse_formatted(text, self.date_format)) is not None:
                return days
            if name not in self.orders and dates.is_unordered(text):
                self.orders[name] = self._find_order(batch, name, texts, text)
            return dates.parse_date(text, self.orders.get(name))

        return parse

    def _find_order(self, batch: Batch, name: str, texts: Sequence[str], example: str) -> str:
        if self.date_format and (order := dates.order_of(self.date_format)):
            return order
        orders = dates.possible_orders(texts)
        if len(orders) > 1:
            for cells in self.whole_column(name):
                orders = dates.possible_orders(map(str.strip, cells.distinct()[0]), orders)
                if len(orders) == 1:
                    break
        if len(orders) == 1 or not any(dates.parse_date(example, order) is not None for order in orders):
            return orders[0]
        if (usual := self.usual_orders.get(name)) in orders:
            return str(usual)
        row = int(np.argmax(batch.columns[name].distinct()[1] == texts.index(example)))
        mark = next(character for character in example if not character.isdecimal())
        year = "%Y" if re.match(r"\d+\D+\d+\D+\d{4}", example) else "%y"
        choices = " or ".join(option("date_format", _PATTERNS[order].format(mark, year)) for order in orders)
        raise InputError(
            f"{batch.place(row, name)}: the date {shown(example)} is ambiguous, and no other row shows which part is "
            f"the day. Pass {choices}."
        )

    def _fault(self, text: str, kind: Kind, decimal: str) -> str:
        """What is wrong with a cell that can't be read, and what to do about it."""
        marks = [mark for mark in ".," if kind == "number" and parse_number(text, mark) is not None]
        if marks and (decimal == "" or re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text)):
            return (
                f"{shown(text)} is ambiguous. If {marks[0]!r} is the decimal mark, pass {option('decimal', marks[0])}. "
                "If it groups thousands, save the numbers without it."
            )
        if marks:
            remedy = f"The file was read with {decimal!r} as its decimal mark: correct it, or pass {option('decimal')}."
        elif hidden := [char for char in text if not char.isprintable() and not char.isspace()]:
            remedy = f"It holds an invisible character, U+{ord(hidden[0]):04X}, as damaged files do. Type it in again."
        elif kind == "number" and is_dressed_number(text):
            remedy = "Save numbers plainly, with a leading minus and no thousands separator, currency or percent sign."
        elif kind == "date" and re.fullmatch(r"\d{5}([.,]\d+)?", text):
            remedy = "It may be a spreadsheet's count of days: format the cells as dates, and save again."
        elif kind == "date":
            remedy = f"Correct it, give its pattern with {option('date_format')}{self._or_missing()}."
        else:
            remedy = f"Correct it{self._or_missing()}."
        if not self.predicting:
            remedy += (
                f" If the column holds categories, fit with {option('categorical')}; "
                f"to leave it out, with {option('exclude')}."
            )
        return f"{shown(text)} is not {_NOUNS[kind]}. {remedy}"

    def _or_missing(self) -> str:
        return f", or {'empty the cell' if self.predicting else 'pass it to ' + option('na')} if it means missing"


def level_of(text: str) -> str:
    """A code is the same level whether it was saved as 3 or as 3.0."""
    text = tidy(text)
    whole = text.endswith("0") and _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def refuse(batch: Batch, name: str, faulty: Array, reason: str) -> None:
    """Raise for the first of the faulty rows, if there is one."""
    if faulty.any():
        row = int(faulty.argmax())
        raise InputError(f"{batch.place(row, name)}: {shown(batch.columns[name].text(row))} {reason}.")
