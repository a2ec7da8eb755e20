"""An estimator's ``formula``: X is then a data frame, and the formula turns its columns into features."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from sklearn.utils.validation import check_array, column_or_1d

from gradfit.data.readers.paths import is_frame
from gradfit.data.reading import open_dataset
from gradfit.engine.arrays import Array
from gradfit.engine.dataset import Dataset
from gradfit.errors import InputError
from gradfit.options import OPTIONS, Settings

_BARE_NAME = re.compile(r"`([^`]+)`|([\w.]*)")


class FormulaTable(NamedTuple):
    """A frame, the right side of its formula, and the columns that hold the target and so are never features."""

    frame: Any
    terms: str
    target_columns: list[str]

    def opened(self, y: Array, weights: Array | None, settings: Settings) -> AbstractContextManager[Dataset]:
        given = {"formula": f"~{self.terms}", "weights": weights, "exclude": self.target_columns or None}
        return open_dataset(self.frame, y, **settings.for_reading(given))


def table_and_target(formula: Any, X: Any, y: Any) -> tuple[FormulaTable, Array]:
    """scikit-learn's tools pass y apart from X, so the left side may be empty, or name a column that X lacks."""
    left, terms = re.split("[~～]", OPTIONS["formula"].checked("formula", formula), maxsplit=1)
    require_frame(X)
    if not (bare := _BARE_NAME.fullmatch(left.strip())):
        raise InputError(
            f"An estimator predicts y as it is given, so its formula can't start with {left.strip()!r}. "
            "Transform y yourself, or use TransformedTargetRegressor."
        )
    name, columns = bare[1] or bare[2], set(getattr(X, "column_names", getattr(X, "columns", X)))
    if y is None and name not in columns:
        raise InputError("Pass y, or name one of X's columns before the formula's ~.")
    targets = [each for each in {name, getattr(y, "name", None)} if isinstance(each, str) and each in columns]
    values = check_array(X[name] if y is None else y, ensure_2d=False, dtype=None, input_name="y")
    return FormulaTable(X, terms, targets), column_or_1d(values, warn=True)


def require_frame(X: Any) -> None:
    if not is_frame(X):
        raise InputError(f"With a formula, X must be a data frame or a dict of columns, not {type(X).__name__}.")
