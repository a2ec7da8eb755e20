"""From a dataset to an objective."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradfit.engine.arrays import EPSILON, Array
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import Loss
from gradfit.engine.objective.column_statistics import FiniteCheck, column_statistics
from gradfit.engine.objective.core import Meter, Objective
from gradfit.engine.objective.targets import Targets, resolve_targets
from gradfit.engine.sources.budget import require_memory
from gradfit.engine.sources.threads import single_threaded_blas
from gradfit.errors import InputError

MAX_PARAMETERS = 50_000_000
_MOST_SERIAL_VALUES = 10_000
_BYTES_PER_PARAMETER = 350  # a descent holds about forty vectors, half of them as its memory of steps


@dataclass(frozen=True, eq=False)
class Problem:
    """An objective, and what is needed to start on it and to talk about it."""

    objective: Objective
    targets: Targets
    names: Sequence[str]
    constant: Array  # a mask of the columns held at 0 because they don't vary
    absorbed: slice  # the columns of fixed effects, which repeat one another by design

    @property
    def intercept(self) -> bool:
        return bool(self.objective.free[0])

    def null_theta(self) -> Array:
        """The model that knows nothing of X."""
        theta = np.zeros(self.objective.shape)
        if self.intercept:
            theta[:, 0] = self.targets.start
        return theta

    def require_unchanged(self, parameters: Array, objective: float) -> None:
        """Guards what is computed after the fit. X isn't copied, so its owner may have written to it since."""
        with np.errstate(all="ignore"):
            value = self.objective.values_in_data_units(parameters[None])[0]
            null_value = self.objective.value_of_intercept(self.null_theta())
        scaling = self.objective.scaling
        blur = 100 * EPSILON * (abs(parameters[:, 1:]) @ (abs(scaling.centre) + scaling.scale)).max()  # of a score
        slack = 1e-4 * value + 1e-12 * (null_value + abs(objective)) + blur * (np.sqrt(value) + blur)
        if not abs(value + self.targets.saturated - objective) <= slack < np.inf:
            raise InputError("The data have been changed since the fit, so this can't be computed. Fit again.")

    def with_loss(self, loss: Loss) -> Problem:
        """The same loss with another value of its own parameter."""
        return replace(self, objective=replace(self.objective, loss=loss), targets=replace(self.targets, loss=loss))

    def with_penalty(self, l1: Any, l2: Any) -> Problem:
        """Each strength is a number, or one for each column."""
        if type(l1) is type(l2) is float and not (l1 or l2 or self.objective.l1.any() or self.objective.l2.any()):
            return self
        l1, l2 = _strengths("l1", l1, len(self.names)), _strengths("l2", l2, len(self.names))
        scaling = self.objective.scaling
        # A penalty on a column in minute units would overflow once the column was scaled up.
        least = np.maximum(np.sqrt(l2), l1) * 1e-50
        if (scaling.scale < least).any():
            scaling = Scaling(scaling.centre, np.maximum(scaling.scale, least))
        return replace(self, objective=replace(self.objective, scaling=scaling, l1=l1, l2=l2))


def limited_blas(values: int) -> AbstractContextManager[None]:
    """BLAS on one thread, as its idle threads spin and slow a busy machine. Work on few values never starts them."""
    return single_threaded_blas if values > _MOST_SERIAL_VALUES else nullcontext()


def build_problem(dataset: Dataset, loss: str | Loss, intercept: bool, like: Problem | None = None) -> Problem:
    """The dataset's problem, without a penalty. Raises InputError for data that can't be fitted.

    like:  a problem with the same X and weights, whose column statistics then serve again.
    """
    targets, intercept = resolve_targets(dataset, loss), intercept and dataset.intercept
    source = targets.source
    if targets.loss.outputs * source.columns > MAX_PARAMETERS:
        raise InputError(
            f"{source.columns:,} columns × {targets.loss.outputs:,} outputs is past the limit of "
            f"{MAX_PARAMETERS:,} coefficients."
        )
    count = targets.loss.outputs * source.columns
    require_memory(count * _BYTES_PER_PARAMETER, f"Fitting {count:,} coefficients", "Use fewer columns or classes.")
    require_finite = FiniteCheck(source, dataset.names)
    if like:
        scaling, constant, dense_columns = like.objective.scaling, like.constant, like.objective.dense_columns
    else:
        scaling, constant, dense_columns = column_statistics(source, intercept, require_finite)
    free = np.concatenate([[intercept], ~constant])
    if not (intercept or source.columns):
        raise InputError("There is nothing to fit: no columns and no intercept.")
    none = np.zeros(source.columns)
    meter = Meter(source.entries + source.rows)
    objective = Objective(
        source,
        targets.loss,
        scaling,
        none,
        none,
        free,
        targets.total_weight,
        targets.offset_size,
        meter,
        require_finite,
        dense_columns,
        _precedence(dataset),
    )
    first_absorbed = min((term.columns.start for term in dataset.terms if term.absorbed), default=source.columns)
    return Problem(objective, targets, dataset.names, constant, slice(first_absorbed, source.columns))


def _precedence(dataset: Dataset) -> Array | None:
    """Categories come before other terms, absorbed and large ones first.

    So a column that is constant within a category's levels is the aliased one, and not some level.
    """
    categories = [term for term in dataset.terms if term.absorbed or (term.categories and len(term.factors) == 1)]
    if not categories or len(dataset.terms) == 1:
        return None
    precedence = np.full(dataset.source.columns, len(categories))
    categories.sort(key=lambda term: (not term.absorbed, term.columns.start - term.columns.stop))
    for rank, term in enumerate(categories):
        precedence[term.columns] = rank
    return precedence


def _strengths(name: str, given: Any, columns: int) -> Array:
    strengths = np.empty(columns)
    if type(given) is float and 0 <= given < np.inf:
        strengths.fill(given)
        return strengths
    try:
        strengths[:] = given = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f'{name} must be a number, "auto", or one number for each of {columns} columns.') from None
    if not ((given >= 0) & (given < np.inf)).all():
        raise InputError(f"{name} must be finite and 0 or more, not {given}.")
    return strengths
