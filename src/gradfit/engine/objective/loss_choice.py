"""Which loss a fit takes: the one that was named, in any spelling, or the one that suits the target."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import LOSSES, Logistic, Loss, Poisson, Softmax, Squared
from gradfit.errors import InputError, WarningNote
from gradfit.output.wording import brief, nearest, option

_CROSS_ENTROPY = "cross_entropy"  # the logistic loss for two classes, and softmax for more
_LOSS_SYNONYMS = {
    **dict.fromkeys(("mse", "mean_squared_error", "squared_error", "least_squares", "ols", "gaussian"), "squared"),
    **dict.fromkeys(("binary_cross_entropy", "binary_crossentropy", "bce", "logit", "binomial"), "logistic"),
    **dict.fromkeys(("categorical_cross_entropy", "categorical_crossentropy", "multinomial"), "softmax"),
    **dict.fromkeys(("negbin", "negativebinomial", "nb"), "negative_binomial"),
    **dict.fromkeys(("crossentropy", "log_loss", "logloss"), _CROSS_ENTROPY),
}
# Whole numbers look like class codes or small counts if they end by this value, and repeat this often on average.
_LARGEST_CODE, _LEAST_REPEATS = 100, 3


class TargetRange(NamedTuple):
    """The rows that have weight: their number, their least and greatest target, and whether they have no other."""

    rows: int
    low: float
    high: float
    two_valued: bool


def requested_loss(given: object) -> str | Loss:
    """A loss, "auto", "cross_entropy" or a key of LOSSES, from any spelling of one."""
    if isinstance(given, type) and issubclass(given, Loss):
        return given()
    if isinstance(given, Loss):
        return given
    name = given.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(given, str) else ""
    name = _LOSS_SYNONYMS.get(name, name)
    if name not in LOSSES and name not in ("auto", _CROSS_ENTROPY):
        raise InputError(f"Unknown loss {brief(given)}. {nearest(name, LOSSES)}Choose from: auto, {', '.join(LOSSES)}.")
    return name


def named_loss(requested: str | Loss) -> Loss:
    """The loss that a result of ``requested_loss`` names. Cross-entropy is softmax until its classes are counted."""
    return (
        requested if isinstance(requested, Loss) else Softmax() if requested == _CROSS_ENTROPY else LOSSES[requested]()
    )


def chosen_loss(dataset: Dataset, requested: str | Loss, seen: TargetRange) -> tuple[Loss, tuple[str, ...]]:
    """The loss for this target, and a note if the choice may not be the one meant."""
    if requested == "auto":
        return _automatic_loss(dataset, seen)
    within_unit = dataset.labels is None and seen.low >= 0 and seen.high <= 1
    binary = seen.two_valued and {seen.low, seen.high} <= {0, 1}
    loss = Logistic() if requested == _CROSS_ENTROPY and (seen.two_valued or within_unit) else named_loss(requested)
    proportions = "trials" in dataset.extras or (within_unit and not binary)
    return (proportions and loss.on_proportions) or loss, ()


def _automatic_loss(dataset: Dataset, seen: TargetRange) -> tuple[Loss, tuple[str, ...]]:
    rows, low, high, two_valued = seen
    if "trials" in dataset.extras:
        return chosen_loss(dataset, Logistic(), seen)
    if dataset.exposure:
        return Poisson(), ()
    if dataset.labels is not None:
        return Logistic() if two_valued else Softmax(), ()
    if two_valued and ({low, high} <= {0, 1} or {low, high} <= {-1, 1}):
        return Logistic(), ()
    if not (low.is_integer() and high.is_integer()):
        return Squared(), ()

    name, squared = dataset.target, option("loss", "squared")
    if dataset.offset and low >= 0 and not dataset.source.reduce(_fractions):
        raise InputError(
            f"{name!r} holds counts, and an offset beside counts is usually the log of an exposure. Name the loss: "
            f"{option('loss', 'poisson')} for a rate, or {squared} to add the offset to the count itself."
        )
    if low in (0, 1) and high <= _LARGEST_CODE and (two_valued or not dataset.source.reduce(_fractions)):
        counts = dataset.source.reduce(_value_counts, int(high))
        # A value that occurs once is not a class: the points (1, 1), (2, 2), (3, 2) are a textbook's least squares.
        if (low, high) == (1, 2) and counts[1:].min() > 1:
            return Logistic(), ()
        distinct = int(np.count_nonzero(counts))
    else:
        distinct = 2 if two_valued else rows
    if low == high or rows < _LEAST_REPEATS * distinct:
        return Squared(), ()
    classes = option("loss", "logistic" if two_valued else "softmax")
    counting = f" If they are counts, use {option('loss', 'poisson')}." if low >= 0 else ""
    note = (
        f"{name!r} takes only {distinct} whole numbers, from {low:g} to {high:g}, and was fitted as a quantity, by "
        f"squared loss. If they are classes, use {classes}.{counting} To keep this model, use {squared}."
    )
    return Squared(), (WarningNote(note),)


def weighted_targets(block: Block) -> Array:
    """A row without weight is as good as absent, so it may hold any target."""
    return block.y if block.weights is None else block.y[block.weights > 0]


def _fractions(block: Block) -> int:
    y = weighted_targets(block)
    return int((y != np.floor(y)).sum())


def _value_counts(block: Block, largest: int) -> Array:
    return np.bincount(to_host(weighted_targets(block)).astype(np.intp), minlength=largest + 1)
