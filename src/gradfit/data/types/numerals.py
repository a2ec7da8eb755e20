"""Numbers, truth values and missing values, as they are spelled in cells."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gradfit.engine.arrays import Array

MISSING = ("", "NA", "N/A", "NaN", "null", "?")
TRUTH = {"true": 1.0, "false": 0.0}

PLAIN_SIGNS = str.maketrans("−－＋．", "--+.")
_PADDED = re.compile(r"\n *0[0-9]+ *\n")


class Markers:
    """What stands for a missing value: the usual words in any case, and the caller's own words and numbers."""

    def __init__(self, extra: Sequence[str] = (), usual: Sequence[str] = MISSING) -> None:
        self._extra, self.spellings = extra, (*usual, *extra)
        self._words = {text.strip().casefold() for text in self.spellings}
        numbers = (parse_number(text.replace(",", "."), ".") for text in extra)
        self.numbers = [number for number in numbers if number is not None]

    def __contains__(self, text: str) -> bool:
        if text.strip().casefold() in self._words:
            return True
        return bool(self.numbers) and parse_number(text.replace(",", "."), ".") in self.numbers

    def explicit(self) -> "Markers":
        """Only the empty cell and the caller's own, for a column in which NA may be North America."""
        return Markers(self._extra, ("",))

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
        text = text.translate(PLAIN_SIGNS)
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


def has_leading_zeros(texts: Sequence[str]) -> bool:
    """Whether any is like 007."""
    return _PADDED.search("\n".join(("", *texts, ""))) is not None
