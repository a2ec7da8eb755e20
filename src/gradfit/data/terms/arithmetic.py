"""Reading the parts of a formula's tree that are arithmetic or options, and not terms."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

from gradfit.data.terms.calls import BUILDERS, FactorCall, term_fault
from gradfit.data.terms.expressions import (
    CALENDAR,
    FUNCTIONS,
    MAX_DEPTH,
    OPERATIONS,
    Expression,
    column,
    columns_of,
    constant,
)
from gradfit.data.terms.grammar import operations, unquoted
from gradfit.data.types.convert import level_of
from gradfit.data.types.dates import parse_date
from gradfit.errors import InputError
from gradfit.output.wording import listed, shown

_WORDS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}
_NUMBERS = {"Inf": math.inf, "inf": math.inf, "pi": math.pi}
_SYNONYMS = {"factor": "C", "as.factor": "C", "minimum": "pmin", "maximum": "pmax", "power": "^"}


class ArithmeticReader:
    """``find`` gives the table's own spelling of a name, or raises. The names that were met are kept."""

    def __init__(self, text: str, find: Callable[[str], str]) -> None:
        self._text, self._find = text, find
        self._named: set[str] = set()

    def _value(self, node: Any) -> FactorCall:
        expression = self._arithmetic(node)
        if not (names := columns_of(expression)):
            raise self._fault(node, "it uses no column")
        self._named.update(names)
        return FactorCall(names[0] if node.data == "name" else self._typed(node), "value", expression)

    def _function(self, node: Any) -> str:
        name = str(node.children[0]).removeprefix("np.")
        return _SYNONYMS.get(name, name)

    def _arguments(self, node: Any, count: int) -> list[Any]:
        arguments = node.children[1].children
        if len(arguments) != count or any(each.data == "keyword" for each in arguments):
            raise self._fault(
                node, f"{node.children[0]}() takes {('one value', 'two values')[count - 1]}, without names"
            )
        return arguments

    def _literal(self, node: Any) -> Any:
        """An option's value: a number, text, a truth value, or a tuple of them."""
        match node.data:
            case "number":
                return float(node.children[0])
            case "string":
                return str(node.children[0][1:-1])
            case "name" if node.children[0] in _WORDS | _NUMBERS:
                return (_WORDS | _NUMBERS)[node.children[0]]
            case "signed" if type(value := self._literal(node.children[1])) is float:
                return -value if node.children[0] == "-" else value
            case "list" | "call" if node.data == "list" or node.children[0] == "c":
                return tuple(map(self._literal, node.children[-1].children))
        raise self._fault(node, "an option must be a number, quoted text, True, False or a list such as [20, 40]")

    def _arithmetic(self, node: Any) -> Expression:
        first: Any = node.children[0] if node.children else None
        match node.data:
            case "group":
                return self._arithmetic(first)
            case "number" if math.isfinite(float(first)):
                return constant(float(first))
            case "string" if (days := parse_date(first[1:-1], None)) is not None:
                return constant(days)
            case "name":
                return self._name(node)
            case "signed":
                inner, sign = self._arithmetic(node.children[1]), -1 if first == "-" else 1
                return constant(sign * inner[1]) if inner[0] == "constant" else ("*", constant(sign), inner)
            case "call":
                return self._applied(node)
            case "comparison" if node.children[1] in ("==", "!=") and (test := self._level_test(node)):
                return test if node.children[1] == "==" else ("==", test, constant(0))
            case "either" | "both" | "comparison" | "sum" | "product" | "power":
                found = self._arithmetic(first)
                for symbol, operand in operations(node):
                    found = (str(symbol).replace("**", "^"), found, self._arithmetic(operand))
                    if _depth(found) > MAX_DEPTH:
                        raise self._fault(node, f"it has too many steps. The limit is {MAX_DEPTH}")
                return found
        raise self._fault(node, "this is not a number, a column or arithmetic on them")

    def _name(self, node: Any) -> Expression:
        name = unquoted(node.children[0])
        try:
            return column(self._find(name))
        except InputError as error:
            if name == "pi" or name in _WORDS:
                return constant(self._literal(node))
            raise InputError(f"In the formula, {error}") from None

    def _applied(self, node: Any) -> Expression:
        function = self._function(node)
        if function == "I":
            return self._arithmetic(self._arguments(node, 1)[0])
        if function == "log" and len(arguments := node.children[1].children) == 2:
            base = arguments[1].children[1] if arguments[1].data == "keyword" else arguments[1]
            return ("/", ("log", self._arithmetic(arguments[0])), ("log", self._arithmetic(base)))
        if function in OPERATIONS:
            return (function, *map(self._arithmetic, self._arguments(node, OPERATIONS[function].arity)))
        if function in (*BUILDERS, "offset"):
            raise self._fault(node, f"{function}() makes a term, so it can't stand within another function")
        with contextlib.suppress(InputError):  # a heading such as weight(kg)
            return column(self._find(self._typed(node)))
        known = listed(["I", *BUILDERS, "offset", *FUNCTIONS, *CALENDAR], 30)
        raise self._fault(node, f"there is no function {shown(function)}. The functions are {known}")

    def _level_test(self, node: Any) -> Expression | None:
        sides = {side.data: side for side in node.children[::2]}
        if sides.keys() != {"name", "string"} or parse_date(self._literal(sides["string"]), None) is not None:
            return None
        name = self._value(sides["name"]).name
        return ("is", name, level_of(self._literal(sides["string"])))

    def _typed(self, node: Any) -> str:
        return " ".join(self._text[node.meta.start_pos : node.meta.end_pos].splitlines())

    def _fault(self, node: Any, reason: str) -> InputError:
        return term_fault(self._typed(node), reason)


def _depth(expression: Expression) -> int:
    return 1 + max((_depth(each) for each in expression if isinstance(each, tuple)), default=0)
