"""A formula's factors before they have seen any rows: the functions that make them, and their options."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gradfit.data.terms.expressions import Expression, bare_column
from gradfit.data.types.dates import parse_date
from gradfit.errors import InputError
from gradfit.output.wording import shown

MAX_DEGREE, MAX_KNOTS = 30, 1000
# Each function's options after its column, in their order.
BUILDERS = {
    "C": ("reference",),
    "scale": (),
    "poly": ("degree", "raw"),
    "ns": ("df", "knots", "boundary"),
    "bs": ("df", "knots", "degree", "boundary"),
    "cut": ("breaks", "right", "include_lowest"),
    "text": ("min_count",),
}
_R_NAMES = {"ref": "reference", "Boundary.knots": "boundary", "include.lowest": "include_lowest"}
_RANGES = {"degree": MAX_DEGREE, "df": MAX_KNOTS, "breaks": MAX_KNOTS, "min_count": 10**9}


@dataclass(frozen=True)
class FactorCall:
    """``function`` is one of ``BUILDERS``, or "value" for a column or an expression taken as it is."""

    name: str = field(compare=False)
    function: str
    expression: Expression
    options: tuple[tuple[str, Any], ...] = ()

    def option(self, name: str, default: Any = None) -> Any:
        return dict(self.options).get(name, default)

    def fault(self, reason: str) -> InputError:
        return term_fault(self.name, reason)

    @property
    def width(self) -> int:
        """How many columns of numbers it makes. A category counts as 1, as each row has one level."""
        if self.function == "poly":
            return self.option("degree", 1)
        if self.function in ("ns", "bs"):
            return self.option("df") or len(self.option("knots", ())) + self.least_width
        return 1

    @property
    def least_width(self) -> int:
        """That of a spline with no inner knots."""
        return self.option("degree", 3) if self.function == "bs" else 1


def term_fault(typed: str, reason: str) -> InputError:
    return InputError(f"In the formula, at {shown(typed)}: {reason}.")


def checked_options(
    function: str, expression: Expression, unnamed: Sequence[Any], named: dict[str, Any]
) -> tuple[tuple[str, Any], ...]:
    """The options by name. The message of an ``InputError`` is a clause, for the caller to place."""
    known = BUILDERS[function]
    given = dict(zip(known, unnamed, strict=False)) | {_R_NAMES.get(key, key): value for key, value in named.items()}
    if len(given) < len(unnamed) + len(named) or not given.keys() <= set(known):
        more = f", and then each of these at most once: {', '.join(known)}" if known else " and nothing else"
        raise InputError(f"{function}() takes a column{more}")
    options = tuple(sorted((key, _checked(key, value)) for key, value in given.items()))
    call = FactorCall("", function, expression, options)
    if function == "text" and bare_column(expression) is None:
        raise InputError("text() takes a column's name")
    if function == "cut" and call.option("breaks", 1) in (1, ()):
        raise InputError("cut() needs a number of bins, 2 or more, or a list of breaks such as [20, 40]")
    if "df" in given and "knots" in given:
        raise InputError("give df or knots, not both")
    if function in ("ns", "bs") and call.width < call.least_width:
        raise InputError(f"df must be at least the degree, {call.least_width}")
    if len(call.option("boundary", (0, 1))) != 2:
        raise InputError("boundary must be two different numbers")
    return options


def _checked(key: str, value: Any) -> Any:
    if key in ("raw", "right", "include_lowest"):
        if type(value) is not bool:
            raise InputError(f"{key} must be True or False")
        return value
    if key == "reference":
        return str(value).removesuffix(".0") if type(value) is float else str(value)
    if key in _RANGES and not (key == "breaks" and isinstance(value, tuple)):
        if type(value) is not float or not value.is_integer() or not 1 <= value <= _RANGES[key]:
            raise InputError(f"{key} must be a whole number from 1 to {_RANGES[key]:,}")
        return int(value)
    points = []
    for item in value if isinstance(value, tuple) else (value,):
        point = parse_date(item, None) if isinstance(item, str) else item
        if type(point) is not float or (math.isinf(point) and key != "breaks"):
            raise InputError(f"{key} must be numbers, or dates such as '2024-01-31', and {shown(item)} is neither")
        if math.isfinite(point):  # the outer bins are open already
            points.append(point)
    if len(points) > MAX_KNOTS:
        raise InputError(f"{key} can have at most {MAX_KNOTS:,} values")
    return tuple(sorted(points if key == "knots" else set(points)))
