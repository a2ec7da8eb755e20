"""Model files of earlier formats, rewritten as the present one. The result is then checked like any other file."""

from typing import Any

from gradfit.data.terms.factors import MISSING_LEVEL
from gradfit.model.fields import Fields

_SAME_IN_BOTH = ("offset", "exposure", "na", "decimal", "date_format", "unlabelled", "indices")


def from_format_1(fields: Fields) -> Fields:
    """Format 1 listed numbers and categories where format 2 has terms. The columns of X keep their order."""
    record = fields.stored | {"format": 2, "warnings": []}
    if not fields.absent("encoding"):
        record["encoding"] = _encoding(fields.part("encoding"))
    return Fields(record)


def _encoding(fields: Fields) -> dict[str, Any]:
    variables: list[dict[str, Any]] = []
    factors: list[dict[str, Any]] = []
    terms: list[dict[str, Any]] = []

    def add_variable(name: str, kind: Any, fill: Any = None, date_order: Any = None) -> None:
        variables.append(
            {"name": name, "kind": kind, "fill": fill, "date_order": date_order, "style": None, "span": None}
        )

    def add_term(kind: str, name: str, expression: list[str], cells: list[int] | None = None, **more: Any) -> None:
        # An unseen level took the pooled level or else the reference, and it still does.
        terms.append({"factors": [len(factors)], "cells": cells, "unseen": "reference", "absorbed": False})
        factors.append({"type": kind, "name": name, "expression": expression, **more})

    numbers = fields.parts("numbers")
    for number in numbers:
        name = number.name("name")
        add_variable(name, *(number.stored.get(key, ...) for key in ("kind", "fill", "date_order")))
        add_term("number", name, ["column", name])
    for name in (number.name("name") for number in numbers if number.get("flagged", bool)):
        add_term("number", f"{name}={MISSING_LEVEL}", ["missing", name])
    for category in fields.parts("categories"):
        name, reference = category.name("name"), category.get("reference", str)
        own, rare = list(category.texts("levels")), list(category.texts("rare"))
        levels = own if reference in own else [reference, *own]
        cells = list(range(len(levels) - len(own), len(levels) + bool(rare)))
        add_variable(name, "text")
        add_term(
            "category",
            name,
            ["column", name],
            cells,
            levels=levels,
            reference=levels.index(reference),
            rare=rare,
            host=None,
        )
    same = {key: fields.stored[key] for key in _SAME_IN_BOTH if key in fields.stored}
    same |= {"target": None, "target_variables": [], "trials": None}
    return {"variables": variables, "factors": factors, "terms": terms, "offsets": [], "formula": None, **same}
