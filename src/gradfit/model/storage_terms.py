"""A model's encoding as plain data, and back. Whatever ``encoding_record`` couldn't have written is refused."""

from __future__ import annotations

import math
from dataclasses import fields as fields_of
from typing import Any

import numpy as np

from gradfit.data.readers.libsvm import MAX_INDEX
from gradfit.data.readers.names import MAX_COLUMNS
from gradfit.data.terms.encoding import Encoding, Variable
from gradfit.data.terms.expressions import MAX_DEPTH, OPERATIONS, Expression
from gradfit.data.terms.factors import Category, Codes, Number, Polynomial, Spline
from gradfit.data.terms.formula import MAX_FACTORS
from gradfit.data.terms.term import MAX_KEY, Factor, Term
from gradfit.data.terms.text import Text
from gradfit.data.types.dates import ORDERS
from gradfit.model.fields import Fields

_TYPES = {
    Number: "number",
    Polynomial: "polynomial",
    Spline: "spline",
    Category: "category",
    Codes: "codes",
    Text: "text",
}
_KINDS = ("number", "boolean", "date", "time", "text")


def encoding_record(encoding: Encoding) -> dict[str, Any]:
    places = {factor: place for place, factor in enumerate(encoding.factors)}
    return _own_fields(encoding) | {
        "variables": [_own_fields(variable) for variable in encoding.variables],
        "factors": [{"type": _TYPES[type(factor)], **_own_fields(factor)} for factor in encoding.factors],
        "terms": [_own_fields(term) | {"factors": [places[each] for each in term.factors]} for term in encoding.terms],
        "target": encoding.target and _own_fields(encoding.target),
        "target_variables": [_own_fields(variable) for variable in encoding.target_variables],
        "offsets": [_own_fields(offset) for offset in encoding.offsets],
    }


def _own_fields(part: Any) -> dict[str, Any]:
    return {field.name: getattr(part, field.name) for field in fields_of(part)}


def read_encoding(fields: Fields) -> Encoding:
    variables = tuple(map(_variable, fields.parts("variables")))
    kinds = {variable.name: variable.kind for variable in variables}
    fields.require("variables", len(kinds) == len(variables))
    factors = [_factor(each, each.choice("type", _TYPES.values()), kinds) for each in fields.parts("factors")]
    unlabelled, indices = (
        None if fields.absent(key) else fields.whole_numbers(key, (2,)) for key in ("unlabelled", "indices")
    )
    fields.require("unlabelled", unlabelled is None or unlabelled[1] < unlabelled[0] <= MAX_COLUMNS)
    fields.require("indices", indices is None or (indices[0] < 2 and 0 < indices[1] <= MAX_INDEX + 1))
    target_variables, target = tuple(map(_variable, fields.parts("target_variables"))), None
    if not fields.absent("target"):
        part, own = fields.part("target"), {variable.name: variable.kind for variable in target_variables}
        # Only a target can be a column of text as it stands.
        labelled = part.stored.get("expression") in [["column", name] for name in own]
        target = Number(part.name("name"), part.texts("expression") if labelled else _expression(part, own))
    encoding = Encoding(
        variables,
        tuple(_term(each, factors) for each in fields.parts("terms")),
        tuple(Number(each.name("name"), _expression(each, kinds)) for each in fields.parts("offsets")),
        target=target,
        target_variables=target_variables,
        na=fields.texts("na"),
        decimal=None if fields.absent("decimal") else fields.choice("decimal", (".", ",")),
        unlabelled=None if unlabelled is None else (int(unlabelled[0]), int(unlabelled[1])),
        indices=None if indices is None else (int(indices[0]), int(indices[1])),
        **{
            key: None if fields.absent(key) else fields.name(key)
            for key in ("formula", "offset", "exposure", "trials", "date_format")
        },
    )
    fields.require("indices", not encoding.indices or not encoding.columns)
    for key in ("offset", "exposure", "trials"):
        fields.require(key, kinds.get(getattr(encoding, key)) != "text")
    return encoding


def _variable(fields: Fields) -> Variable:
    span = None if fields.absent("span") else fields.numbers("span", (2,)).tolist()
    variable = Variable(
        fields.name("name"),
        fields.choice("kind", _KINDS),
        None if fields.absent("fill") else fields.number("fill", math.nan),
        None if fields.absent("date_order") else fields.choice("date_order", ORDERS),
        fields.get("style", str, type(None)),
        None if span is None else (span[0], span[1]),
    )
    fields.require("fill", variable.fill is None or variable.kind != "text")
    return variable


