"""``check`` itself, and its options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.rules import GD, Rule
from gradfit.engine.textbook.advice import rounded
from gradfit.errors import InputError
from gradfit.options import OPTIONS, refuse_unknown
from gradfit.teaching.checking.exercise import Exercise, exercise_of
from gradfit.teaching.checking.finding import Finding
from gradfit.teaching.checking.gradients import check_gradient
from gradfit.teaching.checking.paths import check_path

_OPTIONS = "gradient", "path", "optimizer", "loss", "intercept"
_DRAWN_STEPS = 60  # of the run on a student's gradient, if they name no optimizer


def check(
    X: Any,
    y: Any,
    gradient: Callable[..., Any] | None = None,
    *,
    path: Any = None,
    optimizer: Rule | str | None = None,
    loss: str = "auto",
    intercept: bool = True,
    **unknown: Any,
) -> Finding:
    """Mark your own gradient function, or a path that you recorded, for the squared or the logistic loss.

    >>> gradfit.check(X, y, gradient=lambda theta, A, y: A.T @ (A @ theta - y) / len(y))
    >>> gradfit.check(X, y, path=thetas, optimizer=gradfit.GD(lr=0.01, scale=False))

    gradient:   called as ``gradient(theta, A, y)``, where A is X after a column of ones. It returns the gradient, or
                the gradient and the loss.
    path:       a row of [intercept, *coef] for each step.
    optimizer:  the one that you meant to write. By default gradient descent, at whatever rate the path shows.
    loss:       "squared" or "logistic". "auto" takes logistic for two labels, {0, 1} or {−1, 1}.

    The result prints what it found. Its ``cause`` is None for correct work, and its ``plot()`` draws both paths.
    """
    refuse_unknown({"optimizer": optimizer, **unknown}, _OPTIONS, "check")
    if (gradient is None) == (path is None):
        raise InputError("check takes either your gradient function, as gradient=, or your recorded steps, as path=.")
    if path is None and not callable(gradient):
        raise InputError(
            "gradient must be your function itself, as in gradient=mine, and not the result of calling it."
        )
    rule = OPTIONS["optimizer"].checked("optimizer", optimizer) or GD(epochs=_DRAWN_STEPS)
    exercise = exercise_of(X, y, loss, OPTIONS["intercept"].checked("intercept", intercept))
    start = _start(exercise, rule)
    with np.errstate(all="ignore"):
        if gradient is None:
            return check_path(exercise, _checked_path(exercise, path), rule, start)
        if rule.lr == "auto":
            rule = replace(rule, lr=rounded(0.2 / exercise.steepest) if rule.linear else 0.1)
        return check_gradient(exercise, gradient, replace(rule, batch_size=None), start, np.ndim(y) == 2)


def _start(exercise: Exercise, rule: Rule) -> Array:
    size = exercise.A.shape[1]
    if rule.start is None or isinstance(rule.start, str):
        return np.zeros(size)
    if np.size(rule.start) != size:
        raise InputError(f"The optimizer's start must have {size} numbers: the intercept, then the coefficients.")
    return np.array(rule.start, np.float64).ravel()


def _checked_path(exercise: Exercise, path: Any) -> Array:
    size = exercise.A.shape[1]
    try:
        # A row may be in pieces, such as (b, w) with a vector w.
        rows = np.array([np.concatenate([np.ravel(part) for part in _pieces(row)]) for row in path], np.float64)
    except (TypeError, ValueError):
        rows = np.empty((0, 0))
    if len(rows) < 2 or rows.shape[1] not in (size, size - exercise.intercept):
        found = f", not the shape {rows.shape}" * bool(rows.size)
        raise InputError(f"path must have at least two rows of {size} numbers, the intercept first{found}.")
    return rows


def _pieces(row: Any) -> Any:
    return row if isinstance(row, tuple | list) else [row]
