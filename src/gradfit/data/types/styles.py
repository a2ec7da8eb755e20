"""Numbers as they are formatted for people: with a thousands separator, a currency, a percent sign or a unit."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from gradfit.data.types.numerals import PLAIN_SIGNS, parse_number

_CURRENCY_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|HKD|TWD|SGD|KRW|INR|PKR|IDR|MYR|THB|VND|PHP|AUD|NZD|CAD|MXN|BRL|CHF|SEK|NOK|DKK|PLN|CZK|"
    "HUF|RUB|TRY|ZAR|NGN|AED|SAR|Rs|Rp|kr|Fr|zł|Kč|人民币|元"
)
# Only a currency may stand before a number, since "Room 12" and "A7" are names.
_CURRENCY = rf"[A-Z]{{0,3}}[$€£¥￥₹₩₽₺₫฿₪₱₦₴]|(?:{_CURRENCY_CODES})\.?"
_CELL = (
    rf"(?P<lead>[-+(]?)\s?(?P<prefix>{_CURRENCY})?\s*(?P<sign>[-+(]?)"
    r"(?P<digits>\d(?:[\d.,'’\s]{0,40}\d)?|[.,]\d+)"
    r"\s?(?P<suffix>[^\d\s.,+()-]\D{0,11}?[23]?)?(?P<trail>[-)]?)"
)
_GROUPED = re.compile(r"([1-9]\d{0,2}([.,' ])(?:\d{2,3}\2)*\d{3})(?:(?!\2)([.,])(\d+))?")
_STORED = re.compile(r"([^#]*)#(?:([.,' ])###)?(.*?)(?:;(\(#\)|#-))?", re.DOTALL)
_GROUP_MARKS = str.maketrans("’\xa0\u202f\u2009", "'   ")
_POINT_CURRENCIES = set("$£¥￥₹₩")  # a comma before three digits separates thousands in these
_THREE_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"\d*([.,])\d+(?:[eE][-+]?\d+)?")


class Style(NamedTuple):
    """What a column writes before its numbers, between their thousands, and after them.

    negative: "(#)" or "#-", where accountants' forms take the place of a leading minus.
    """

    prefix: str = ""
    group: str = ""
    suffix: str = ""
    negative: str = ""

    def __str__(self) -> str:
        """As a spreadsheet shows a format, such as $#,###. A model stores this."""
        positive = f"{self.prefix}#{self.group}{'###' * bool(self.group)}{self.suffix}"
        return f"{positive};{self.negative}" if self.negative else positive

    @classmethod
    def parse(cls, stored: str) -> Style:
        match = _STORED.fullmatch(stored)
        return cls(match[1], match[2] or "", match[3], match[4] or "") if match else cls()

    @property
    def unit(self) -> tuple[str, str]:
        return self.prefix, self.suffix

    @property
    def has_unit(self) -> bool:
        return bool(self.prefix or self.suffix)

    @property
    def is_money(self) -> bool:
        return any(_currency().fullmatch(part) for part in self.unit)

    def read(self, text: str, decimal: str) -> float | None:
        """The cell's number, or None unless it is written in this style. Zero needs no unit."""
        found = read_styled(text, self.decimal_mark(decimal))
        if found is None:
            return None
        value, own = found
        same_unit = own.unit == self.unit or (not own.has_unit and not abs(value) > 0)
        same_group = own.group == self.group if own.group else not self._groups(value)
        return value if same_unit and same_group and (own.negative == self.negative or not value < 0) else None

    def decimal_mark(self, decimal: str) -> str:
        """A file's decimal mark. Where that is unknown, the thousands separator tells it."""
        return decimal or {",": ".", ".": ","}.get(self.group, "")

    def _groups(self, value: float) -> bool:
        # Several languages that group by spaces or points leave four digits together.
        return bool(self.group) and abs(value) >= (1000 if self.group == "," else 10_000)


def read_styled(text: str, decimal: str) -> tuple[float, Style] | None:
    """A cell's number, in the units written, and its style. None if it is no number under this decimal mark."""
    if (value := parse_number(text, decimal)) is not None:
        return value, Style()
    if not (match := _match(text)):
        # A spreadsheet's accounting format shows zero as a dash beside the currency.
        zero = text.count("-") == 1 and _currency().fullmatch(text.replace("-", "").strip())
        return (0.0, Style()) if zero else None
    digits, group = match["digits"].translate(_GROUP_MARKS), ""
    if (value := parse_number(digits, decimal)) is None:
        grouped = _GROUPED.fullmatch(digits)
        if not grouped or grouped[2] == decimal or grouped[3] not in (None, decimal):
            return None
        if not decimal and grouped[2] in ".,":
            return None
        group = grouped[2]
        value = float(f"{grouped[1].replace(group, '')}.{grouped[4] or 0}")
    sign = match["lead"] + match["sign"] + match["trail"]
    if sign not in ("", "+", "-", "()"):
        return None
    suffix = (match["suffix"] or "").strip()
    style = Style(match["prefix"] or "", group, suffix, {")": "(#)", "-": "#-"}.get(match["trail"], ""))
    return -value if sign in ("-", "()") else value, style


