"""Dates as days since 1970-01-01, and times of day as hours since midnight."""

import datetime
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeAlias

import numpy as np

from gradfit.data.types.cells import EPOCH
from gradfit.engine.arrays import Array

ORDERS = ("dmy", "mdy", "ymd")
POSIX_WINDOW = 1969  # the first of the hundred years that strptime reads two digits as
FullYear: TypeAlias = Callable[[int], int]  # from a year's last two digits to the year
_PRESENT = 2030  # not the clock's year, so that a file always gives the same model

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:cut]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for cut in (3, 4, None)}
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s?([ap]m)?", re.I)
_DOTTED_CLOCK = re.compile(r"([01]?\d|2[0-4])\.([0-5]\d)\.([0-5]\d)()")
_TIME = r"(?:(?:T|,?\s+)(?P<clock>\d\d?[:.][\d:.,]+(?:\s?[ap]m)?)\s?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})\.?"
_UNORDERED = re.compile(r"(?P<a>\d\d?)(?P<mark>[-/.])\s?(?P<b>\d\d?)(?P=mark)\s?(?P<c>\d{4}|\d\d)" + _TIME, re.I)
_ORDERED = (
    r"(?P<y>[12]\d{3})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?",
    r"(?P<y>[12]\d{3})[-/年](?P<m>0[1-9]|1[0-2]|[1-9](?=月))月?",
    r"(?P<m>0?[1-9]|1[0-2])/(?P<y>[12]\d{3})",
    rf"{_WEEKDAY}{_DAY}[-/\s]?{_MONTH}[-/,\s]*(?P<y>\d{{4}}|\d\d)",
    # "January 20-26" is a span of days, not a day of 2026.
    rf"{_WEEKDAY}{_MONTH}(?!\s\w+\s?[-/]\s?\d\d\b)[-/\s]{_DAY}[-/,\s]+(?P<y>\d{{4}}|\d\d)",
    rf"(?P<y>\d{{4}})[-/\s]{_MONTH}(?:[-/\s]{_DAY})?",
    rf"{_MONTH}[-/,\s]+(?P<y>\d{{4}})",
    # A quarter, a month or an ISO week stands for its first day.
    r"(?P<y>[12]\d{3})[-/:\s]?(?:Q(?P<q>[1-4])|M(?P<m>0?[1-9]|1[0-2])|W(?P<w>[0-5]\d))",
    r"Q(?P<q>[1-4])[-/,\s]*(?P<y>[12]\d{3})",
    r"(?P<q>[1-4])Q[-\s]?(?P<y>[12]\d{3})",
    r"(?P<y>[12]\d{3})年第?(?P<q>[1-4一二三四])季度?",
)
_TWO_DIGITS = re.compile(r"\d\d")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_PLAIN_ISO = re.compile(r"(?:(?:\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?)?\n)*+", re.ASCII)


def is_unordered(text: str) -> bool:
    """Whether it is like 01/02/2024, which takes an order to read."""
    return _UNORDERED.fullmatch(text) is not None


def looks_like_date(text: str) -> bool:
    return is_unordered(text) or _ordered_match(text) is not None


def possible_orders(texts: Iterable[str], orders: tuple[str, ...] = ORDERS) -> tuple[str, ...]:
    """Those of the orders that these cells allow. A cell that allows none is a fault, and tells nothing."""
    for text in filter(is_unordered, texts):
        orders = tuple(order for order in orders if parse_date(text, order) is not None) or orders
        if len(orders) == 1:
            break
    return orders


def order_of(pattern: str) -> str | None:
    """The order of day, month and year in a ``strptime`` pattern."""
    order = "".join(re.findall(r"%([dmy])", pattern.replace("%Y", "%y")))
    return order if order in ORDERS else None


def in_window(start: int, year: int) -> int:
    """The year that ends in these two digits, among the hundred from ``start``."""
    return start + (year - start) % 100


def window_round(first: int, last: int) -> int:
    """The start of the hundred years that have these in their middle."""
    return (first + last) // 2 - 49


