"""Prints a Python formula in another language, by running it on symbols and recording each operation.

A formula may use operators, the elementary functions of ``math`` and NumPy, ``if``, and other plain functions.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_MOST_OPERATIONS = 2000
_MOST_BRANCHES = 64

# Operations go by NumPy's names. Each operator has its usual sign and its precedence.
OPERATORS = {
    "greater": ("{} > {}", 1),
    "greater_equal": ("{} >= {}", 1),
    "less": ("{} < {}", 1),
    "less_equal": ("{} <= {}", 1),
    "equal": ("{} == {}", 1),
    "not_equal": ("{} != {}", 1),
    "add": ("{} + {}", 2),
    "subtract": ("{} - {}", 2),
    "multiply": ("{} * {}", 3),
    "divide": ("{} / {}", 3),
    "remainder": ("{} % {}", 3),
    "floor_divide": ("{} // {}", 3),
    "negative": ("-{}", 4),
    "power": ("{} ** {}", 5),
}
_SAME_NAME = "sqrt cbrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh floor ceil hypot"
_IN_MATH = {name: name for name in _SAME_NAME.split()} | {"absolute": "fabs", "arctan": "atan", "power": "pow"}
FUNCTIONS = (*_IN_MATH, "sign", "maximum", "minimum", "copysign")


class TraceError(Exception):
    """The formula does something that can't be written down. The message says what."""


@dataclass(frozen=True, eq=False)
class Expression:
    """An operation on other expressions, or else a variable or a number with its ``text``.

    Within one trace, equal expressions are the same object.
    """

    operation: str
    operands: tuple[Expression, ...] = ()
    text: str = ""


@dataclass(frozen=True)
class Language:
    """``templates`` spells each operation, and ``assignment`` defines a variable."""

    templates: Mapping[str, str]
    assignment: str = "{} = {}"
    number: Callable[[float], str] = repr


def _language(function: str, **special: str) -> dict[str, str]:
    calls = {name: f"{function.format(name)}({', '.join(['{}'] * getattr(np, name).nin)})" for name in FUNCTIONS}
    return calls | {name: template for name, (template, _) in OPERATORS.items()} | special


PYTHON = Language(
    _language("np.{}", where="({1} if {0} else {2})"),
    number=lambda value: repr(value) if math.isfinite(value) else f'float("{value}")',
)
JAVASCRIPT = Language(
    _language(
        "Math.{}",
        where="({} ? {} : {})",
        absolute="Math.abs({})",
        arctan="Math.atan({})",
        maximum="Math.max({}, {})",
        minimum="Math.min({}, {})",
        power="Math.pow({}, {})",
        copysign="(Math.abs({0}) * ({1} < 0 || Object.is({1}, -0) ? -1 : 1))",
        floor_divide="Math.floor({} / {})",
        remainder="({0} - {1} * Math.floor({0} / {1}))",  # JavaScript's % takes the sign of the dividend
    ),
    assignment="const {} = {};",
    number=lambda value: repr(value).replace("inf", "Infinity").replace("nan", "NaN"),
)


def trace(formula: Callable[..., Any], *variables: str) -> list[Expression]:
    """The formula's results in terms of its arguments, which get these names. Raises ``TraceError``.

    Each way through its ``if`` statements is run, and the results are joined by the operation "where".
    """
    try:
        results, again = (_Recording().run(traceable(formula), variables) for _ in range(2))
    except TraceError:
        raise
    except Exception as error:
        raise TraceError(f"it does more than arithmetic on single numbers ({type(error).__name__}: {error})") from error
    if statements(results, PYTHON) != statements(again, PYTHON):
        raise TraceError("it gives a different result each time")
    return results


def statements(results: Sequence[Expression], language: Language) -> tuple[list[str], list[str]]:
    """Assignments that compute each needed operation once, and the code for each result after them."""
    lines: list[str] = []
    names: dict[Expression, str] = {}
    pending = list(reversed(results))
    while pending:
        top = pending[-1]
        if missing := [operand for operand in top.operands if operand not in names]:
            pending += reversed(missing)
        elif pending.pop() not in names:
            code = written(top, language, names)
            names[top] = f"_{len(lines)}" if top.operands else f"({code})" if code[0] == "-" else code
            lines += [language.assignment.format(names[top], code)] if top.operands else []
    return lines, [names[result] for result in results]


def written(expression: Expression, language: Language, names: Mapping[Expression, str] | None = None) -> str:
    """As one line, with no more brackets than it needs. A part that has a name in ``names`` goes by that."""
    names = names or {}
    if expression in names:
        return names[expression]
    if not expression.operands:
        return language.number(float(expression.text)) if expression.operation == "number" else expression.text
    own, parts = _precedence(expression), []
    for place, operand in enumerate(expression.operands):
        part = written(operand, language, names)
        if len(part) > 10 * _MOST_OPERATIONS:
            raise TraceError("it is too long to write out")
        # Only sums and products group from the left. Two minus signs in a row would be a decrement in JavaScript.
        least = own + (place > 0 or own not in (2, 3))
        bare = expression.operation not in OPERATORS or operand in names or _precedence(operand) >= least
        parts.append(part if bare else f"({part})")
    return language.templates[expression.operation].format(*parts)


def _precedence(expression: Expression) -> int:
    operation = "negative" if expression.text.startswith("-") else expression.operation
    return OPERATORS[operation][1] if operation in OPERATORS else 9


