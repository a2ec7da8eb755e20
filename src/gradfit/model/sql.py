"""A model as a SQL query. It is built as a SQLGlot tree, so that names and levels are always quoted as text.

The query goes in steps: it reads the columns, computes the factors, adds up the terms, and applies the link.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlglot import exp
from sqlglot.dialects.dialect import Dialects

from gradfit.data.readers.names import MAX_COLUMNS, split_names
from gradfit.data.terms.encoding import Encoding
from gradfit.data.terms.factors import Categorical, Category, Number, Numeric, Polynomial, Spline
from gradfit.data.terms.term import Term
from gradfit.data.types.numerals import Markers
from gradfit.engine.arrays import Array
from gradfit.errors import DivergedError, InputError
from gradfit.model.sql_expressions import Reader, Sql, binary, case, folded, function, is_known, literal, named, summed
from gradfit.options import several
from gradfit.output.wording import listed, option, shown

if TYPE_CHECKING:
    from gradfit.model.result import Model

_MOST_BRANCHES = 200  # a CASE tries them in turn, so a longer lookup is a join
_MOST_SCORE = 700.0  # PostgreSQL refuses an exponential that overflows or underflows
_ROW = "gradfit_row"
_DAY = re.compile(r"(\d{4}-\d\d-\d\d)( 00:00:00)?")
_FRACTION = re.compile(r"-?\d+\.\d+(e[-+]\d+)?")
_DIALECT_NAMES = {"postgresql": "postgres", "sqlite3": "sqlite"}


def to_sql(model: Model, table: str, dialect: str, keep: Any = ()) -> str:
    encoding, dialect = _exportable(model), _known_dialect(dialect)
    if not isinstance(table, str) or not table.strip("."):
        raise InputError(f"{option('table')} must be the name of a table, not {table!r}.")
    kept = list(dict.fromkeys(part.strip() for name in several(keep) for part in split_names(str(name))))
    query = _Query(encoding, dialect, table, kept)
    return query.finished(_outputs(model, query)).sql(dialect=dialect, pretty=True, copy=False)


def _exportable(model: Model) -> Encoding:
    if model.status == "diverged":
        raise DivergedError(f"This model can't predict. {model.message}")
    encoding = model.encoding
    if (encoding and encoding.indices) or (not encoding and len(model.column_names) > MAX_COLUMNS):
        raise InputError("SQL needs a table's columns, but this model was fitted to sparse rows.")
    encoding = encoding or Encoding.of_numbers(model.column_names)
    if texts := [shown(term.name) for term in encoding.terms if term.text]:
        raise InputError(f"Text terms can't be written in SQL: {listed(texts)}. Use predict, or fit without them.")
    for role in ("offset", "exposure"):
        if getattr(model, role) and not getattr(encoding, role):
            raise InputError(f"The model's {role} was given as values. For SQL, fit with the name of its column.")
    if model.classes is None and model.loss_function.link_name not in _INVERSE_LINKS:
        raise InputError(f"SQL has no function for the mean under the {model.loss} loss. Use predict.")
    return encoding


def _known_dialect(dialect: str) -> str:
    name = _DIALECT_NAMES.get(str(dialect).lower(), str(dialect).lower())
    if name not in (known := [each.value for each in Dialects if each.value]):
        raise InputError(f"{option('dialect')} must be one of {listed(known, 50)}, not {shown(dialect)}.")
    return name


class _Step:
    """One SELECT over the step before it. ``add`` gives the name by which the next step reads a value."""

    def __init__(self, name: str, tables: list[exp.CTE]) -> None:
        self.name, self.values, self.joins, self._tables = name, list[Sql](), list[exp.Join](), tables

    def add(self, value: Sql) -> Sql:
        name = f"{self.name[0]}{len(self.values) + 1}"
        self.values.append(exp.Alias(this=value, alias=exp.to_identifier(name)))
        return exp.column(name)

    def lookup(self, key: Sql, rows: Mapping[Any, Sequence[float]], otherwise: Sequence[Sql]) -> list[Sql]:
        """Each column of the row that has this key."""
        if len(rows) <= _MOST_BRANCHES:
            return [
                case([(literal(own), literal(row[at])) for own, row in rows.items()], default, key)
                for at, default in enumerate(otherwise)
            ]
        name, columns = f"gradfit_lookup{len(self._tables) + 1}", [f"c{at}" for at in range(1 + len(otherwise))]
        tuples = [exp.Tuple(expressions=[*map(literal, (own, *row))]) for own, row in rows.items()]
        alias = exp.TableAlias(this=exp.to_identifier(name), columns=[*map(exp.to_identifier, columns)])
        self._tables.append(exp.CTE(this=exp.Values(expressions=tuples), alias=alias))
        self.joins.append(exp.Join(this=exp.table_(name), side="LEFT", on=binary("==", key, exp.column("c0", name))))
        return [
            function("coalesce", exp.column(own, name), each) for own, each in zip(columns[1:], otherwise, strict=True)
        ]


class _Query:
    def __init__(self, encoding: Encoding, dialect: str, table: str, kept: list[str]) -> None:
        self._encoding, self._table, self._kept = encoding, table, kept
        self._tables: list[exp.CTE] = []
        self._steps: list[_Step] = []
        self._inputs, self._factors, self._scores = map(self.step, ("values", "factors", "scores"))
        self._reader = Reader(encoding, dialect, self._inputs.add)
        self._slot = functools.cache(self._slot_of)
        self._value = functools.cache(lambda expression: self._factors.add(self._reader.computed(expression)))
        self._basis = functools.cache(self._basis_of)

    def step(self, name: str) -> _Step:
        self._steps.append(_Step(name, self._tables))
        return self._steps[-1]

    def scores(self, parameters: Array) -> list[Sql]:
        """One for each output, as the last step reads them."""
        encoding = self._encoding
        effects = [self._effects(term, parameters[:, 1:][:, place]) for term, place in encoding.places.items()]
        shifts = [self._value(offset.expression) for offset in encoding.offsets]
        shifts += [self._value(("column", encoding.offset))] if encoding.offset else []
        if encoding.exposure:
            exposure = self._value(("column", encoding.exposure))
            none = (binary("==", exposure, literal(0.0)), literal(-1e300))
            shifts.append(case([none, (binary(">", exposure, literal(0.0)), function("ln", exposure))]))
        return [
            self._scores.add(exp.cast(summed([literal(intercept), *own, *shifts]), "DOUBLE", copy=False))
            for intercept, *own in zip(parameters[:, 0].tolist(), *effects, strict=True)
        ]

    def finished(self, outputs: dict[str, Sql]) -> exp.Select:
        # A join may change the order of the rows, so they are numbered first.
        carried: dict[str, Sql] = {f"kept{at}": named(name) for at, name in enumerate(self._kept, 1)}
        carried |= {_ROW: exp.Window(this=exp.RowNumber(), over="OVER")} if self._tables else {}
        *folders, name = self._table.split(".", 2)
        source = exp.Table(**dict(zip(("this", "db", "catalog"), map(_quoted, [name, *folders[::-1]]), strict=False)))
        source.set("alias", exp.TableAlias(this=exp.to_identifier("source")))
        steps = list(self._tables)
        for step in self._steps:
            values = [exp.alias_(value, key, copy=False) for key, value in carried.items()] + step.values
            select = exp.Select(expressions=values or [exp.alias_(literal(1), "one")], joins=step.joins).from_(
                source, copy=False
            )
            steps.append(exp.CTE(this=select, alias=exp.TableAlias(this=exp.to_identifier(f"gradfit_{step.name}"))))
            source, carried = exp.table_(f"gradfit_{step.name}"), {key: exp.column(key) for key in carried}
        columns: dict[str, Sql] = {name: exp.column(f"kept{at}") for at, name in enumerate(self._kept, 1)}
        for name, value in outputs.items():
            while name.casefold() in map(str.casefold, columns):
                name += "_"
            columns[name] = value
        select = exp.Select(expressions=[exp.Alias(this=value, alias=_quoted(name)) for name, value in columns.items()])
        select = select.from_(source, copy=False)
        select.set("with_", exp.With(expressions=steps))
        return select.order_by(exp.column(_ROW), copy=False) if self._tables else select

    def _effects(self, term: Term, coef: Array) -> list[Sql]:
        if term.cells is None and len(term.numbers) == 1 and not isinstance(term.numbers[0], Number):
            return [self._curve(term.numbers[0], own) for own in coef]
        columns = list(product(*map(self._basis, term.numbers)))
        if term.cells is None:
            weights = [[*map(literal, own)] for own in coef.tolist()]
        else:
            key, (keys, effects) = self._key(term), term.effects(coef)
            rows = dict(zip(keys.tolist(), effects.swapaxes(0, 1).reshape(len(keys), -1).tolist(), strict=True))
            zero = case([(is_known(key), literal(0.0))])
            found = self._scores.lookup(key, rows, [zero] * (len(coef) * len(columns)))
            weights = [found[start : start + len(columns)] for start in range(0, len(found), len(columns))]
        times = functools.partial(binary, "*")
        return [
            summed([functools.reduce(times, column, weight) for weight, column in zip(own, columns, strict=True)])
            for own in weights
        ]

    def _key(self, term: Term) -> Sql:
        """As ``cell_keys`` gives it."""
        digits, unit = [], 1
        for category in reversed(term.categories):
            slot = self._slot(category)
            if (stand_in := term.stand_in(category)) is not None:
                slot = case([(literal(category.count), literal(stand_in))], slot, slot)
            digits.append(slot if unit == 1 else binary("*", exp.cast(slot, "BIGINT"), literal(unit)))
            unit *= category.count + 1
        return summed(digits[::-1])

    def _slot_of(self, category: Categorical) -> Sql:
        lookup, unseen = self._factors.lookup, literal(category.count)
        if not isinstance(category, Category):
            value = self._reader.computed(category.expression)
            slots = {key: [slot] for slot, key in enumerate(category.values.tolist())}
            return self._factors.add(lookup(value, slots, [case([(is_known(value), unseen)])])[0])
        name = category.expression[1]
        text, (exact, words) = self._reader.text(name), _spellings(category, Markers(self._encoding.na))
        otherwise = [unseen]
        if numbers := _numbers(category):
            otherwise = lookup(self._reader.number_in_text(name), numbers, otherwise)
        return self._factors.add(lookup(text, exact, lookup(folded(text), words, otherwise))[0])

    def _basis_of(self, factor: Numeric) -> list[Sql]:
        if isinstance(factor, Number):
            return [self._value(factor.expression)]
        return [self._curve(factor, own) for own in np.eye(factor.width)]

    def _curve(self, factor: Polynomial | Spline, coef: Array) -> Sql:
        x = self._value(factor.expression)
        if isinstance(factor, Polynomial):
            # In powers of the standardised value, which keeps the coefficients small.
            centre, scale = factor.centres[0], factor.norms[1]
            powers = np.zeros(1 + factor.width)
            for weight, column in zip(coef, factor.each(np.polynomial.Polynomial([centre, scale])), strict=True):
                powers[: len(column.coef)] += weight * column.coef
            return _by_horner(powers, binary("/", binary("-", x, literal(centre)), literal(scale)))
        pieces = [
            _by_horner(piece @ coef, binary("-", x, literal(origin)))
            for piece, origin in zip(factor.pieces, factor.origins.tolist(), strict=True)
        ]
        tests = [binary("<", x, literal(end)) for end in factor.breaks.tolist()] + [is_known(x)]
        return case(list(zip(tests, pieces, strict=True)))


def _by_horner(powers: Array, x: Sql) -> Sql:
    *lower, total = map(literal, np.append(powers, 0.0)[: max(2, len(np.trim_zeros(powers, "b")))].tolist())
    for part in reversed(lower):
        total = binary("+", part, binary("*", x, total))
    return total


def _spellings(category: Category, markers: Markers) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """The slots of cells as they stand, and then of cells in lower case. Together they do as ``slots_of`` does."""
    words = {key: slot for key, slot in category.respelled.items() if isinstance(key, str)}
    # A TIMESTAMP column spells a day with its midnight, and a DATE column without.
    days = {day[1]: slot for word, slot in words.items() if (day := _DAY.fullmatch(word))}
    words = days | {f"{day} 00:00:00": slot for day, slot in days.items()} | words
    if category.respelled.keys() <= {"true", "false", ""}:  # SQLite holds truth values as numbers
        words |= {digit: words[word] for digit, word in (("1", "true"), ("0", "false")) if word in words}
    words |= dict.fromkeys(map(str.lower, markers.spellings), category.known.get("", category.count))
    exact = {
        level: [slot]
        for level, slot in category.known.items()
        if not level.isascii() or words.get(level.lower().rstrip(".")) != slot
    }
    return exact, {word: [slot] for word, slot in words.items() if slot != category.count}


def _numbers(category: Category) -> dict[float, list[int]]:
    """The slots of levels that are numbers. A database may write 1.5 as 1.50, or round 1/3, so these match by value.

    A long whole number is left to match as text, since several ids could be the same float.
    """
    found = {key: slot for key, slot in category.respelled.items() if not isinstance(key, str)}
    fractions = {float(level): slot for level, slot in category.known.items() if _FRACTION.fullmatch(level)}
    return {key: [slot] for key, slot in (fractions | found).items() if slot != category.count and math.isfinite(key)}


def _exponential(z: Sql) -> Sql:
    low, high = literal(-_MOST_SCORE), literal(_MOST_SCORE)
    return case(
        [(binary("<", z, low), literal(0.0)), (binary(">", z, high), function("exp", high))], function("exp", z)
    )


def _logistic(z: Sql) -> Sql:
    return _chance_against(binary("*", literal(-1.0), z))


def _chance_against(z: Sql) -> Sql:
    return binary("/", literal(1.0), binary("+", literal(1.0), _exponential(z)))


_INVERSE_LINKS: dict[str, Callable[[Sql], Sql]] = {"identity": lambda z: z, "log": _exponential, "logit": _logistic}


def _outputs(model: Model, query: _Query) -> dict[str, Sql]:
    """Named as ``gradfit predict`` names them."""
    link, scores = model.loss_function.link_name, query.scores(model.parameters)
    z = scores[0]
    if model.classes is None:
        return {"prediction": _INVERSE_LINKS[link](z)}
    labels = [*map(literal, model.classes)]
    if len(scores) == 1:
        label = case([(binary(">", z, literal(0.0)), labels[1]), (is_known(z), labels[0])])
        chances = [_chance_against(z), _logistic(z)] if link == "logit" else []
    else:
        step = query.step("margins")
        greatest = exp.Greatest(this=z.copy(), expressions=[each.copy() for each in scores[1:]])
        best, scores = step.add(greatest), [step.add(each.copy()) for each in scores]
        step = query.step("odds")
        label = step.add(case(list(zip(scores, labels, strict=True)), None, best))
        odds = [_exponential(binary("-", each, best)) for each in scores]
        total = step.add(summed(odds))
        chances = [binary("/", step.add(each.copy()), total) for each in odds]
    pairs = zip(model.classes, chances, strict=False)
    return {"prediction": label} | ({f"probability_{name}": chance for name, chance in pairs} or {"score": z})


def _quoted(name: str) -> exp.Identifier:
    return exp.to_identifier(name, quoted=True)