def find_window(years: Collection[int]) -> int:
    """The start of the hundred years that a column's two-digit years most likely lie in.

    They are taken to be past, unless another reading puts them far closer together: 24, 28 and 32 are consecutive.
    """
    past = sorted({in_window(_PRESENT - 99, year) for year in years}) or [_PRESENT]
    gaps = [(year - before) % 100 or 100 for before, year in zip([past[-1], *past], past, strict=False)]
    at = gaps.index(max(gaps)) if max(gaps) > 2 * gaps[0] else 0
    first, last = past[at], past[at] + 100 - gaps[at]
    start = window_round(first, last)
    return start - 100 if start + 40 > _PRESENT else start  # 25 to 99 and on to 05 ends in 2005, not in 2105


def year_of(days: float) -> int:
    return int(np.datetime64(int(days // 1), "D").astype("datetime64[Y]").astype(int)) + EPOCH.year


def _posix_year(year: int) -> int:
    return in_window(POSIX_WINDOW, year)


def parse_date(text: str, order: str | None, full_year: FullYear = _posix_year) -> float | None:
    """Moments with a time zone are taken to UTC."""
    if _ISO.fullmatch(text):
        with suppress(ValueError):
            return _days(datetime.datetime.fromisoformat(text))
    if match := _UNORDERED.fullmatch(text):
        if order is None or (order == "ymd" and (len(match["c"]) == 4 or len(match["a"]) == 1)):
            return None
        return _assembled(match.groupdict() | dict(zip(order, match.group("a", "b", "c"), strict=True)), full_year)
    match = _ordered_match(text)
    return _assembled(match.groupdict(), full_year) if match else None


def parse_plain_dates(texts: Sequence[str]) -> Array | None:
    """All the cells at once if each is empty or an ISO date without a zone, as in most large files. Otherwise None."""
    if _PLAIN_ISO.fullmatch("\n".join(texts) + "\n"):
        with suppress(ValueError):
            return (np.array(texts, "datetime64[us]") - np.datetime64(EPOCH)) / np.timedelta64(1, "D")
    return None


def parse_formatted(text: str, pattern: str, full_year: FullYear = _posix_year) -> float | None:
    try:
        moment = datetime.datetime.strptime(text, pattern)
        if "%y" in pattern:
            moment = moment.replace(year=full_year(moment.year % 100))
    except (ValueError, re.error):
        return None
    # Without separators, strptime would take 199912 for the second of January.
    return None if text.isdecimal() and moment.strftime(pattern) != text else _days(moment)


def parse_time(text: str) -> float | None:
    match = _CLOCK.fullmatch(text) or _DOTTED_CLOCK.fullmatch(text)
    if not match:
        return None
    hours = int(match[1])
    if match[4]:
        hours = hours % 12 + (12 if match[4].lower() == "pm" else 0)
    return (hours * 3600 + int(match[2]) * 60 + float((match[3] or "0").replace(",", "."))) / 3600


def _ordered_match(text: str) -> re.Match[str] | None:
    if len(text) < 6 or not _TWO_DIGITS.search(text):  # so that most tables never wait for the patterns to compile
        return None
    return next(filter(None, (pattern.fullmatch(text) for pattern in _ordered_patterns())), None)


@cache
def _ordered_patterns() -> list[re.Pattern[str]]:
    return [re.compile(pattern + _TIME, re.I) for pattern in _ORDERED]


def _assembled(parts: dict[str, str], full_year: FullYear) -> float | None:
    year = int(parts["y"]) if len(parts["y"]) > 2 else full_year(int(parts["y"]))
    hours = parse_time(parts["clock"]) if parts["clock"] else 0.0
    if hours is None or hours > 24:
        return None
    if zone := parts["zone"]:
        hours -= int(zone[0] + "1") * (int(zone[1:3]) + int(zone[3:].lstrip(":") or 0) / 60)
    try:
        return _days(_first_day(year, parts) + datetime.timedelta(hours=hours))
    except (ValueError, OverflowError):
        return None


def _first_day(year: int, parts: dict[str, str]) -> datetime.datetime:
    if week := parts.get("w"):
        return datetime.datetime.fromisocalendar(year, int(week), 1)
    if quarter := parts.get("q"):
        return datetime.datetime(year, 1 + 3 * ("1234一二三四".index(quarter) % 4), 1)
    return datetime.datetime(year, _MONTHS.get(parts["m"].casefold()) or int(parts["m"]), int(parts.get("d") or 1))


def _days(moment: datetime.datetime) -> float:
    since = moment - (EPOCH if moment.tzinfo is None else EPOCH.replace(tzinfo=datetime.UTC))
    return since / datetime.timedelta(days=1)
