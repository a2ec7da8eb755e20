"""Numbers, truth values and missing values, as they are spelled in cells."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from gradfit.engine.arrays import Array

MISSING = ("", "NA", "N/A", "NaN", "null", "?")
TRUTH = {"true": 1.0, "false": 0.0}

_PLAIN_SIGNS = str.maketrans("−－＋．", "--+.")
# What a spreadsheet's number formats add: a currency, grouped digits, a percent sign, brackets or a trailing minus.
_DIGITS = r"(?:\d+|\d{1,3}(?P<group>[.,'’\s])(?:\d{2,3}(?P=group))*\d{3}(?!(?P=group)\d))(?:[.,]\d*)?"
_DRESSED = re.compile(rf"[-+−(]?\s?(?:[A-Z]{{0,2}}[$€£¥￥₹₩])?\s?[-−]?{_DIGITS}\s?(?:[%％$€£¥￥₹₩元]\)?|[-)])?")
_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]*\s?([^\d\s.,+-]\D{0,11}[23]?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_FRACTIONS = {mark: re.compile(rf"[-+−]?(\d*[{mark}]\d+(?:[eE][-+]?\d+)?)") for mark in ".,"}


class Markers:
    """What stands for a missing value: the usual words in any case, and the caller's own words and numbers."""

    def __init__(self, extra: Iterable[str] = ()) -> None:
        self.spellings = (*MISSING, *extra)
        self._words = {text.strip().casefold() for text in self.spellings}
        numbers = (parse_number(text.replace(",", "."), ".") for text in extra)
        self.numbers = [number for number in numbers if number is not None]

    def __contains__(self, text: str) -> bool:
        if text.strip().casefold() in self._words:
            return True
        return bool(self.numbers) and parse_number(text.replace(",", "."), ".") in self.numbers

    def blanked(self, values: Array) -> Array:
        """With NaN for the numbers that are markers, compared in the values' own precision."""
        for number in self.numbers:
            with np.errstate(over="ignore"):
                found = values == number
            if found.any():
                values = np.where(found, math.nan, values)
        return values


def parse_number(text: str, decimal: str) -> float | None:
    if not text.isascii():
        text = text.translate(_PLAIN_SIGNS)
    if "_" in text or (decimal != "." and "." in text):
        return None
    try:
        return float(text.replace(",", ".") if decimal == "," else text)
    except ValueError:  # C on Windows writes NaN as -nan(ind), which Arrow reads too
        return math.nan if text.lstrip("+-").lower() in ("nan(ind)", "nan(snan)") else None


def parse_truth(text: str) -> float | None:
    return float(text) if text in ("0", "1") else TRUTH.get(text.lower())


def parse_plain_numbers(texts: Sequence[str], decimal: str) -> Array | None:
    """All the cells at once, or None if any needs a closer look."""
    joined = "".join(texts)
    if "_" in joined or (decimal != "." and "." in joined):
        return None
    with suppress(ValueError):
        return np.array([text.replace(",", ".") for text in texts] if decimal == "," else texts, np.float64)
    return None


def is_dressed_number(text: str) -> bool:
    return _DRESSED.fullmatch(text) is not None


def unit_of(text: str) -> str | None:
    """The "kg" of "12 kg"."""
    match = _WITH_UNIT.fullmatch(text)
    return match[1] if match else None


def is_fraction(text: str) -> bool:
    return any(pattern.fullmatch(text.strip()) for pattern in _FRACTIONS.values())


def find_decimal(cells: set[str], sep: str, usual: str | None) -> str:
    """The decimal mark of a file with these cells, or "" if its points may as well group thousands.

    ``usual`` settles a doubt. Whatever is chosen, a cell with the other mark is refused later, never misread.
    """

    def fractions(mark: str) -> tuple[int, int]:
        """How many there are with this mark, and how many of those can't be thousands."""
        matches = (_FRACTIONS[mark].fullmatch(cell.strip()) for cell in cells if mark in cell)
        found = {match[1] for match in matches if match}
        return len(found), sum(not _GROUPED.fullmatch(digits) for digits in found)

    sure_commas = fractions(",")[1]
    if sep == ",":  # here a lone "1,2" is more likely a list or a slip
        return "," if sure_commas >= 3 and not fractions(".")[0] else "."
    points, sure_points = fractions(".")
    if sure_points or sure_commas:
        return "," if sure_commas > sure_points else "."
    return usual or ("" if points and sep == ";" else ".")
