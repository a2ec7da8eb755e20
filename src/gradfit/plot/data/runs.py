"""What the figures need to know of a run: its name, where it was heading, and which steps are worth showing."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.errors import InputError
from gradfit.model.result import Model, Training
from gradfit.teaching.comparison import Comparison
from gradfit.teaching.comparison.racers import rule_name


def runs_of(subject: Model | Comparison) -> Mapping[str, Model]:
    if isinstance(subject, Model):
        return {run_name(subject): subject}
    if not isinstance(subject, Comparison):
        raise InputError(f"A figure is drawn from what fit or compare returns, not from {type(subject).__name__}.")
    return subject.runs


def one_model(subject: object) -> Model:
    if not isinstance(subject, Model):
        hint = " A comparison's are in its runs." * isinstance(subject, Comparison)
        raise InputError(f"This figure is drawn from one model, not from {type(subject).__name__}.{hint}")
    return subject


def training_of(model: Model, figure: str) -> Training:
    if model.training is None:
        raise InputError(
            f"The {figure} is drawn from the training data, which a loaded or unpickled model doesn't carry. "
            "Fit again to draw it. The loss curve and the coefficients need no data."
        )
    return model.training


def run_name(model: Model) -> str:
    rule = model.optimizer
    return "Default optimizer" if rule is None else f"{rule_name(rule)}, lr = {rule.lr:.3g}"


def path_of(model: Model) -> Array:
    """(rows, outputs, 1 + columns)."""
    return model.history.path.reshape(-1, *model.parameters.shape)


def destination(model: Model) -> Array:
    """The optimum. Where there are several, as with aliased columns, a converged run's own."""
    return model.parameters if model.status == "converged" else training_of(model, "optimum").optimum


def readable_rows(model: Model, reach: float = 60.0) -> int:
    """How many of the first rows fit in one picture: all of them, unless the run diverged.

    Such a run is followed until it is clearly on its way out, at most ``reach`` times as far off as it started.
    """
    path = path_of(model)
    if model.status != "diverged":
        return len(path)
    training = training_of(model, "path")
    scaling = training.problem.objective.scaling
    with np.errstate(all="ignore"):
        distances = abs(scaling.from_data_units(path - training.optimum)).max(axis=(1, 2))
    unit = distances[0] or distances[min(1, len(path) - 1)]
    beyond = np.flatnonzero(~(distances <= 8 * unit))
    if not len(beyond):
        return len(path)
    return int(beyond[0]) + int(distances[beyond[0]] <= reach * unit)


def spaced(rows: int, most: int) -> Array:
    """At most about ``most`` row indices, from first to last, and thickest at the start where most happens."""
    if rows <= most:
        return np.arange(rows)
    early = np.geomspace(1, rows, most // 2) - 1
    even = np.linspace(0, rows - 1, most // 4)
    return np.unique(np.concatenate([np.arange(most // 4), early, even]).round().astype(np.intp))


def between(rows: Array, position: float) -> Array:
    """The row at a position that may lie between two."""
    position = min(position, len(rows) - 1)
    index = int(position)
    return rows[index] if position == index else rows[index] + (position - index) * (rows[index + 1] - rows[index])
