"""The coefficients as a table, for a paper or a tariff."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.output.wording import brief

if TYPE_CHECKING:
    from gradfit.model.result import Model

Columns = dict[str, "Array | list[str]"]
INTERCEPT = "(intercept)"
_REFERENCE = -1  # in place of a column's index


def data_frame(columns: Columns) -> Any:
    """From pandas, or else Polars. With neither, it is an Arrow table."""
    for library in ("pandas", "polars"):
        if find_spec(library):
            return import_module(library).DataFrame(columns)
    return import_module("pyarrow").table(columns)


def shows_intercept(model: Model) -> bool:
    """Beside fixed effects it means nothing."""
    return model.has_intercept and not any(term.absorbed for term in model.terms)


def coefficient_columns(model: Model, exponentiate: bool, level: float) -> Columns:
    """What wasn't estimated is NaN. Exponentiating leaves the standard error and its test on the scale of the score."""
    if not isinstance(exponentiate, bool | np.bool_):
        raise InputError(f"exponentiate must be True or False, not {brief(exponentiate)}.")
    rows = [(INTERCEPT, INTERCEPT, 0)] * shows_intercept(model)
    if not model.terms:
        rows += [(name, name, 1 + column) for column, name in enumerate(model.names)]
    for term in model.terms:
        if not term.absorbed:
            rows += [(term.name, term.reference, _REFERENCE)] if term.reference else []
            rows += [
                (term.name, name, place) for place, name in enumerate(model.names[term.columns], 1 + term.columns.start)
            ]
    places, outputs = np.array([row[2] for row in rows], np.intp), len(model.parameters)

    def column(values: Array | None, reference: float = np.nan) -> Array:
        if values is None:
            return np.full(outputs * len(rows), np.nan)
        return np.where(places == _REFERENCE, reference, np.atleast_2d(values)[:, places]).ravel()

    missing = {*model.aliased, *model.constant}
    estimate = column(np.where([False, *(name in missing for name in model.names)], np.nan, model.estimates), 0.0)
    stderr, intervals = column(model.stderr), model.intervals(level)
    low, high = (column(None if intervals is None else intervals[..., side]) for side in (0, 1))
    with np.errstate(all="ignore"):
        statistic = np.where(stderr > 0, estimate / stderr, np.nan)
        if exponentiate:
            estimate, low, high = np.exp([estimate, low, high])
    classes = [str(label) for label in model.classes or () for _ in rows] if outputs > 1 else None
    return {
        **({"class": classes} if classes else {}),
        "term": [row[0] for row in rows] * outputs,
        "name": [row[1] for row in rows] * outputs,
        "estimate": estimate,
        "std_error": stderr,
        "statistic": statistic,
        "p_value": column(model.pvalues),
        "low": low,
        "high": high,
    }
