"""Scoring one row, given as a dict, in plain Python: for a single row, NumPy's calls cost more than the arithmetic.

Only clean rows are scored here. One with a gap, an unseen level or a cell that needs interpreting raises one of
``NOT_CLEAN``, and goes the way of a table, with its warnings and errors.
"""

from __future__ import annotations

import datetime
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter, mul
from typing import Any, TypeAlias

import numpy as np

from gradfit.data.terms.encoding import Encoding
from gradfit.data.terms.expressions import OPERATIONS, Expression, spelling
from gradfit.data.terms.factors import Categorical, Category, Number, Numeric, Polynomial, Spline
from gradfit.data.terms.term import Term
from gradfit.data.types.cells import EPOCH
from gradfit.data.types.numerals import Markers
from gradfit.engine.arrays import Array

NOT_CLEAN = (LookupError, TypeError, ValueError, ArithmeticError)
Values: TypeAlias = dict[str, Any]  # by column, a float or a level
Function: TypeAlias = Callable[[Values], Any]
_WHOLE = (int, bool, np.integer, np.bool_)


def is_row(data: object) -> bool:
    """Whether it is a dict of single values, and not one of columns."""
    if not isinstance(data, dict):
        return False
    for value in data.values():
        if type(value) is not float and hasattr(value, "__len__") and not isinstance(value, str):
            return False
    return bool(data)


class RowScorer:
    """Its scores are floats for one output, and arrays for several."""

    def __init__(self, encoding: Encoding, parameters: Array) -> None:
        self._markers = Markers(encoding.na)
        readers = {**_READERS, "date": _moment} if encoding.date_format else _READERS
        self._numbers = [(each.name, readers[each.kind]) for each in encoding.variables if each.kind != "text"]
        self._texts = [each.name for each in encoding.variables if each.kind == "text"]
        self._intercept, coef = _by_column(parameters[:, :1])[0], parameters[:, 1:]
        self._linear: list[tuple[str, Any]] = []
        self._others = [self._function(offset.expression) for offset in encoding.offsets]
        for term, place in encoding.places.items():
            if (
                len(term.factors) == 1
                and isinstance(term.factors[0], Number)
                and term.factors[0].expression[0] == "column"
            ):
                self._linear.append((term.factors[0].expression[1], _by_column(coef[:, place])[0]))
            else:
                self._others.append(self._effect(term, coef[:, place]))

    def score(self, row: Mapping[str, Any]) -> Any:
        values: Values = {}
        for name, read in self._numbers:
            value = row[name]
            values[name] = value if type(value) is float and read is _number else read(value)
        total = sum(values.values())
        if total - total or (self._markers.numbers and not set(values.values()).isdisjoint(self._markers.numbers)):
            raise ValueError("a number is missing")
        for name in self._texts:
            level = row[name]
            values[name] = level if type(level) is str else _level(level)
        score = self._intercept
        for name, coef in self._linear:
            score = score + values[name] * coef
        for effect in self._others:
            score = score + effect(values)
        return score

    def _effect(self, term: Term, coef: Array) -> Function:
        if term.text:
            return itemgetter(None)  # which raises KeyError: text is always read as a table
        if term.cells is None:
            return self._combination(term.numbers, coef)
        slots = [self._slot(category) for category in term.categories]
        radices = [category.count + 1 for category in term.categories]
        cells = dict(zip(term.cells.tolist(), range(len(term.cells)), strict=True))
        effects, width = _by_column(coef), term.cell_width
        made: dict[int, Function] = {}  # as cells are met, since there may be very many

        def effect(values: Values) -> Any:
            key = 0
            for slot, radix in zip(slots, radices):  # noqa: B905 (the check would double the cost)
                key = key * radix + slot(values)
            if (cell := cells.get(key)) is None:
                return 0.0
            if not term.numbers:
                return effects[cell]
            if cell not in made:
                made[cell] = self._combination(term.numbers, coef[:, cell * width : (cell + 1) * width])
            return made[cell](values)

        if len(term.factors) > 1 or not isinstance(category := term.factors[0], Category):
            return effect
        name = category.expression[1]
        by_level = {level: effects[cells[slot]] if slot in cells else 0.0 for level, slot in category.known.items()}
        return lambda values: by_level[values[name]]

    def _slot(self, category: Categorical) -> Function:
        if isinstance(category, Category):
            known, name = category.known, category.expression[1]
            return lambda values: known[values[name]]
        slots = dict(zip(category.values.tolist(), range(category.count), strict=True))
        value = self._function(category.expression)
        return lambda values: slots[value(values)]

    def _combination(self, numbers: Sequence[Numeric], coef: Array) -> Function:
        """The product of these factors' columns, times ``coef``."""
        first, *rest = numbers
        x = self._function(first.expression)
        if rest:
            # The first factor's columns, each times its own combination of the others.
            columns = [self._combination([first], np.eye(first.width)[[at]]) for at in range(first.width)]
            others = [self._combination(rest, part) for part in np.split(coef, first.width, axis=1)]
            pairs = list(zip(columns, others, strict=True))
            return lambda values: sum([column(values) * other(values) for column, other in pairs])
        if isinstance(first, Spline):
            return _piecewise(x, first, coef)
        weights = _by_column(coef)
        if isinstance(first, Polynomial):
            return lambda values: sum(map(mul, first.each(x(values)), weights))
        return lambda values: x(values) * weights[0]

    def _function(self, expression: Expression) -> Function:
        match expression:
            case ("constant", value):
                return lambda values: value
            case ("column", name):
                return itemgetter(name)
            case ("missing", _):
                return lambda values: 0.0
            case ("is", name, level):
                return lambda values: self._is_level(values[name], level)
            case ("bin", inner, right, *breaks):
                x, bisect = self._function(inner), bisect_left if right else bisect_right
                return lambda values: bisect(breaks, x(values))
        operation, (first, *rest) = OPERATIONS[expression[0]].on_numbers, map(self._function, expression[1:])
        if not rest:
            return lambda values: operation(first(values))
        second = rest[0]
        return lambda values: operation(first(values), second(values))

    def _is_level(self, cell: Any, level: str) -> float:
        if type(cell) is not str or cell in self._markers or cell[-1:] == "0":
            raise ValueError("the cell may spell its level in another way")
        return 1.0 if cell == level else float(spelling(level, [cell])[0])


