"""Deciding what a column holds. One that is meant as numbers stays so, and its odd cells are refused on reading."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gradfit.data.types import dates
from gradfit.data.types.cells import Cells, Kind
from gradfit.data.types.numerals import (
    TRUTH,
    Markers,
    has_leading_zeros,
    parse_number,
    parse_plain_numbers,
    parse_truth,
)
from gradfit.data.types.styles import is_formatted_number, style_of
from gradfit.engine.arrays import Array

_SAMPLE_SIZE = 5000  # distinct cells


def kind_of(cells: Cells, markers: Markers, date_format: str | None) -> Kind | None:
    """None if every cell is missing."""
    if cells.declared not in (None, "text"):
        return cells.declared
    numbers = parse_plain_numbers(cells.texts, cells.decimal) if cells.numbers is None else cells.numbers
    packed_dates = date_format and re.fullmatch(r"(%[a-zA-Z])+", date_format)  # such as 20240131
    if numbers is not None and not packed_dates and cells.codes is None and not may_hold_codes(cells):
        return None if all(np.isnan(markers.blanked(part)).all() for part in (numbers[:100], numbers)) else "number"
    texts, codes = cells.distinct()
    return kind_of_texts(texts, np.bincount(codes, minlength=len(texts)), markers, date_format)


def kind_of_texts(texts: Sequence[str], counts: Array, markers: Markers, date_format: str | None) -> Kind | None:
    """The kind of a column that has each of these distinct texts so many times."""
    used = np.flatnonzero(counts)
    cells: Counter[str] = Counter()
    for index in used[:: 1 + len(used) // _SAMPLE_SIZE]:
        if texts[index] not in markers:
            cells[texts[index].strip()] += int(counts[index])
    if not cells:
        return None
    if any(text.lower() in TRUTH for text in cells) and None not in map(parse_truth, cells):
        return "boolean"
    half = cells.total() / 2
    if (
        date_format
        and sum(n for text, n in cells.items() if dates.parse_formatted(text, date_format) is not None) > half
    ):
        return "date"
    times = [text for text in cells if dates.parse_time(text) is not None]
    # 18.10.05 could be either. Times soon give themselves away, as 18.00.00 does.
    if sum(map(cells.__getitem__, times)) > half and not all(map(_could_be_date, times)):
        return "time"
    if sum(count for text, count in cells.items() if dates.looks_like_date(text)) > half:
        return "date"
    if not _meant_as_numbers(cells):
        return "text"
    return "text" if are_padded_codes([texts[at] for at in used.tolist()], markers) else "number"


def may_hold_codes(cells: Cells) -> bool:
    """A quick test for a number with a leading zero. Readers hand such a column over as text."""
    fractions = len(cells.texts) > 0 and "." in cells.texts[0] and parse_number(cells.texts[0], ".") is not None
    return cells.numbers is None and not fractions and has_leading_zeros(cells.texts)


def are_padded_codes(texts: Sequence[str], markers: Markers) -> bool:
    """Whether they are digits padded with zeros to a width, as postcodes are. An 05 beside a 7 is only a number."""
    if not has_leading_zeros(texts):
        return False
    cells = [text.strip() for text in texts if text not in markers]
    digits = [cell for cell in cells if cell.isdecimal()]
    if any(is_formatted_number(cell) for cell in cells if not cell.isdecimal()):
        return False
    width = min(map(len, digits), default=0)
    return width > 1 and any(len(cell) == width and cell[0] == "0" for cell in digits)


def is_value(cell: str) -> bool:
    """Whether a cell is a number, date, time or truth value, as headings seldom are."""
    return (
        parse_number(cell.replace(",", "."), ".") is not None
        or cell.lower() in TRUTH
        or dates.looks_like_date(cell)
        or dates.parse_time(cell) is not None
        or is_formatted_number(cell)
    )


def is_identifier(levels: int, rows: int) -> bool:
    """Whether text with so many distinct values in so many rows names the rows, rather than grouping them."""
    return levels == rows >= 5 or (levels > 10 and levels > rows / 2)


def _could_be_date(text: str) -> bool:
    return any(dates.parse_date(text, order) is not None for order in dates.ORDERS)


def _meant_as_numbers(cells: Counter[str]) -> bool:
    numbers = {text for text in cells if is_formatted_number(text)}
    units = {text: style.suffix for text in cells if text not in numbers and (style := style_of(text))}
    if units:
        # "36 months" and "60 months" are levels. Many values in one unit are measurements.
        counts = Counter(units.values())
        [(commonest, distinct)] = counts.most_common(1)
        # So are values in two or three units, which must then be refused. A single letter may be a seat's.
        mixed = len(counts) <= 3 and not any(len(unit) == 1 and unit.isupper() for unit in counts)
        distinct = len(units) if mixed and distinct > 1 else distinct
        if distinct > 10 or distinct > max(2, cells.total() / 2):
            numbers |= {text for text, unit in units.items() if mixed or unit == commonest}
    words = cells.keys() - numbers
    word_rows = sum(map(cells.__getitem__, words))
    if len(words) > 20 and word_rows > cells.total() / 20 and _are_serials(words, numbers):
        return False
    return word_rows <= cells.total() / 2 or len(numbers) > len(words)


def _are_serials(words: set[str], numbers: set[str]) -> bool:
    """Whether they are like ticket numbers, some all digits, and unlike measurements typed freely."""
    with_digits = sum(any(map(str.isdecimal, word)) for word in words)
    fractions = sum("." in number for number in numbers)
    return with_digits > len(words) / 2 and fractions <= len(numbers) / 10
