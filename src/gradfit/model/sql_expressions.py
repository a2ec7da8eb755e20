"""A table's columns, and arithmetic on them, in SQL. What has no value in Python is NULL, and never an error."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from sqlglot import exp

from gradfit.data.terms.encoding import Encoding, Variable
from gradfit.data.terms.expressions import COMPARISONS, Expression
from gradfit.data.types.numerals import Markers
from gradfit.data.types.spellings import as_word
from gradfit.errors import InputError
from gradfit.output.wording import shown

Sql: TypeAlias = exp.Expr
_BINARY: dict[str, Any] = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul, "/": functools.partial(exp.Div, typed=True)}
_BINARY |= {"<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE, "==": exp.EQ, "!=": exp.NEQ}
_BINARY |= {"&": exp.And, "|": exp.Or}
_JULIAN_1970 = 2440587.5
_NUMERAL = "^[-+]?[0-9]{1,30}([.][0-9]{0,30})?([eE][-+]?[0-9]{1,2})?$"
_FLAT_SUM = 50  # SQLite limits how deep an expression is, so longer sums are grouped


def literal(value: Any) -> Sql:
    if isinstance(value, str):
        if "\0" in value:
            raise InputError(f"SQL can't hold the NUL character in {shown(value)}.")
        return exp.Literal.string(value)
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    # With an exponent, a number is a float. Without one it would be a decimal, which can overflow.
    text = repr(abs(value))
    number = exp.Literal(this=text + "e0" * (isinstance(value, float) and "e" not in text), is_string=False)
    return exp.Neg(this=number) if value < 0 else number


def named(name: str) -> Sql:
    """A column of the user's table. Without the table's alias, SQLite would take a missing column's name for text."""
    return exp.Column(this=exp.to_identifier(name, quoted=True), table=exp.to_identifier("source"))


def _own(node: Sql) -> Sql:
    """A node can have only one parent."""
    return node if node.parent is None else node.copy()


def _operand(node: Sql) -> Sql:
    return exp.Paren(this=_own(node)) if isinstance(node, exp.Binary | exp.Not) else _own(node)


def binary(symbol: str, left: Sql, right: Sql) -> Sql:
    node = _BINARY[symbol](this=_operand(left))
    node.set("expression", _operand(right))
    return node


def function(name: str, *arguments: Sql) -> Sql:
    return exp.func(name, *map(_own, arguments), copy=False)


def case(branches: Sequence[tuple[Sql, Sql]], otherwise: Sql | None = None, of: Sql | None = None) -> Sql:
    if not branches:
        return exp.Null() if otherwise is None else _own(otherwise)
    node = exp.Case(this=of and _own(of), ifs=[exp.If(this=_own(test), true=_own(then)) for test, then in branches])
    node.set("default", otherwise and _own(otherwise))
    return node


def is_known(value: Sql) -> Sql:
    return exp.Not(this=exp.Is(this=_operand(value), expression=exp.Null()))


def summed(parts: Sequence[Sql]) -> Sql:
    if len(parts) > _FLAT_SUM:
        return summed([exp.Paren(this=summed(parts[at : at + _FLAT_SUM])) for at in range(0, len(parts), _FLAT_SUM)])
    total = _own(parts[0])
    for part in parts[1:]:
        total = exp.Add(this=total, expression=_own(part) if isinstance(part, exp.Mul) else _operand(part))
    return total


def folded(text: Sql) -> Sql:
    """In lower case, and without a closing full stop."""
    return exp.Trim(this=function("lower", text), expression=literal("."), position="TRAILING")


def _cast(value: Sql, kind: str) -> Sql:
    return exp.Cast(this=_own(value), to=exp.DataType.build(kind))


def _as_number(test: Sql) -> Sql:
    return case([(test, literal(1.0)), (exp.Not(this=_operand(test)), literal(0.0))])


def _where(symbol: str, x: Sql, bound: float) -> Sql:
    return case([(binary(symbol, x, literal(bound)), x)])


def _remainder(x: Sql, divisor: float) -> Sql:
    return binary("-", x, binary("*", literal(divisor), function("floor", binary("/", x, literal(divisor)))))