def _by_column(coef: Array) -> list[Any]:
    return coef[0].tolist() if len(coef) == 1 else list(coef.T)


def _piecewise(x_of: Function, spline: Spline, coef: Array) -> Function:
    breaks, origins = spline.breaks.tolist(), spline.origins.tolist()
    pieces = [_by_column(coef @ piece[::-1].T) for piece in spline.pieces]

    def value(values: Values) -> Any:
        x = x_of(values)
        piece = bisect_right(breaks, x)
        distance, total = x - origins[piece], 0.0
        for part in pieces[piece]:
            total = total * distance + part
        return total

    return value


def _number(value: Any) -> float:
    if type(value) is not int and not isinstance(value, (*_WHOLE, np.float64)):
        raise TypeError("not a plain number")
    return float(value)


def _level(value: Any) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if not isinstance(value, _WHOLE):
        raise TypeError("not a plain code")
    return str(value)


def _truth(value: Any) -> float:
    return {0: 0.0, 1: 1.0}[value]


def _days(value: Any) -> float:
    if isinstance(value, str):
        value = datetime.datetime.fromisoformat(value) if value[4:5] == "-" else None
    return _moment(value)


def _moment(value: Any) -> float:
    if type(value) is datetime.date:
        value = datetime.datetime(value.year, value.month, value.day)
    return (value - EPOCH).total_seconds() / 86400


def _hours(value: Any) -> float:
    if type(value) is not datetime.time:
        raise TypeError("not a time")
    return value.hour + value.minute / 60 + (value.second + value.microsecond / 1e6) / 3600


_READERS: Mapping[str, Callable[[Any], float]] = {"number": _number, "boolean": _truth, "date": _days, "time": _hours}
