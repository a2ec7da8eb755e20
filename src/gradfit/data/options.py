"""What the caller says about a table: how it is written, and what its columns are for."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from gradfit.errors import InputError
from gradfit.output.wording import option

WHITESPACE = " "  # as a separator: any run of spaces and tabs
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE, "\\s+": WHITESPACE}


@dataclass(frozen=True)
class ReadOptions:
    """How a file is written. Whatever is None is worked out from the file.

    sep:         one character, "tab", or "space" for runs of spaces and tabs.
    decimal:     "." or ",".
    skip:        how many lines stand above the table.
    header:      whether the table's first row names the columns.
    date_format: a ``strptime`` pattern such as "%d/%m/%Y".
    encoding:    a Python codec. Without one the file must be UTF-8.
    sheet:       a worksheet's name, or its position counted from 1.
    """

    sep: str | None = None
    decimal: str | None = None
    skip: int | None = None
    header: bool | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.sep is not None:
            sep = _SEPARATOR_NAMES.get(self.sep, self.sep)
            if not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n':
                raise InputError(f'{option("sep")} must be one character, "tab" or "space", not {self.sep!r}.')
            object.__setattr__(self, "sep", sep)
        if self.decimal not in (None, ".", ","):
            raise InputError(f'{option("decimal")} must be "." or ",", not {self.decimal!r}.')
        if self.skip is not None and (not isinstance(self.skip, Integral) or not 0 <= self.skip < 2**63):
            raise InputError(f"{option('skip')} must be a number of lines, 0 or more, not {self.skip!r}.")
        if self.header is not None and not isinstance(self.header, bool):
            raise InputError(f"header must be True or False, not {self.header!r}. To pass over lines, use skip=.")
        if self.date_format is not None and "%" not in str(self.date_format):
            raise InputError(f"{option('date_format')} must be a pattern such as %d/%m/%Y, not {self.date_format!r}.")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError, ValueError):
                raise InputError(
                    f"The encoding {self.encoding!r} is unknown. Try cp1252, gbk, big5 or utf-16."
                ) from None


@dataclass(frozen=True, eq=False)
class Roles:
    """What the columns are for. A column goes by its name, or by its position counted from 1.

    target, weights, offset, exposure: a column or, beside a data frame, an array with a value for each row.
    features, exclude, categorical:    one column or several. A string that names no column is split at its commas.
    min_count:   levels with fewer rows than this are pooled.
    missing:     "mean" fills in missing numbers. None drops their rows, unless that is most rows; "drop" always does.
    na:          more markers for a missing value, as text or numbers.
    target_kind: "labels" when the caller chose a classification loss, "numbers" for any other, None for "auto".
    intercept:   without one, the first category keeps an indicator for its reference level too.
    """

    target: Any = None
    features: Any = None
    exclude: Any = None
    categorical: Any = None
    weights: Any = None
    offset: Any = None
    exposure: Any = None
    min_count: int | None = None
    missing: Literal["drop", "mean"] | None = None
    na: Any = None
    target_kind: Literal["labels", "numbers"] | None = None
    intercept: bool = True

    def __post_init__(self) -> None:
        if self.missing not in (None, "drop", "mean"):
            raise InputError(f'{option("missing")} must be "drop" or "mean", not {self.missing!r}.')
        if self.min_count is not None and (not isinstance(self.min_count, Integral) or self.min_count < 1):
            raise InputError(f"{option('min_count')} must be a whole number, 1 or more, not {self.min_count!r}.")

    @property
    def markers(self) -> tuple[str, ...]:
        return tuple(map(str, several(self.na)))


def several(value: Any) -> tuple[Any, ...]:
    """An option that takes one value or several, as a tuple."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
