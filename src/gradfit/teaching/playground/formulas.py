"""The losses, rules, schedules and functions as JavaScript, traced from their Python formulas."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from numbers import Real

from gradfit.engine.losses import Loss
from gradfit.engine.rules import Rule
from gradfit.engine.tracing import (
    JAVASCRIPT,
    PYTHON,
    Expression,
    Language,
    TraceError,
    WithSymbols,
    statements,
    trace,
    written,
)
from gradfit.teaching.functions import Function

_UPDATE = "g", "m", "v", "lr", "t"
_NEGLIGIBLE = 1e-100  # a term below this only keeps 0 / 0 away
_FOR_READERS = Language(
    {name: template.replace("np.", "") for name, template in PYTHON.templates.items()}
    | {"multiply": "{} × {}", "subtract": "{} − {}", "negative": "−{}", "power": "{}^{}"}
    | {"sqrt": "√({})", "absolute": "|{}|"},
    number=lambda value: f"{value:g}".replace("-", "−"),
)


@dataclass(frozen=True)
class Code:
    """JavaScript that was made here, as opposed to text."""

    source: str


def literal(value: object) -> str:
    """JavaScript for plain data that may hold ``Code``. No text in it can end the script that it stands in."""
    if isinstance(value, Code):
        return value.source
    if isinstance(value, Mapping):
        return "{" + ",\n".join(f"[{literal(key)}]: {literal(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def loss_code(loss: Loss) -> dict[str, object]:
    """The sums are whole loops, so that the browser compiles each with its own formula inside."""
    value, slope, curvature = trace(lambda z, y: loss.formula(z, y, loss.constant), "z", "y")

    def loop(result: Expression, use: str) -> str:
        lines, (name,) = statements([result], JAVASCRIPT)
        return f"for (let i = 0; i < n; i++) {{ const z = zs[i], y = ys[i]; {' '.join(lines)} {use} {name}; }}"

    return {
        "quadratic": loss.quadratic,
        "classifies": loss.classifies,
        "total": Code(f"(zs, ys, n) => {{ let sum = 0; {loop(value, 'sum +=')} return sum; }}"),
        "slopes": Code(f"(zs, ys, n, out) => {{ {loop(slope, 'out[i] =')} }}"),
        "curvatures": Code(f"(zs, ys, n, out) => {{ {loop(curvature, 'out[i] =')} }}"),
        "mean": _function("z", trace(loss.mean, "z")),
    }


def function_code(function: Function) -> dict[str, object]:
    variables = "xy"[: len(function.start)]
    return {
        **{name: getattr(function, name) for name in ("text", "window", "start", "minima")},
        "value": _function(", ".join(variables), trace(function.formula, *variables)),
        "partials": _function(", ".join(variables), trace(function.partials, *variables), as_list=True),
    }


def schedule_code(schedule: Callable[[int], object], name: str | None = None) -> dict[str, object]:
    """``name`` is the one that a rule knows it by, if any."""
    results = trace(schedule, "t")
    if len(results) != 1:
        raise TraceError("it doesn't return one number")
    return {
        "factor": _function("t", results),
        "text": written(results[0], _FOR_READERS),
        "python": f'"{name}"' if name else f"lambda t: {written(results[0], PYTHON)}",
    }


def _own_options(rule: Rule) -> dict[str, object]:
    common = {field.name for field in fields(Rule)}
    return {field.name: getattr(rule, field.name) for field in fields(rule) if field.name not in common}


def adjustable_options(rule: Rule) -> dict[str, float | bool]:
    """The options that get a slider or a switch. Others, such as a count, stay as they were given."""
    real = {field.name for field in fields(rule) if field.type in (float, "float")}
    return {
        name: value if isinstance(value, bool) else float(value)
        for name, value in _own_options(rule).items()
        if isinstance(value, bool | float) or (name in real and isinstance(value, Real))
    }


def rule_code(rule: Rule) -> dict[str, object]:
    """Each function takes the adjustable options as a last argument, a list. Raises ``TraceError``."""
    options = adjustable_options(rule)
    constants = [f"c{place}" for place in range(len(options))]
    scratch = copy.deepcopy(rule)  # a rule that keeps a list must not be left with symbols in it

    def traced(method: str, *variables: str) -> list[Expression]:
        def formula(*symbols: object) -> object:
            stand_in = WithSymbols(scratch, dict(zip(options, symbols[len(variables) :], strict=True)))
            found = getattr(stand_in, method)(*symbols[: len(variables)])
            return () if found is None else found

        return trace(formula, *variables, *constants)

    update, limit = traced("update", *_UPDATE), traced("stable_rate", "curvature")
    if len(update) not in (3, 4):
        raise TraceError("its update doesn't return the step, m and v")
    usual = [field.name for field in fields(rule) if getattr(rule, field.name) is field.default]
    unpack = "".join(f"const {name} = options[{place}]; " for place, name in enumerate(constants))
    arguments = ", ".join([*_UPDATE, "options"])
    lines, results = statements(update, JAVASCRIPT)
    stores = "".join(f"out[{place}] = {result}; " for place, result in enumerate(results))
    return {
        "options": list(options.items()),
        "fixed": [(name, repr(value)) for name, value in _own_options(rule).items() if name not in (*options, *usual)],
        "takesL1": len(update) == 4,
        "update": Code(f"({arguments}, out) => {{ {unpack}{' '.join(lines)} {stores}}}"),
        "explain": Code(f"({arguments}) => {{ {unpack}return [{', '.join(_explanations(*update[:3]))}]; }}"),
        "stableRate": _function("curvature, options", limit, before=unpack) if limit else None,
    }


def _function(arguments: str, results: Sequence[Expression], as_list: bool = False, before: str = "") -> Code:
    lines, names = statements(results, JAVASCRIPT)
    returned = f"[{', '.join(names)}]" if as_list else names[0]
    return Code(f"({arguments}) => {{ {before}{' '.join(lines)} return {returned}; }}")


def _explanations(*update: Expression) -> Iterator[str]:
    """For the new m, the new v and the step: code that gives its formula as text, for the branch that is taken."""
    step, m, v = map(_simplifier(), update)
    names: dict[Expression, str] = {}

    def text(expression: Expression) -> str:
        if expression.operation != "where":
            return literal(written(expression, _FOR_READERS, names))
        condition, yes, no = expression.operands
        return f"({written(condition, JAVASCRIPT)} ? {text(yes)} : {text(no)})"

    for result, name in (m, "new_m"), (v, "new_v"), (step, "step"):
        yield text(result)
        names |= {branch: name for branch in _branches(result) if branch.operands}


def _branches(expression: Expression) -> list[Expression]:
    sides = expression.operands[1:] if expression.operation == "where" else ()
    return [expression, *(branch for side in sides for branch in _branches(side))]


def _simplifier() -> Callable[[Expression], Expression]:
    """Undoes what formulas do only for speed or safety: a × (1 / b) reads a / b, and a negligible term is dropped."""

    @cache
    def simplified(expression: Expression) -> Expression:
        operands = tuple(map(simplified, expression.operands))
        match expression.operation, operands:
            case "add", (left, Expression("number", _, text)) if abs(float(text)) < _NEGLIGIBLE:
                return left
            case "multiply", (left, Expression("divide", (Expression("number", _, "1.0" | "-1.0" as one), right))):
                return Expression("divide", (left if one == "1.0" else negated(left), right))
        return Expression(expression.operation, operands, expression.text)

    def negated(expression: Expression) -> Expression:
        if expression.operation in ("multiply", "divide"):
            return Expression(expression.operation, (negated(expression.operands[0]), expression.operands[1]))
        return Expression("negative", (expression,))

    return simplified
