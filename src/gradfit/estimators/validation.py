"""Checks on the arrays that an estimator is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gradfit.data.inputs import require_rows, row_values
from gradfit.engine.arrays import Array
from gradfit.engine.objective.column_statistics import FiniteCheck
from gradfit.engine.sources.base import Source
from gradfit.errors import InputError


def is_plain_matrix(X: Any) -> bool:
    known = type(X) is np.ndarray or (issparse(X) and X.format == "csr")
    return known and X.ndim == 2 and X.dtype.kind in "biuf" and 0 not in X.shape


def is_plain_target(y: Any, rows: int) -> bool:
    if not (type(y) is np.ndarray and y.shape == (rows,)):
        return False
    return y.dtype.kind in "biuU" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))


def checked_weights(sample_weight: Any, rows: int, allow_all_zero: bool) -> Array | None:
    if (weights := row_values("sample_weight", sample_weight, rows)) is None:
        return None
    require_rows((weights >= 0) & (weights < np.inf), weights, "sample_weight must be finite and 0 or more")
    if not (allow_all_zero or weights.any()):
        raise InputError("Every sample weight is zero, so there are no rows to fit.")
    return weights


def require_finite(source: Source, names: Sequence[str]) -> None:
    """The engine's message, in the words that scikit-learn's users and tools look for."""
    try:
        FiniteCheck(source, names)()
    except InputError as error:
        raise InputError(f"Input X contains NaN or infinity. {error}") from None