@dataclass
class _Recording:
    """The expressions made so far, and the answers given to the conditions met on the present run."""

    known: dict[tuple[object, ...], Expression] = field(default_factory=dict)
    answers: dict[Expression, bool] = field(default_factory=dict)
    branches: int = 0

    def run(self, formula: Callable[..., Any], variables: Sequence[str]) -> list[Expression]:
        given = dict(self.answers)
        found = formula(*(_Symbol(self.make("variable", text=name), self) for name in variables))
        results = [*map(self.expression, found if isinstance(found, tuple | list | np.ndarray) else [found])]
        # Each new condition was taken to be true. Go back through them, and run the other branch of each.
        met = [condition for condition in self.answers if condition not in given]
        while met:
            condition = met.pop()
            self.answers = given | dict.fromkeys(met, True) | {condition: False}
            pairs = zip(results, self.run(formula, variables), strict=True)
            results = [yes if yes is no else self.make("where", condition, yes, no) for yes, no in pairs]
        return results

    def answer(self, condition: Expression) -> bool:
        self.branches += condition not in self.answers
        if self.branches > _MOST_BRANCHES:
            raise TraceError("it has too many branches, or a loop whose length depends on its arguments")
        return self.answers.setdefault(condition, True)

    def make(self, operation: str, *operands: Expression, text: str = "") -> Expression:
        if len(self.known) > _MOST_OPERATIONS:
            raise TraceError(f"it has more than {_MOST_OPERATIONS:,} operations")
        return self.known.setdefault((operation, operands, text), Expression(operation, operands, text))

    def expression(self, value: object) -> Expression:
        value = value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value
        if isinstance(value, _Symbol):
            if value.recording is not self:
                raise TraceError("it keeps a value from one call to the next")
            return value.expression
        if not isinstance(value, Real):
            raise TraceError(f"it uses {value!r} in place of a number")
        return self.make("number", text=repr(float(value)))


class _Symbol(NDArrayOperatorsMixin):
    """Stands for a number. Operators and NumPy's functions on it give further symbols."""

    # Like a float, a symbol never changes, so ``m += g`` makes a new one.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__
    __imul__, __itruediv__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__truediv__

    def __init__(self, expression: Expression, recording: _Recording) -> None:
        self.expression, self.recording = expression, recording

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise TraceError(f"it uses {ufunc.__name__} on a whole vector")
        if ufunc in (np.square, np.positive):
            return self * self if ufunc is np.square else self
        if ufunc in (np.logical_and, np.bitwise_and):
            return self._apply("where", *inputs, 0)
        if ufunc in (np.logical_or, np.bitwise_or):
            return self._apply("where", inputs[0], 1, inputs[1])
        return self._apply({"fabs": "absolute"}.get(ufunc.__name__, ufunc.__name__), *inputs)

    def __array_function__(self, function: Any, types: object, arguments: Sequence[Any], options: object) -> Any:
        if function is np.clip:
            return np.minimum(np.maximum(*arguments[:2]), arguments[2])
        if function in (np.zeros_like, np.ones_like):
            return function(0.0)
        return self._apply(function.__name__, *arguments)

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TraceError("it makes an array")  # whose sum or norm would pass for that of the real vector

    def __bool__(self) -> bool:
        return self.recording.answer(self.expression)

    def _apply(self, operation: str, *operands: object) -> _Symbol:
        if operation not in PYTHON.templates:
            raise TraceError(f"it uses {operation}, which isn't an elementary function of single numbers")
        return _Symbol(self.recording.make(operation, *map(self.recording.expression, operands)), self.recording)


def _float(value: Any) -> Any:
    return value if isinstance(value, _Symbol) else float(value)


_MATH = {own: getattr(np, name) for name, own in _IN_MATH.items()} | {"copysign": np.copysign}
_STAND_INS = {id(getattr(math, name)): function for name, function in _MATH.items()} | {
    id(math): SimpleNamespace(**vars(math) | _MATH)
}


def traceable(value: Any, copies: dict[int, FunctionType] | None = None) -> Any:
    """A copy of a function in which ``math`` and ``float`` accept symbols, as they do in the functions that it calls.

    The real ones insist on floats. Only the copy's globals and closure differ, so other threads see no change.
    """
    copies = {} if copies is None else copies
    if isinstance(value, MethodType):
        return MethodType(traceable(value.__func__, copies), value.__self__)
    if not isinstance(value, FunctionType) or value.__globals__ is globals():
        return _STAND_INS.get(id(value), value)
    if id(value) not in copies:
        scope, closure = {"float": _float} | value.__globals__, value.__closure__ or ()
        cells = tuple(CellType() for _ in closure)
        copies[id(value)] = FunctionType(value.__code__, scope, value.__name__, value.__defaults__, cells)
        copies[id(value)].__kwdefaults__ = value.__kwdefaults__
        for name in scope.keys() & value.__code__.co_names:
            scope[name] = traceable(scope[name], copies)
        for cell, original in zip(cells, closure, strict=True):
            cell.cell_contents = traceable(original.cell_contents, copies)
    return copies[id(value)]


class WithSymbols:
    """Stands for an object, with symbols in place of some attributes. Its methods and properties see those too."""

    def __init__(self, original: object, symbols: Mapping[str, object]) -> None:
        vars(self).update(symbols, _original=original)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)  # so that super() accepts it

    def __getattr__(self, name: str) -> Any:
        member = inspect.getattr_static(type(self._original), name, None)
        if isinstance(member, property):
            return traceable(member.fget)(self)
        if isinstance(member, FunctionType):
            return MethodType(traceable(member), self)
        return traceable(getattr(self._original, name))