class Reader:
    """``add`` makes a value a column of the query's first step, and gives that column."""

    def __init__(self, encoding: Encoding, dialect: str, add: Callable[[Sql], Sql]) -> None:
        self._dialect, self._add, self._markers = dialect, add, Markers(encoding.na)
        self._variables = {variable.name: variable for variable in encoding.variables}
        self._raw = functools.cache(lambda name: add(self._number(self._variables.get(name, Variable(name)))))
        self.text = functools.cache(self._text)

    def computed(self, expression: Expression) -> Sql:
        if _size(expression) > 100_000:
            raise InputError("A term of the formula is nested too deeply to be written in SQL.")
        match expression:
            case ("constant", value):
                return literal(value)
            case ("column", name):
                fill = self._variables[name].fill if name in self._variables else None
                return _own(self._raw(name)) if fill is None else function("coalesce", self._raw(name), literal(fill))
            case ("missing", name):
                return case([(is_known(self._raw(name)), literal(0.0))], literal(1.0))
            case ("is", name, level):
                words = dict.fromkeys([level, as_word(level), f"{level}.0"])
                return _as_number(
                    binary(
                        "|",
                        binary("==", self.text(name), literal(level)),
                        folded(self.text(name)).isin(*map(literal, words)),
                    )
                )
            case ("bin", inner, right, *breaks):
                x = self.computed(inner)
                tests = [binary("<=" if right else "<", x, literal(end)) for end in breaks] + [is_known(x)]
                return case([(test, literal(float(at))) for at, test in enumerate(tests)])
            case (operation, left, right):
                return self._of_two(operation, self.computed(left), self.computed(right), right)
        return self._of_one(expression[0], self.computed(expression[1]))

    def _of_two(self, operation: str, left: Sql, right: Sql, exponent: Expression) -> Sql:
        zero = literal(0.0)
        if operation in COMPARISONS:
            return _as_number(binary(operation, left, right))
        if operation in ("&", "|"):
            test = _as_number(binary(operation, binary("!=", left, zero), binary("!=", right, zero)))
            return case([(is_known(binary("+", left, right)), test)])
        if operation in ("pmin", "pmax"):
            first = binary("<=" if operation == "pmin" else ">=", left, right)
            return case([(first, left), (exp.Not(this=_operand(first)), right)])
        if operation == "^":
            power = exp.Pow(this=_operand(left), expression=_operand(right))
            if exponent[0] == "constant" and exponent[1] >= 0 and exponent[1].is_integer():
                return power
            whole = binary("&", binary("<", left, zero), binary("==", right, function("floor", right)))
            of_zero = binary("&", binary("==", left, zero), binary(">=", right, zero))
            return case([(binary("|", binary(">", left, zero), binary("|", whole, of_zero)), power)])
        return binary(operation, left, function("nullif", right, zero) if operation == "/" else right)

    def _of_one(self, operation: str, x: Sql) -> Sql:
        if operation.startswith("log"):
            natural = function("ln", _where(">", binary("+", literal(1.0), x) if operation == "log1p" else x, 0.0))
            base = {"log2": 2.0, "log10": 10.0}.get(operation)
            return binary("/", natural, function("ln", _cast(literal(base), "DOUBLE"))) if base else natural
        if operation == "sqrt":
            return function("sqrt", _where(">=", x, 0.0))
        if operation == "exp":
            return case([(binary("<", x, literal(-700.0)), literal(0.0))], function("exp", _where("<", x, 709.78)))
        if operation in ("abs", "sin", "cos", "floor"):
            return function(operation, x)
        x = binary("+", x, literal(0.5 / 86400))  # to the nearest second
        if operation == "hour":
            return _remainder(function("floor", binary("*", x, literal(24.0))), 24.0)
        days = function("floor", x)
        if operation == "weekday":
            return binary("+", literal(1.0), _remainder(binary("+", days, literal(3.0)), 7.0))
        if self._dialect == "sqlite":
            pattern, julian = literal("%Y" if operation == "year" else "%m"), binary("+", days, literal(_JULIAN_1970))
            return _cast(exp.Anonymous(this="STRFTIME", expressions=[pattern, julian]), "DOUBLE")
        date = binary("+", _cast(literal("1970-01-01"), "DATE"), _cast(days, "INT"))
        return _cast(exp.Extract(this=exp.var(operation.upper()), expression=date), "DOUBLE")

    def _text(self, name: str) -> Sql:
        return self._add(function("coalesce", function("trim", _cast(named(name), "TEXT")), literal("")))

    def number_in_text(self, name: str) -> Sql:
        """The value of a cell that may hold any text, or NULL."""
        text = function("trim", _cast(named(name), "TEXT"))
        if self._dialect == "sqlite":  # its text of a float is rounded, and it casts other text to 0
            value = _cast(named(name), "DOUBLE")
            return self._add(case([(binary("==", value, named(name)), value)]))
        if self._dialect in ("postgres", "mysql"):  # these have no TRY_CAST
            numeral = exp.RegexpLike(this=text, expression=literal(_NUMERAL))
            return self._add(case([(numeral, _cast(text, "DOUBLE"))]))
        return self._add(exp.TryCast(this=text, to=exp.DataType.build("DOUBLE")))

    def _number(self, variable: Variable) -> Sql:
        cell, sqlite = named(variable.name), self._dialect == "sqlite"
        if variable.kind == "boolean":
            words = {"true": 1.0, "1": 1.0, "1.0": 1.0, "false": 0.0, "0": 0.0, "0.0": 0.0}
            branches = [(literal(word), literal(value)) for word, value in words.items()]
            return _cast(case(branches, None, function("lower", _cast(cell, "TEXT"))), "DOUBLE")
        if variable.kind != "number":
            unit, kind, origin = (
                (86400.0, "TIMESTAMP", "1970-01-01") if variable.kind == "date" else (3600.0, "TIME", "00:00")
            )
            if not sqlite:
                return binary("/", _cast(exp.TimeToUnix(this=_cast(cell, kind)), "DOUBLE"), literal(unit))
            days = binary(
                "-",
                *(
                    exp.Anonymous(this="JULIANDAY", expressions=[each])
                    for each in (_cast(cell, "TEXT"), literal(origin))
                ),
            )
            return binary(
                "/", exp.Anonymous(this="ROUND", expressions=[binary("*", days, literal(864e5))]), literal(unit * 1000)
            )
        value = _cast(cell, "DOUBLE")
        if sqlite:  # it would cast any other text to 0
            value = case([(binary("==", value, cell), value)])
        elif self._dialect in ("duckdb", "postgres"):
            value = function("nullif", value, _cast(literal("NaN"), "DOUBLE"))
        for marker in self._markers.numbers:
            value = function("nullif", value, literal(marker))
        return value


def _size(expression: Expression) -> int:
    """Roughly, in SQL, where a test of a function's domain repeats its argument."""
    inner = sum(_size(each) for each in expression if isinstance(each, tuple))
    return 1 + inner * (1 if expression[0] in ("+", "-", "*", "/") else 3)
