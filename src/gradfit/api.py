"""``gradfit.fit``."""

from __future__ import annotations

import warnings
from typing import Any

from gradfit.errors import ConvergenceWarning
from gradfit.inputs import array_dataset
from gradfit.model.result import Model
from gradfit.solve import Settings, solve
from gradfit.sources.threads import using_threads


def fit(
    data: Any,
    target: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    names: Any = None,
    threads: int | None = None,
    **settings: Any,
) -> Model:
    """Fit a linear model."""
    with using_threads(threads):
        model = solve(array_dataset(data, target, weights, offset, exposure, names), Settings(**settings))
    if model.status != "converged":
        warnings.warn(model.message, ConvergenceWarning, stacklevel=2)
    return model