def _factor(fields: Fields, kind: str, kinds: dict[str, Any]) -> Factor:
    name = fields.name("name")
    if kind in ("category", "text"):
        expression = tuple(fields.texts("expression"))
        fields.require("expression", len(expression) == 2 and expression[0] == "column" and expression[1] in kinds)
        return _text(fields, name, expression) if kind == "text" else _category(fields, name, expression)
    expression = _expression(fields, kinds)
    if kind == "polynomial":
        centres = fields.vector("centres")
        norms = fields.numbers("norms", (len(centres) + 1,), least=5e-324)
        return Polynomial(name, expression, tuple(centres.tolist()), tuple(norms.tolist()))
    if kind == "spline":
        breaks, pieces = fields.vector("breaks", rising=True), fields.numbers("pieces")
        fields.require("pieces", pieces.ndim == 3 and pieces.size and len(pieces) == len(breaks) + 1)
        return Spline(name, expression, breaks, pieces)
    if kind == "codes":
        values = fields.vector("values", rising=True)
        labels = None if fields.absent("labels") else fields.texts("labels")
        fields.require("labels", labels is None or len(labels) == len(values))
        return Codes(name, expression, values, fields.count("reference", below=len(values)), labels)
    return Number(name, expression)


def _category(fields: Fields, name: str, expression: Expression) -> Category:
    levels, rare = fields.texts("levels"), fields.texts("rare")
    fields.require("levels", len({*levels, *rare}) == len(levels) + len(rare))
    host = None if fields.absent("host") else fields.count("host", below=len(levels))
    return Category(name, expression, levels, fields.count("reference", below=len(levels)), rare, host)


def _text(fields: Fields, name: str, expression: Expression) -> Text:
    words = fields.texts("words")
    fields.require("words", words and all(words))
    return Text(name, expression, words, fields.numbers("idf", (len(words),), least=1))


def _term(fields: Fields, factors: list[Factor]) -> Term:
    places = fields.whole_numbers("factors")
    fields.require(
        "factors", 0 < len(set(places.tolist())) == len(places) <= MAX_FACTORS and places.max() < len(factors)
    )
    term = Term(
        tuple(factors[place] for place in places),
        None if fields.absent("cells") else fields.whole_numbers("cells"),
        fields.choice("unseen", ("zero", "mean", "reference")),
        fields.get("absorbed", bool),
    )
    fields.require("factors", len(places) == 1 or not any(isinstance(factor, Text) for factor in term.factors))
    fields.require("cells", (term.cells is None) == (not term.categories))
    fields.require("absorbed", not term.absorbed or len(term.categories) == len(places))
    if term.cells is not None:
        counts = [category.count for category in term.categories]
        keys = math.prod(count + 1 for count in counts)
        fields.require(
            "cells", len(term.cells) and (np.diff(term.cells) > 0).all() and int(term.cells[-1]) < keys < MAX_KEY
        )
        fields.require("cells", (term.cell_slots(term.cells).max(axis=1) < np.array(counts)).all())
    return term


def _expression(fields: Fields, kinds: dict[str, Any]) -> Expression:
    def read(stored: Any, depth: int) -> Expression:
        fields.require(
            "expression", type(stored) is list and stored and type(stored[0]) is str and depth <= 2 * MAX_DEPTH
        )
        match stored:
            case ["constant", value] if _is_finite(value):
                return ("constant", float(value))
            case ["column" | "missing", str(name)] if kinds.get(name, "text") != "text":
                return tuple(stored)
            case ["is", str(name), str()] if name in kinds:
                return tuple(stored)
            case ["bin", inner, bool(right), *breaks] if all(map(_is_finite, breaks)) and sorted(breaks) == breaks:
                return ("bin", read(inner, depth + 1), right, *map(float, breaks))
        operation, *arguments = stored
        fields.require("expression", operation in OPERATIONS and len(arguments) == OPERATIONS[operation].arity)
        return (operation, *(read(argument, depth + 1) for argument in arguments))

    return read(fields.get("expression", list), 0)


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1.79e308
