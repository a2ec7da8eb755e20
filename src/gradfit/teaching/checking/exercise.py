"""The problem that a student was set, in plain NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.losses import Logistic, Loss, Squared
from gradfit.engine.rule_base import Update, checked_update
from gradfit.engine.rules import Rule
from gradfit.errors import InputError
from gradfit.options import OPTIONS

Rows = slice | Array


@dataclass(frozen=True, eq=False)
class Exercise:
    """``A`` is X after a column of ones, if there is an ``intercept``. Classes in ``y`` are 0 and 1.

    ``given_y`` is what the student's function gets: classes that were −1 and 1 stay so.
    """

    A: Array
    y: Array
    given_y: Array
    loss: Loss
    intercept: bool

    def on(self, rows: Rows) -> Exercise:
        return replace(self, A=self.A[rows], y=self.y[rows], given_y=self.given_y[rows])

    def predictions(self, theta: Array) -> Array:
        return self.loss.mean(self.A @ theta)

    def errors(self, theta: Array) -> Array:
        return self.predictions(theta) - self.y

    def averaged(self, errors: Array) -> Array:
        """The mean of error × value down each column."""
        return errors @ self.A / len(self.y)

    def gradient(self, theta: Array) -> Array:
        return self.averaged(self.errors(theta))

    def value(self, theta: Array) -> float:
        return float(self.loss.terms((self.A @ theta)[None], self.y)[0].mean())

    @property
    def steepest(self) -> float:
        """The largest curvature that the loss has anywhere."""
        return float((self.loss.largest_curvature or 1) * np.linalg.norm(self.A, 2) ** 2 / len(self.y)) or 1.0

    def batches(self, rule: Rule) -> Iterator[Exercise]:
        """Each update's rows, without end, in the order that ``fit`` takes them."""
        rows, rng = len(self.y), np.random.default_rng(rule.seed)
        size = min(rule.batch_size or rows, rows)
        while True:
            if size == rows:
                yield self
            else:
                order = rng.permutation(rows) if rule.shuffle else np.arange(rows)
                yield from map(self.on, np.split(order, range(size, rows, size)))

    def descend(
        self, rule: Rule, start: Array, steps: int, gradient: Callable[[Exercise, Array], Array] = gradient
    ) -> Array:
        """(steps + 1, parameters): the path of this rule on this gradient."""
        path = [start]
        state: Update = (start, np.zeros(len(start)), np.zeros(len(start)))
        rates = (float(rule.lr) * rule.factors(0, steps)).tolist()
        for t, batch in enumerate(islice(self.batches(rule), steps), 1):
            state = checked_update(rule, gradient(batch, path[-1]), state[1], state[2], rates[t - 1], t)
            path.append(path[-1] + state[0])
        return np.array(path)


def exercise_of(X: Any, y: Any, loss: Any, intercept: bool) -> Exercise:
    try:
        columns = np.array(X, np.float64)
    except (TypeError, ValueError):
        raise InputError("X must be an array of numbers, with a row for each value of y.") from None
    labels = np.ravel(y)
    if columns.ndim not in (1, 2) or len(columns) != len(labels) or not columns.size:
        raise InputError(f"X must have a row for each of y's {len(labels):,} values, but its shape is {columns.shape}.")
    columns = columns.reshape(len(labels), -1)
    numeric = labels.dtype.kind in "fiub"
    if not np.isfinite(columns).all() or (numeric and not np.isfinite(labels).all()):
        raise InputError("X and y must hold no NaN or infinity. Remove those rows first.")

    classes, codes = np.unique(labels if numeric else labels.astype(str), return_inverse=True)
    signed = numeric and classes.tolist() == [-1, 1]
    if loss == "auto":
        loss = "logistic" if not numeric or signed or classes.tolist() == [0, 1] else "squared"
    chosen = _loss_named(loss)
    if len(classes) != 2 if chosen.classifies else not numeric:
        raise InputError(
            f"For the {chosen.name} loss, y must hold {'two classes' if chosen.classifies else 'numbers'}."
        )
    target = (codes if chosen.classifies else labels).astype(np.float64)
    if intercept and not (columns[:, 0] == 1).all():  # students often bring their own column of ones
        columns = np.column_stack([np.ones(len(labels)), columns])
    return Exercise(columns, target, labels.astype(np.float64) if signed else target, chosen, intercept)


def _loss_named(loss: Any) -> Loss:
    name = getattr(requested := OPTIONS["loss"].checked("loss", loss), "name", requested)
    if name not in ("squared", "logistic", "cross_entropy"):
        raise InputError(f"check knows the squared and the logistic loss, not {name!r}.")
    return Squared() if name == "squared" else Logistic()
