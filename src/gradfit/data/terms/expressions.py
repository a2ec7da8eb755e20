"""Arithmetic on a table's columns, held as plain data.

An expression is a tuple that starts with its operation: ``("log", ("column", "price"))``. Only the operations in this
file exist, so neither a formula nor a model file can run code.
"""

from __future__ import annotations

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gradfit.data.types.cells import Cells, Kind
from gradfit.data.types.spellings import as_word
from gradfit.engine.arrays import Array

Expression: TypeAlias = tuple[Any, ...]
MAX_DEPTH = 100


class Columns(ABC):
    """Some rows of a table, as terms read them: a stored chunk in training, and a fresh batch in prediction."""

    rows: int
    fills: dict[str, float]

    @abstractmethod
    def raw(self, name: str) -> Array:
        """A column of numbers, with NaN for what is missing."""

    @abstractmethod
    def by_level(self, name: str, key: Hashable, value_of: Callable[[Sequence[str]], Array]) -> Array:
        """For each row, what ``value_of`` gives for its level. The same ``key`` must mean the same function."""

    @abstractmethod
    def documents(self, name: str) -> dict[str, Array]:
        """A column of free text, as the arrays of ``text.Documents``."""

    def by_spelled_number(self, name: str, kind: Kind, value_of: Callable[[Sequence[str]], Array]) -> Array:
        """``by_level`` for a column of numbers."""
        texts, codes = Cells(self.raw(name), declared=kind).distinct()
        return value_of(texts)[codes]

    def numbers(self, name: str) -> Array:
        """The column with its gaps filled, if the model fills them."""
        values = self.raw(name)
        return np.where(np.isnan(values), self.fills[name], values) if name in self.fills else values

    def matrix(self, names: Sequence[str]) -> Array:
        """``numbers`` of several columns, side by side in either order of storage."""
        return np.array([self.numbers(name) for name in names]).reshape(len(names), self.rows).T


class Operation(NamedTuple):
    """How many numbers it takes, and its form for arrays and for single numbers."""

    arity: int
    on_arrays: Callable[..., Any]
    on_numbers: Callable[..., Any]


def _truth(test: Callable[[Any, Any], Any]) -> Operation:
    def on_arrays(left: Array, right: Array) -> Array:
        return np.where(np.isnan(left) | np.isnan(right), math.nan, test(left, right))

    return Operation(2, on_arrays, test)


def _calendar(part: Callable[[Any], Any]) -> Operation:
    """``part`` takes whole seconds since 1970. Rounding to them keeps 17:00 from being read as 16:59:59.9999."""

    def on_arrays(days: Array) -> Array:
        known = np.isfinite(days)
        return np.where(known, part(np.rint(np.where(known, days, 0) * 86400).astype(np.int64)), math.nan)

    return Operation(1, on_arrays, lambda days: part(round(days * 86400)))


def _months(seconds: Any) -> Any:
    return np.asarray(seconds).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)[()]


COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
FUNCTIONS = {
    "log": Operation(1, np.log, math.log),
    "log2": Operation(1, np.log2, math.log2),
    "log10": Operation(1, np.log10, math.log10),
    "log1p": Operation(1, np.log1p, math.log1p),
    "sqrt": Operation(1, np.sqrt, math.sqrt),
    "exp": Operation(1, np.exp, math.exp),
    "abs": Operation(1, np.abs, abs),
    "sin": Operation(1, np.sin, math.sin),
    "cos": Operation(1, np.cos, math.cos),
    "floor": Operation(1, np.floor, math.floor),
    "pmin": Operation(2, np.minimum, min),
    "pmax": Operation(2, np.maximum, max),
}
CALENDAR = {
    "year": _calendar(lambda seconds: 1970 + _months(seconds) // 12),
    "month": _calendar(lambda seconds: 1 + _months(seconds) % 12),
    "weekday": _calendar(lambda seconds: 1 + (seconds // 86400 + 3) % 7),  # Monday is 1, as in ISO 8601
    "hour": _calendar(lambda seconds: seconds // 3600 % 24),
}
OPERATIONS = {
    "+": Operation(2, np.add, operator.add),
    "-": Operation(2, np.subtract, operator.sub),
    "*": Operation(2, np.multiply, operator.mul),
    "/": Operation(2, np.divide, operator.truediv),
    "^": Operation(2, operator.pow, math.pow),
    "&": _truth(lambda left, right: (left != 0) & (right != 0)),
    "|": _truth(lambda left, right: (left != 0) | (right != 0)),
    **{symbol: _truth(test) for symbol, test in COMPARISONS.items()},
    **FUNCTIONS,
    **CALENDAR,
}
# The other expressions are the leaves, and "bin":
#   ("constant", number), ("column", name), ("missing", name), ("is", name, level)
#   ("bin", expression, closed on the right, *breaks): how many breaks lie below the value
_READ_A_COLUMN = ("column", "missing", "is")


def column(name: str) -> Expression:
    return ("column", name)


def constant(value: float) -> Expression:
    return ("constant", float(value))


def bare_column(expression: Expression) -> str | None:
    """The column's name, if the expression is nothing else."""
    return expression[1] if expression[0] == "column" else None


def parts_of(expression: Expression) -> Iterator[Expression]:
    """The expression and all those within it."""
    yield expression
    for argument in expression[1:]:
        if isinstance(argument, tuple):
            yield from parts_of(argument)


def columns_of(expression: Expression) -> tuple[str, ...]:
    if expression[0] in _READ_A_COLUMN:
        return (expression[1],)
    return tuple(dict.fromkeys(part[1] for part in parts_of(expression) if part[0] in _READ_A_COLUMN))


def kind_of(expression: Expression, kinds: dict[str, Kind]) -> Kind:
    if expression[0] == "column":
        return kinds[expression[1]]
    return "boolean" if expression[0] in (*COMPARISONS, "&", "|", "is") else "number"


def evaluate(expression: Expression, columns: Columns) -> Array:
    """One float64 for each row. It is NaN or infinite where the expression has no value, as for log(0)."""
    if expression[0] == "column":
        return columns.numbers(expression[1])
    with np.errstate(all="ignore"):
        return np.broadcast_to(_evaluated(expression, columns), columns.rows)


def undefined(expression: Expression, columns: Columns, numeric: Container[str]) -> Array:
    """The rows in which the expression has no finite value, though none of its ``numeric`` columns is missing."""
    rows = ~np.isfinite(evaluate(expression, columns))
    for name in columns_of(expression) if rows.any() else ():
        if name in numeric:
            rows &= ~np.isnan(columns.numbers(name))
    return rows


def _evaluated(expression: Expression, columns: Columns) -> Any:
    match expression:
        case ("constant", value):
            return np.float64(value)
        case ("column", name):
            return columns.numbers(name)
        case ("missing", name):
            return np.isnan(columns.raw(name)).astype(np.float64)
        case ("is", name, level):
            return columns.by_level(name, expression, functools.partial(spelling, level))
        case ("bin", inner, right, *breaks):
            values = _evaluated(inner, columns)
            return np.where(np.isnan(values), math.nan, np.searchsorted(breaks, values, "left" if right else "right"))
    return OPERATIONS[expression[0]].on_arrays(*(_evaluated(argument, columns) for argument in expression[1:]))


def spelling(level: str, levels: Sequence[str]) -> Array:
    """1 for each of the levels that is this word, in whatever case, and 0 for the others."""
    word = as_word(level)
    return np.array([as_word(each) == word for each in levels], np.float64)
