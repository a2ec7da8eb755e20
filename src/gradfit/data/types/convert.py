"""Turning a column's cells into numbers or levels, and refusing a cell that doesn't fit by its row and text."""

import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gradfit.data.types import dates
from gradfit.data.types.cells import Batch, Cells, Kind, Omission
from gradfit.data.types.numerals import Markers, parse_number, parse_plain_numbers, parse_truth
from gradfit.data.types.spellings import tidy
from gradfit.data.types.styles import Style, find_style, is_formatted_number, read_styled, style_of
from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import option, shown

_WHOLE = re.compile(r"(-?\d+)[.,](?:00?|0{4,})")  # three zeros may be thousands
_PLAIN = Style()
_NOUNS = {"number": "a number", "boolean": "true or false", "date": "a date", "time": "a time of day"}
_PATTERNS = {"dmy": "%d{0}%m{0}{1}", "mdy": "%m{0}%d{0}{1}", "ymd": "{1}{0}%m{0}%d"}


@dataclass
class Converter:
    """Reads the cells of one input.

    whole_column: gives all of a column's cells, for what only other rows can show, such as the order of day and month.
    usual_orders: the order of day and month that a column had in training, for dates that allow either.
    predicting:   whether the columns' roles and the markers are past changing, so that no message advises it.
    usual_styles: what the model stores of each column: a ``Style``, or the first year that two digits stand for.
                  None while training.

    The rest is what this input has shown of each column: the order of its dates, the style of its numbers, the year
    that each pair of digits stands for, and its least and greatest value.
    """

    markers: Markers
    date_format: str | None
    whole_column: Callable[[str], Iterable[Cells]]
    usual_orders: dict[str, str | None] = field(default_factory=dict)
    predicting: bool = False
    usual_styles: dict[str, str] | None = None
    orders: dict[str, str | None] = field(default_factory=dict, init=False)
    styles: dict[str, Style] = field(default_factory=dict, init=False)
    short_years: dict[str, dict[int, int]] = field(default_factory=dict, init=False)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict, init=False)
    _final_styles: set[str] = field(default_factory=set, init=False)

    @property
    def training(self) -> bool:
        return self.usual_styles is None and not self.predicting

    def numbers(self, batch: Batch, name: str, kind: Kind, drop: bool = False) -> tuple[Array, int]:
        """The column as float64 with NaN where it is missing, and how many are.

        drop: whether a row whose cell can't be read is left out of the batch, and not refused.
        """
        cells = batch.columns[name]
        values, held = None, cells.declared or "number"
        if self.training and any(self.styles.get(name, ())):
            pass  # a plain number may break the column's style, so each cell is looked at
        elif cells.numbers is not None and (held == kind or (held, kind) == ("boolean", "number")):
            values = cells.numbers
        elif cells.numbers is None and cells.codes is None and kind == "number":
            values = parse_plain_numbers(cells.texts, cells.decimal)
        if values is None:
            values = self._parsed(batch, name, kind, drop)
        if kind == "number":
            values = self.markers.blanked(values)
            if batch.from_workbook and self._usual_style(name).suffix == "%" and "%" not in "".join(cells.texts):
                reason = "may be a fraction that the sheet shows as a percentage, but the model takes 5% as 5"
                refuse(batch, name, np.abs(values) > 0, f"{reason}. Save the sheet as CSV")
        values = values.astype(np.float64, copy=False)
        # The extremes show any gap or infinity as quickly as a test for those would.
        packed = np.ascontiguousarray(values)
        low, high, missing = packed.min(initial=math.inf), packed.max(initial=-math.inf), 0
        if not (math.isfinite(low) and math.isfinite(high)):
            if (infinite := np.isinf(packed)).any():
                if not drop:
                    refuse(batch, name, infinite, f"is infinite. Correct it{self._or_missing()}")
                batch.leave_out(infinite, Omission.UNREADABLE, name)
                values = packed = np.where(infinite, math.nan, packed)
            low, high = np.fmin.reduce(packed, initial=math.inf), np.fmax.reduce(packed, initial=-math.inf)
            missing = int(np.count_nonzero(np.isnan(packed)))
        if low <= high:
            least, greatest = self.ranges.get(name, (low, high))
            self.ranges[name] = min(low, least), max(high, greatest)
        return values, missing

    def levels(self, cells: Cells, known: Container[str] = (), literal: bool = False) -> tuple[list[str], Array]:
        """The level that each distinct cell spells, "" if it is missing, and each row's position among them.

        known:   levels that stay as they are, even NA.
        literal: whether the usual words for a missing value are levels too.
        """
        texts, codes = cells.distinct()
        markers = self.markers.explicit() if literal else self.markers

        def level(text: str) -> str:
            return "" if text in markers and text.strip() not in known else level_of(text)

        return [text if text in known else level(text) for text in texts], codes

    def _parsed(self, batch: Batch, name: str, kind: Kind, drop: bool) -> Array:
        cells = batch.columns[name]
        texts, codes = cells.distinct()
        if kind == "date" and not self.date_format and set(self.markers.spellings).intersection(texts) <= {""}:
            days = dates.parse_plain_dates(texts)
            if days is not None:
                return days[codes]
        texts = [text.strip() for text in texts]
        parse = self._parser(batch, name, kind, texts)
        style = self.styles.get(name)
        values = [math.nan if text in self.markers else parse(text) for text in texts]
        if style != self.styles.get(name):  # the cells above the one that showed the style must have it too
            values = [math.nan if text in self.markers else parse(text) for text in texts]
        if None in values:
            odd = np.array([value is None for value in values])[codes]
            if drop and cells.decimal:  # an unknown decimal mark is no fault of these rows
                batch.leave_out(odd, Omission.UNREADABLE, name)
            elif odd.any():
                row = int(odd.argmax())
                raise InputError(f"{batch.place(row, name)}: {self._fault(cells.text(row), kind, cells.decimal, name)}")
        return np.array(values, np.float64)[codes]

    def _parser(self, batch: Batch, name: str, kind: Kind, texts: Sequence[str]) -> Callable[[str], float | None]:
        if kind == "number":
            return self._number_parser(name, texts, batch.columns[name].decimal)
        if kind == "boolean":
            return parse_truth
        if kind == "time":
            return dates.parse_time

        def parse(text: str, full_year: dates.FullYear) -> float | None:
            if self.date_format and (days := dates.parse_formatted(text, self.date_format, full_year)) is not None:
                return days
            if name not in self.orders and dates.is_unordered(text):
                self.orders[name] = self._find_order(batch, name, texts, text)
            return dates.parse_date(text, self.orders.get(name), full_year)

        def full_year(year: int) -> int:
            if not self.training:
                stored = (self.usual_styles or {}).get(name, "")
                return dates.in_window(int(stored) if stored.isdecimal() else dates.POSIX_WINDOW, year)
            if name not in self.short_years:
                self.short_years[name] = self._find_years(name, parse)
            return self.short_years[name][year]

        return lambda text: parse(text, full_year)

    def _number_parser(self, name: str, texts: Sequence[str], decimal: str) -> Callable[[str], float | None]:
        usual = self._usual_style(name)

        def read(text: str) -> float | None:
            style = self.styles.get(name, _PLAIN)
            if self.training:
                return style.read(text, decimal) if any(style) else parse_number(text, decimal)
            # New rows may leave the unit out, or name the currency. Another unit would be another scale.
            value, own = read_styled(text, usual.decimal_mark(decimal)) or (None, _PLAIN)
            known_unit = own.unit == usual.unit or (not usual.has_unit and own.is_money and own.unit == style.unit)
            known_group = own.group in ("", usual.group, style.group)
            known_sign = own.negative in ("", usual.negative, style.negative)
            return value if (known_unit or not own.has_unit) and known_group and known_sign else None

        def parse(text: str) -> float | None:
            value = read(text)
            if value is None and name not in self._final_styles and style_of(text):
                self._find_style(name, texts, usual.decimal_mark(decimal))
                return read(text)
            return value

        return parse

    def _find_style(self, name: str, texts: Sequence[str], decimal: str) -> None:
        """From the first batch if that shows a style, and otherwise from the whole column."""
        if name not in self.ranges and name not in self.styles:
            style = find_style(((text, decimal) for text in texts if text not in self.markers), unanimous=False)
            if any(style):
                self.styles[name] = style
                return
        # Batches that were read already have fixed the unit, but a separator or a sign may still be new.
        known = self.styles.get(name)
        found = find_style(self._all_texts(name), unanimous=known is None)
        if known is not None:
            found = known._replace(group=known.group or found.group, negative=known.negative or found.negative)
        self.styles[name] = found
        self._final_styles.add(name)

    def _usual_style(self, name: str) -> Style:
        return Style.parse((self.usual_styles or {}).get(name, ""))

    def _find_years(self, name: str, parse: Callable[[str, dates.FullYear], float | None]) -> dict[int, int]:
        years: set[int] = set()

        def recorded(year: int) -> int:
            years.add(year)
            return 2000 + year

        for text, _ in self._all_texts(name):
            parse(text, recorded)
        start = dates.find_window(years)
        return {year: dates.in_window(start, year) for year in years}

    def _all_texts(self, name: str) -> Iterator[tuple[str, str]]:
        for cells in self.whole_column(name):
            yield from ((text.strip(), cells.decimal) for text in cells.distinct()[0] if text not in self.markers)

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

    def _fault(self, text: str, kind: Kind, decimal: str, name: str) -> str:
        """What is wrong with a cell that can't be read, and what to do about it."""
        marks = [mark for mark in ".," if kind == "number" and read_styled(text, mark)]
        style = self.styles.get(name, _PLAIN) if self.training else self._usual_style(name)
        if marks and not decimal and not read_styled(text, ""):
            return (
                f"{shown(text)} is ambiguous, as its mark may start a fraction or separate thousands. "
                f"Name the file's decimal mark: {option('decimal', '.')} or {option('decimal', ',')}."
            )
        if marks and not read_styled(text, decimal):
            remedy = f"The file was read with {decimal!r} as its decimal mark: correct it, or pass {option('decimal')}."
        elif hidden := [char for char in text if not char.isprintable() and not char.isspace()]:
            remedy = f"It holds an invisible character, U+{ord(hidden[0]):04X}, as damaged files do. Type it in again."
        elif marks and (any(style) or is_formatted_number(text)):
            others = "The column's other cells are" if self.training else "In training, the column was"
            written = f"written like {shown(style)}" if any(style) else "written as plain numbers"
            remedy = f"{others} {written}. Write them all in one style, with one unit."
        elif kind == "date" and re.fullmatch(r"\d{5}([.,]\d+)?", text):
            remedy = "It may be a spreadsheet's count of days: format the cells as dates, and save again."
        elif kind == "date":
            remedy = f"Correct it, give its pattern with {option('date_format')}{self._or_missing()}."
        else:
            remedy = f"Correct it{self._or_missing()}."
        if not self.predicting:
            remedy += (
                f" To leave such rows out, pass {option('bad_rows', 'drop')}."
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
