"""The model that ``fit`` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradfit.arrays import Array
from gradfit.blocks.block import Block
from gradfit.dataset import Dataset
from gradfit.errors import DivergedError, InputError
from gradfit.inputs import matrix_parts, total_offset
from gradfit.losses import Loss, SquaredHinge
from gradfit.model.scores import scores
from gradfit.objective.problem import Problem
from gradfit.optimizers.history import History
from gradfit.optimizers.rules import Rule
from gradfit.optimizers.status import Status


@dataclass(frozen=True, eq=False)
class Training:
    """The link back to the data, for what is computed only when asked for. It is never saved.

    ``optimum`` is (outputs, 1 + columns) in the data's units. ``dataset`` holds the targets as they were given, and
    ``problem`` holds them as class codes.
    """

    problem: Problem
    optimum: Array
    optimum_objective: float
    dataset: Dataset


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted linear model. ``parameters`` is (outputs, 1 + columns): [intercept, *coef] in the data's units."""

    parameters: Array
    column_names: Sequence[str]
    target: str
    classes: tuple[Any, ...] | None
    loss_function: Loss
    has_intercept: bool
    l1: float | Array
    l2: float | Array
    status: Status
    message: str
    objective: float
    gap: float
    passes: float
    rows: int
    history: History
    optimizer: Rule | None
    constant: tuple[str, ...]
    aliased: tuple[str, ...]
    escaping: tuple[str, ...]
    notes: tuple[str, ...]
    exposure: bool
    weight_kind: str
    robust: bool
    encoding: Any
    training: Training | None

    @cached_property
    def names(self) -> list[str]:
        return list(self.column_names)

    @property
    def loss(self) -> str:
        return self.loss_function.name

    @property
    def coef(self) -> Array:
        """(columns,), or (classes, columns) for softmax."""
        return self.parameters[0, 1:] if len(self.parameters) == 1 else self.parameters[:, 1:]

    @property
    def intercept(self) -> float | Array:
        return float(self.parameters[0, 0]) if len(self.parameters) == 1 else self.parameters[:, 0]

    def predict(self, data: Any, *, offset: Any = None, exposure: Any = None) -> Array:
        """Labels for a classifier, and otherwise the mean."""
        z = self._scores(data, offset, exposure)
        if self.classes is None:
            with np.errstate(over="ignore"):
                return self.loss_function.mean(z[0])
        return np.array(self.classes)[(z[0] > 0).astype(np.intp) if len(z) == 1 else z.argmax(axis=0)]

    def predict_proba(self, data: Any, *, offset: Any = None) -> Array:
        """(rows, classes), in the order of ``classes``."""
        if self.classes is None or isinstance(self.loss_function, SquaredHinge):
            raise InputError(f"The {self.loss} loss gives no probabilities. They need the logistic or softmax loss.")
        z = self._scores(data, offset, None)
        with np.errstate(invalid="ignore", over="ignore"):
            return self.loss_function.mean(np.concatenate([-z, z]) if len(z) == 1 else z).T

    def _scores(self, data: Any, offset: Any, exposure: Any) -> Array:
        if self.status == "diverged":
            raise DivergedError(f"This model can't predict. {self.message}")
        if self.exposure and exposure is None:
            raise InputError(
                "This model was fitted with an exposure, so predict needs one. For rates, pass exposure=1."
            )
        dense, sparse = matrix_parts(data)
        block = Block(dense, sparse, np.empty(len(dense)), None, total_offset(offset, exposure, len(dense)))
        if block.columns != len(self.column_names):
            raise InputError(f"X has {block.columns:,} columns, but the model has {len(self.column_names):,}.")
        return scores(block, self.parameters, self.column_names)
