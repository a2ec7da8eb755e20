"""Intervals for predictions. They are made on the scale of the score, so they never leave the mean's range."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.errors import InputError
from gradfit.model.scores import as_they_are, predicted
from gradfit.output.wording import brief

if TYPE_CHECKING:
    from gradfit.model.result import Model


def interval_maker(model: Model, kind: str, level: float) -> Callable[[Block], Array]:
    """A function from new rows to their (2, rows) lower and upper ends. What can't be had is refused at once."""
    loss = model.loss_function
    if not (isinstance(kind, str) and kind in ("mean", "observation")):
        raise InputError(f'kind must be "mean" or "observation", not {brief(kind)}.')
    if loss.is_multiclass:
        raise InputError("Intervals need one score for each row, and softmax has one for each class.")
    if any(term.absorbed for term in model.terms):
        raise InputError("A prediction's interval needs the errors of the fixed effects, which aren't computed.")
    critical, covariance = model.errors.critical_value(level), model.errors.required_covariance()
    noise = 0.0
    if kind == "observation":
        if not loss.quadratic:
            raise InputError(f'kind="observation" needs the squared loss. The {loss.name} loss has only kind="mean".')
        if model.dispersion is None or model.weight_kind == "sampling":
            raise InputError('kind="observation" needs the noise of one row, which these weights leave unknown.')
        noise = math.sqrt(model.dispersion)

    def ends(block: Block) -> Array:
        if block.columns > len(model.column_names):
            block = model.encoding.folded(block)
        z = predicted(block, model.parameters, model.column_names, as_they_are)[0]
        with np.errstate(all="ignore"):
            reach = critical * np.hypot(covariance.of_scores(block), noise)
            return loss.mean(np.stack([z - reach, z + reach]))

    return ends
