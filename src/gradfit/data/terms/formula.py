"""R's formula notation: from a formula's tree to its list of terms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from gradfit.data.terms.arithmetic import ArithmeticReader
from gradfit.data.terms.calls import BUILDERS, FactorCall, checked_options
from gradfit.data.terms.expressions import column
from gradfit.data.terms.grammar import operations, parse_tree
from gradfit.errors import InputError
from gradfit.output.wording import option

MAX_PRODUCTS, MAX_FACTORS, MAX_EXPANDED = 10_000, 8, 20_000
_MOST_CROSSINGS = 1_000_000  # pairs of terms, in the whole formula. Many pairs may give the same product.

Product: TypeAlias = tuple[FactorCall, ...]
_Terms: TypeAlias = dict[frozenset[FactorCall], None]  # an ordered set


@dataclass(frozen=True)
class Formula:
    """Its terms are expanded, and in R's order: single factors first, then products of two, and so on.

    named: the columns that it spells out, and doesn't merely reach through the dot.
    """

    terms: tuple[Product, ...]
    response: FactorCall | None = None
    absorbed: tuple[Product, ...] = ()
    offsets: tuple[FactorCall, ...] = ()
    intercept: bool = True
    named: frozenset[str] = frozenset()
    text: str | None = None

    @classmethod
    def of_columns(cls, names: Iterable[str]) -> Formula:
        return cls(tuple((FactorCall(name, "value", column(name)),) for name in names))

    @functools.cached_property
    def calls(self) -> tuple[FactorCall, ...]:
        """Each factor and offset once."""
        return (*dict.fromkeys(call for term in (*self.terms, *self.absorbed) for call in term), *self.offsets)


def parse_formula(text: str, find: Callable[[str], str], dot: Sequence[str]) -> Formula:
    """``find`` gives the table's own spelling of a name, or raises. ``dot`` are the columns that "." may stand for."""
    return _Reader(text, find, dot).formula()


class _Reader(ArithmeticReader):
    def __init__(self, text: str, find: Callable[[str], str], dot: Sequence[str]) -> None:
        super().__init__(text, find)
        self._dot = dot
        self._order: dict[FactorCall, tuple[int, FactorCall]] = {}  # each factor's first place and spelling
        self._offsets: list[FactorCall] = []
        self._intercept, self._absorbing, self._crossings = True, False, 0

    def formula(self) -> Formula:
        left, right = parse_tree(self._text).children
        response = None if left is None else self._response(left)
        self._dot = [name for name in self._dot if name not in self._named]
        absorbed: _Terms = {}
        if right.data == "either":
            right, _, after, *more = right.children
            if more:
                raise self._fault(more[-1], "a formula takes one bar. Join the absorbed categories with +")
            self._absorbing = True
            absorbed, self._absorbing = self._terms(after), False
        # A column that is absorbed, an offset or free text has its part already, so the dot leaves it out.
        for node in right.find_data("call"):
            if node.children[0] in ("offset", "text") and node.children[1].children:
                self._value(node.children[1].children[0])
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

    def _response(self, node: Any) -> FactorCall:
        if node.data == "call" and node.children[0] == "cbind":
            raise self._fault(node, f"name the successes alone, and their total with {option('trials')}")
        call = self._factor(node) if node.data in ("call", "name") else self._value(node)
        if call.function not in ("value", "C"):
            raise self._fault(node, "the target must be one column, or arithmetic on columns")
        return call

    def _terms(self, node: Any) -> _Terms:
        match node.data:
            case "group":
                return self._terms(node.children[0])
            case "dot":
                return self._single(FactorCall(name, "value", column(name)) for name in self._dot)
            case "sum":
                return self._sum([("+", node.children[0]), *operations(node)])
            case "signed" | "number":
                return self._sum([("+", node)])
            case "power" if not self._absorbing:
                return self._power(node)
            case "product" | "cross" | "power":  # after the bar, fixest writes a:b as a^b
                terms = self._terms(node.children[0])
                for symbol, operand in operations(node):
                    left = {frozenset[FactorCall]().union(*terms): None} if symbol == "/" else terms
                    right = self._multiplied(operand)
                    kept = terms | right if symbol == "*" else terms if symbol == "/" else {}
                    self._multiplied(node.children[0], terms)
                    terms = kept | self._crossed(node, left, right)
                return terms
            case "call" if node.children[0] == "offset" and not self._absorbing:
                self._offsets.append(
                    FactorCall(self._typed(node), "value", self._arithmetic(self._arguments(node, 1)[0]))
                )
                return {}
            case "call" | "name":
                return self._single([self._factor(node)])
            case "either" if node.children[0].data == "number":
                raise self._fault(
                    node,
                    "gradfit fits no random effects. Absorb the groups, as in y ~ x | group, or add C(group) "
                    "with an l2 penalty on that term",
                )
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
            self._crossings += len(right)
            if len(products) > MAX_PRODUCTS or self._crossings > _MOST_CROSSINGS:
                raise self._fault(node, f"it expands past the limit of {MAX_PRODUCTS:,} terms")
        if max(map(len, products), default=0) > MAX_FACTORS:
            raise self._fault(node, f"a product can have at most {MAX_FACTORS} factors")
        if any(len(term) > 1 and call.function == "text" for term in products for call in term):
            raise self._fault(node, "text() can't be multiplied by another term")
        return products

    def _single(self, calls: Iterable[FactorCall]) -> _Terms:
        return {frozenset([self._order.setdefault(call, (len(self._order), call))[1]]): None for call in calls}

    def _factor(self, node: Any) -> FactorCall:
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
            call = FactorCall(self._typed(node), function, expression, options)
        else:
            call = self._value(node)
            if function in ("month", "weekday", "hour"):
                call = FactorCall(call.name, "C", call.expression)
        if self._absorbing and call.function not in ("value", "C", "cut"):
            raise self._fault(node, "only categories can stand after the bar")
        return FactorCall(call.name, "C", call.expression) if self._absorbing and call.function == "value" else call
