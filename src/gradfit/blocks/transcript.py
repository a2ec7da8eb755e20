"""A loss formula as C, written down by running it on symbols. The GPU's kernels thus share its one definition."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_SPELLINGS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "absolute": "fabs({})",
    "exp": "exp({})",
    "expm1": "expm1({})",
    "log": "log({})",
    "log1p": "log1p({})",
    "where": "{} ? {} : {}",
}


class _Symbol(NDArrayOperatorsMixin):
    """A C variable. Each operation on it adds a line that defines another."""

    def __init__(self, name: str, lines: list[str]) -> None:
        self.name, self.lines = name, lines

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> _Symbol:  # type: ignore[override]
        return self._define(ufunc.__name__, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> _Symbol:
        return self._define(function.__name__, args)

    def _define(self, operation: str, operands: tuple[Any, ...]) -> _Symbol:
        name = f"t{len(self.lines)}"
        self.lines.append(f"const double {name} = {_SPELLINGS[operation].format(*map(_spelled, operands))};")
        return _Symbol(name, self.lines)


def _spelled(operand: Any) -> str:
    return operand.name if isinstance(operand, _Symbol) else f"({float(operand)!r})"


def in_c(formula: Callable[..., Any]) -> str:
    """Statements that set ``value``, ``slope`` and ``curvature`` from the doubles ``z``, ``y`` and ``constant``."""
    lines: list[str] = []
    terms = formula(*(_Symbol(name, lines) for name in ("z", "y", "constant")))
    results = [f"{name} = {_spelled(term)};" for name, term in zip(("value", "slope", "curvature"), terms, strict=True)]
    return "\n".join(lines + results)