def style_of(text: str) -> Style | None:
    """The style of a cell that is a number under either decimal mark."""
    found = read_styled(text, ".") or read_styled(text, ",")
    return found[1] if found else None


def is_formatted_number(text: str) -> bool:
    """Whether it is a number, perhaps with a currency or a percent sign. With another unit it may be a name."""
    style = style_of(text)
    return style is not None and (style.suffix in ("", "%") or style.is_money)


def find_style(cells: Iterable[tuple[str, str]], unanimous: bool) -> Style:
    """The commonest style among these texts, each with its file's decimal mark. The plain style if there is none.

    unanimous: whether a single cell with another unit, or without one, rules a unit out.
    """
    units, groups, negatives = Counter[tuple[str, str]](), Counter[str](), Counter[str]()
    largest_plain, smallest_grouped, has_positive = 0.0, math.inf, False
    for text, decimal in cells:
        value, style = read_styled(text, decimal) or (0.0, Style())
        if abs(value) > 0 or style.has_unit:
            units[style.unit] += 1
        has_positive |= value > 0
        if value < 0:
            negatives[style.negative] += 1
        if style.group:
            groups[style.group] += 1
            smallest_grouped = min(smallest_grouped, abs(value))
        elif abs(value) > largest_plain:
            largest_plain = abs(value)
    prefix, suffix = units.most_common(1)[0][0] if units and not (unanimous and len(units) > 1) else ("", "")
    style = Style(prefix, groups.most_common(1)[0][0] if groups else "", suffix)
    # Unless it is money, a lone (5) may be a remark, and a column of nothing else may be labels.
    if len(negatives) == 1 and (style.has_unit or style.group or (has_positive and negatives.total() > 1)):
        style = style._replace(negative=next(iter(negatives)))
    # One 1,234 among small numbers is as likely a fraction that was typed with the wrong mark.
    slip = groups.total() == 1 and not style.has_unit and 0 < 10 * largest_plain < smallest_grouped
    return style._replace(group="") if slip or style._groups(largest_plain) else style


def find_decimal(cells: set[str], sep: str, usual: str | None) -> str:
    """The decimal mark of a file with these cells, or "" if its marks may as well separate thousands.

    ``usual`` is the mark of the training file, which decides where the cells agree with it.
    """
    sure, unsure = Counter[str](), Counter[str]()
    for cell in cells:
        if "." in cell or "," in cell:
            mark, certain = _decimal_evidence(cell.strip())
            (sure if certain else unsure)[mark] += 1
            if sure["."] > 200 > 4 * sure[","]:
                return "."
    if sep == ",":  # here a lone "1,2" is more likely a list or a slip
        return "," if sure[","] >= 3 and not sure["."] else "."
    if sure["."] or sure[","]:
        return "," if sure[","] > sure["."] else "."
    if usual:
        return "" if unsure["." if usual == "," else ","] else usual
    return "" if unsure[","] or (unsure["."] and sep == ";") else "."


def _decimal_evidence(cell: str) -> tuple[str, bool]:
    """The decimal mark that a cell suggests, if any, and whether no other reading is possible."""
    digits = cell.lstrip("-+−")
    if not _FRACTION.fullmatch(digits):
        if not (match := _match(cell)):
            return "", False
        digits = match["digits"].translate(_GROUP_MARKS)
        if "," in digits and _THREE_DECIMALS.fullmatch(digits) and match["prefix"] in _POINT_CURRENCIES:
            return ".", True
    if fraction := _FRACTION.fullmatch(digits):
        return fraction[1], not _THREE_DECIMALS.fullmatch(digits)
    grouped = _GROUPED.fullmatch(digits)
    return (grouped[3] or {",": ".", ".": ","}.get(grouped[2], ""), True) if grouped else ("", False)


def _match(text: str) -> re.Match[str] | None:
    # Most words fail this first test, so a plain table never waits for the pattern to compile.
    if len(text) > 64 or not any(map(str.isdecimal, text)):
        return None
    return _cell().fullmatch(
        text if text.isascii() else text.translate(PLAIN_SIGNS).replace("％", "%").replace("￥", "¥")
    )


@cache
def _cell() -> re.Pattern[str]:
    return re.compile(_CELL)


@cache
def _currency() -> re.Pattern[str]:
    return re.compile(_CURRENCY)
