"""R's formula notation. Lark parses the text, and the tree is then read as terms or, within a call, as arithmetic."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from gradfit.data.terms.calls import BUILDERS, Call, checked_options, term_fault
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
from gradfit.data.types.convert import level_of
from gradfit.data.types.dates import parse_date
from gradfit.errors import InputError
from gradfit.output.wording import listed, option, shown

if TYPE_CHECKING:
    from lark import Lark, Tree

MAX_LENGTH, MAX_PRODUCTS, MAX_FACTORS, MAX_EXPANDED = 100_000, 10_000, 8, 20_000

_GRAMMAR = r"""
    start: [either] "~" either
    !?either: both ("|" both)*
    !?both: comparison ("&" comparison)*
    !?comparison: sum (("<" | "<=" | ">" | ">=" | "==" | "!=") sum)?
    !?sum: product (("+" | "-") product)*
    !?product: cross (("*" | "/") cross)*
    !?cross: unary (":" unary)*
    !?unary: ("+" | "-") unary -> signed | power
    !?power: atom (("^" | "**") unary)?
    ?atom: NUMBER -> number | STRING -> string | NAME -> name | QUOTED -> name | "." -> dot
        | NAME "(" arguments ")" -> call | "[" arguments "]" -> list | "(" either ")" -> group
    arguments: (argument ("," argument)*)?
    ?argument: either | NAME "=" either -> keyword
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    NAME: /\.?([A-Za-z_]|[^\x00-\x7f\s])([A-Za-z0-9_.]|[^\x00-\x7f\s])*/
    QUOTED: /`([^`]|``)+`/
    STRING: /"[^"]*"|'[^']*'/
    %ignore /\s+/
"""
_UNQUOTED = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')|[^`"']+""")
_NARROW = str.maketrans("～（）［］，：＋－−＊／＾＝｜＜＞", "~()[],:+--*/^=|<>")  # as a Chinese keyboard types them
_WORDS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}
_NUMBERS = {"Inf": math.inf, "inf": math.inf, "pi": math.pi}
_SYNONYMS = {"factor": "C", "as.factor": "C", "minimum": "pmin", "maximum": "pmax", "power": "^"}

Product: TypeAlias = tuple[Call, ...]
_Terms: TypeAlias = dict[frozenset[Call], None]  # an ordered set


@dataclass(frozen=True)
class Formula:
    """Its terms are expanded, and in R's order: single factors first, then products of two, and so on.

    named: the columns that it spells out, and doesn't merely reach through the dot.
    """

    terms: tuple[Product, ...]
    response: Call | None = None
    absorbed: tuple[Product, ...] = ()
    offsets: tuple[Call, ...] = ()
    intercept: bool = True
    named: frozenset[str] = frozenset()
    text: str | None = None

    @classmethod
    def of_columns(cls, names: Iterable[str]) -> Formula:
        return cls(tuple((Call(name, "value", column(name)),) for name in names))

    @functools.cached_property
    def calls(self) -> tuple[Call, ...]:
        """Each factor and offset once."""
        return (*dict.fromkeys(call for term in (*self.terms, *self.absorbed) for call in term), *self.offsets)


def has_tilde(text: object) -> bool:
    return isinstance(text, str) and ("~" in text or "～" in text)


def names_in(text: str) -> list[str]:
    """Whatever may be a column's name, for use before the table's header is known."""
    return [_unquoted(node.children[0]) for node in _tree(text).find_data("name")]


def parse_formula(text: str, find: Callable[[str], str], dot: Sequence[str]) -> Formula:
    """``find`` gives the table's own spelling of a name, or raises. ``dot`` are the columns that "." may stand for."""
    return _Reader(text, find, dot).formula()


@functools.cache
def _parser() -> Lark:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


@functools.lru_cache(8)
def _tree(text: str) -> Tree[Any]:
    from lark import UnexpectedInput

    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    try:
        tree = _parser().parse(_UNQUOTED.sub(lambda found: found[1] or found[0].translate(_NARROW), text))
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", "") == "$END":
            lacks = "a bracket or a term is missing at its end" if has_tilde(text) else "it has no ~"
            raise InputError(f"The formula {shown(text)} is incomplete: {lacks}. An example is y ~ a + b.") from None
        raise InputError(
            f"The formula can't be read from {shown(text[error.pos_in_stream :])} on. Join terms with + or *, and put "
            "a name that has spaces or symbols in backticks, as in `unit price`."
        ) from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in getattr(node, "children", ())]
    if level:
        raise InputError(f"The formula is nested too deeply. The limit is {MAX_DEPTH} levels.")
    return tree


def _unquoted(token: Any) -> str:
    return token[1:-1].replace("``", "`") if token.type == "QUOTED" else str(token)


def _operations(node: Any) -> Iterable[tuple[str, Any]]:
    """After a chain's first operand, each operator with the next."""
    return zip(node.children[1::2], node.children[2::2], strict=True)


class _Reader:
    def __init__(self, text: str, find: Callable[[str], str], dot: Sequence[str]) -> None:
        self._text, self._find, self._dot = text, find, dot
        self._order: dict[Call, tuple[int, Call]] = {}  # each factor's place and spelling where it first appears
        self._named: set[str] = set()
        self._offsets: list[Call] = []
        self._intercept, self._absorbing = True, False

    def formula(self) -> Formula:
        left, right = _tree(self._text).children
        response = None if left is None else self._response(left)
        self._dot = [name for name in self._dot if name not in self._named]
        absorbed: _Terms = {}
        if right.data == "either":
            right, _, after, *more = right.children
            if more:
                raise self._fault(more[-1], "a formula takes one bar. Join the absorbed categories with +")
            self._absorbing = True
            absorbed, self._absorbing = self._terms(after), False
        for node in right.find_data("call"):
            if node.children[0] == "offset":
                self._named.update(columns_of(self._arithmetic(self._arguments(node, 1)[0])))
        self._dot = [name for name in self._dot if name not in self._named]
        terms = sorted(self._products(self._terms(right)), key=len)
        width = sum(math.prod(call.width for call in term) for term in terms if len(term) > 1 or term[0].width > 1)
        if width > MAX_EXPANDED:
            raise InputError(
                f"The formula's curves and products expand to {width:,} columns, and the limit is {MAX_EXPANDED:,}."
            )
        offsets, intercept = tuple(self._offsets), self._intercept
        return Formula(
            tuple(terms), response, self._products(absorbed), offsets, intercept, frozenset(self._named), self._text
        )

    def _products(self, terms: _Terms) -> tuple[Product, ...]:
        return tuple(tuple(call for _, call in sorted(map(self._order.__getitem__, term))) for term in terms)

    def _response(self, node: Any) -> Call:
        if node.data == "call" and node.children[0] == "cbind":
            raise self._fault(node, f"name the successes alone, and their total with {option('trials')}")
        call = self._factor(node) if node.data in ("call", "name") else self._value(node)
        if call.function not in ("value", "C"):
            raise self._fault(node, "the target must be one column, or arithmetic on columns")
        return call

    # Terms

    def _terms(self, node: Any) -> _Terms:
        match node.data:
            case "group":
                return self._terms(node.children[0])
            case "dot":
                return self._single(Call(name, "value", column(name)) for name in self._dot)
            case "sum":
                return self._sum([("+", node.children[0]), *_operations(node)])
            case "signed" | "number":
                return self._sum([("+", node)])
            case "power" if not self._absorbing:
                return self._power(node)
            case "product" | "cross" | "power":  # after the bar, fixest writes a:b as a^b
                terms = self._terms(node.children[0])
                for symbol, operand in _operations(node):
                    left = {frozenset[Call]().union(*terms): None} if symbol == "/" else terms
                    right = self._multiplied(operand)
                    kept = terms | right if symbol == "*" else terms if symbol == "/" else {}
                    self._multiplied(node.children[0], terms)
                    terms = kept | self._crossed(node, left, right)
                return terms
            case "call" if node.children[0] == "offset" and not self._absorbing:
                self._offsets.append(Call(self._typed(node), "value", self._arithmetic(self._arguments(node, 1)[0])))
                return {}
            case "call" | "name":
                return self._single([self._factor(node)])
        raise self._fault(node, f"this is no term. For arithmetic or a comparison, write I({self._typed(node)[:60]})")

    def _multiplied(self, node: Any, terms: _Terms | None = None) -> _Terms:
        terms = self._terms(node) if terms is None else terms
        if not terms and node.data != "dot":
            raise self._fault(node, "only columns and their functions can be multiplied. For arithmetic, use I(...)")
        return terms

    def _sum(self, operands: list[tuple[str, Any]]) -> _Terms:
        terms: _Terms = {}
        for symbol, node in operands:
            adding = symbol == "+"
            while node.data == "signed":
                adding, node = adding == (node.children[0] == "+"), node.children[1]
            if node.data == "number":
                if self._absorbing or float(node.children[0]) not in (0, 1):
                    raise self._fault(
                        node, "a number is no term. 0 removes the intercept, and arithmetic goes in I(...)"
                    )
                self._intercept = adding == (float(node.children[0]) == 1)
            elif adding:
                terms |= self._terms(node)
            else:
                offsets = len(self._offsets)
                for term in self._terms(node):
                    terms.pop(term, None)
                if len(self._offsets) > offsets:
                    raise self._fault(node, "an offset can only be added. To subtract a column, write offset(-x)")
        return terms

    def _power(self, node: Any) -> _Terms:
        base, _, exponent = node.children
        terms, order = self._terms(base), self._literal(exponent)
        if len(terms) == 1:  # R would quietly fit x alone
            raise self._fault(
                node, f"in a formula, a power crosses terms. For a number's power, use I({self._typed(node)})"
            )
        if type(order) is not float or not order.is_integer() or order < 1:
            raise self._fault(node, "the power must be a whole number, 1 or more")
        found = terms
        for _ in range(min(int(order), len(terms)) - 1):
            found = found | self._crossed(node, found, terms)
        return found

    def _crossed(self, node: Any, left: _Terms, right: _Terms) -> _Terms:
        products: _Terms = {}
        for one in left:
            products |= dict.fromkeys(one | other for other in right)
            if len(products) > MAX_PRODUCTS:
                raise self._fault(node, f"it expands past the limit of {MAX_PRODUCTS:,} terms")
        if max(map(len, products), default=0) > MAX_FACTORS:
            raise self._fault(node, f"a product can have at most {MAX_FACTORS} factors")
        if any(len(term) > 1 and call.function == "text" for term in products for call in term):
            raise self._fault(node, "text() can't be multiplied by another term")
        return products

    def _single(self, calls: Iterable[Call]) -> _Terms:
        return {frozenset([self._order.setdefault(call, (len(self._order), call))[1]]): None for call in calls}

    # Factors

    def _factor(self, node: Any) -> Call:
        function = self._function(node) if node.data == "call" else "value"
        if function in BUILDERS:
            if not node.children[1].children:
                raise self._fault(node, "name a column")
            first, *rest = node.children[1].children
            keywords = {str(each.children[0]): each.children[1] for each in rest if each.data == "keyword"}
            others = [self._literal(each) for each in rest if each.data != "keyword"]
            keywords = {key: self._literal(value) for key, value in keywords.items()}
            expression = self._value(first).expression
            try:
                options = checked_options(function, expression, others, keywords)
            except InputError as error:
                raise self._fault(node, str(error)) from None
            call = Call(self._typed(node), function, expression, options)
        else:
            call = self._value(node)
            if function in ("month", "weekday", "hour"):
                call = Call(call.name, "C", call.expression)
        if self._absorbing and call.function not in ("value", "C", "cut"):
            raise self._fault(node, "only categories can stand after the bar")
        return Call(call.name, "C", call.expression) if self._absorbing and call.function == "value" else call

    def _value(self, node: Any) -> Call:
        expression = self._arithmetic(node)
        if not (names := columns_of(expression)):
            raise self._fault(node, "it uses no column")
        self._named.update(names)
        return Call(names[0] if node.data == "name" else self._typed(node), "value", expression)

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

    # Arithmetic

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
                for symbol, operand in _operations(node):
                    found = (str(symbol).replace("**", "^"), found, self._arithmetic(operand))
                    if _depth(found) > MAX_DEPTH:
                        raise self._fault(node, f"it has too many steps. The limit is {MAX_DEPTH}")
                return found
        raise self._fault(node, "this is not a number, a column or arithmetic on them")

    def _name(self, node: Any) -> Expression:
        name = _unquoted(node.children[0])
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
