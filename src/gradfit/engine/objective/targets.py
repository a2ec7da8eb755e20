"""Checks the targets, weights and offsets, and settles the loss and the classes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import LOSSES, Logistic, LogLinkLoss, Loss, Poisson, Softmax, Squared
from gradfit.engine.sources.base import Source
from gradfit.errors import InputError
from gradfit.output.wording import alternatives, brief, nearest, option, option_name

MAX_CLASSES = 10_000
_CROSS_ENTROPY = "cross_entropy"  # the logistic loss for two classes, and softmax for more
_LOSS_SYNONYMS = {
    **dict.fromkeys(("mse", "mean_squared_error", "squared_error", "least_squares", "ols", "gaussian"), "squared"),
    **dict.fromkeys(("binary_cross_entropy", "binary_crossentropy", "bce", "logit", "binomial"), "logistic"),
    **dict.fromkeys(("categorical_cross_entropy", "categorical_crossentropy", "multinomial"), "softmax"),
    **dict.fromkeys(("crossentropy", "log_loss", "logloss"), _CROSS_ENTROPY),
}
_SAFE_RANGE = 1e-140, 1e140  # squares of anything beyond would leave float64


@dataclass(frozen=True, eq=False)
class Targets:
    """source holds class codes for a classifier. ``start`` is the intercept (outputs,) that predicts the mean.

    ``saturated`` is the mean loss of a model that fits every row exactly.
    """

    source: Source
    loss: Loss
    classes: tuple[Any, ...] | None
    total_weight: float
    weighted_rows: int
    offset_size: float
    saturated: float
    start: Array


def resolve_targets(dataset: Dataset, requested: str | Loss) -> Targets:
    source, name = dataset.source, dataset.target
    if not source.rows:
        raise InputError("There are no rows to fit.")
    loss = None if requested == "auto" else named_loss(requested)
    problems, (total, rows, y_sum, offset_sum, offset_size), ranges = source.reduce(
        _inspect, loss, name, dataset.encoding is None
    )
    if problems:
        raise InputError(problems[0])
    if not 0 < total < np.inf:
        raise InputError("Every weight is 0, so there are no rows to fit." if total == 0 else "The weights overflow.")
    low, high = min(part[0] for part in ranges), max(part[1] for part in ranges)
    two_valued = all(part[2] and {part[0], part[1]} <= {low, high} for part in ranges)
    if loss is None:
        loss = _automatic_loss(dataset, (low, high) if two_valued else None)
        if loss.invalid(np.array([low])):
            return resolve_targets(dataset, loss)  # to name the row

    mean_offset = offset_sum / total
    if loss.classifies:
        values = np.array(sorted({low, high})) if two_valued else _distinct_values(source, name)
        if requested == _CROSS_ENTROPY and two_valued:
            loss = Logistic()
        loss, classes = _classes(dataset, loss, values)
        # Rows without weight may hold any target, and a kernel must never see one that isn't a code.
        if rows < source.rows or values.tolist() != list(range(len(values))):
            source = source.transform(_coded, values)
        shares = source.reduce(_class_weights, len(values)) / total if isinstance(loss, Softmax) else None
        mean = np.array([(y_sum / total - low) / (high - low)]) if shares is None else shares
        return Targets(
            source,
            loss,
            classes,
            total,
            rows,
            offset_size / total,
            0.0,
            loss.link(mean.clip(1e-15, 1 - 1e-15)) - mean_offset,
        )

    if dataset.labels is not None and not all(isinstance(label, bool) for label in dataset.labels):
        raise InputError(
            f"The {loss.name} loss needs numbers, but {name!r} holds labels such as {dataset.labels[0]!r}."
        )
    largest = max(abs(low), abs(high))
    if largest and not _SAFE_RANGE[0] < largest < _SAFE_RANGE[1]:
        raise InputError(f"{name!r} reaches {largest:.3g}. Rescale it to between 1e-140 and 1e140.")
    saturated = 0.0
    if isinstance(loss, LogLinkLoss):
        if high == 0:
            raise InputError(f"{name!r} is 0 in every row, so the {loss.name} loss has nothing to fit.")
        saturated, peaks = source.reduce(_log_link_sums, loss)
        mean_offset = float(np.logaddexp.reduce(peaks)) - np.log(total)
    return Targets(
        source,
        loss,
        None,
        total,
        rows,
        offset_size / total,
        saturated / total,
        loss.link(np.array([y_sum / total])) - mean_offset,
    )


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


def with_positive(dataset: Dataset, positive: object) -> Dataset:
    """The dataset with its two classes ordered so that ``positive`` is the last, which is the one that is modelled."""
    values = _distinct_values(dataset.source, dataset.target)
    classes = _labels(dataset, values) if np.isfinite(values).all() else ()
    if len(classes) != 2:
        resolve_targets(dataset, Softmax())  # a faulty row, or a single class, has a better message
        raise InputError(f"{option_name('positive')} needs two classes, but {dataset.target!r} has {len(classes):,}.")
    place = _place_of(positive, classes)
    coding = _event_coded, float(values[1 - place]), float(values[place])
    source, held_out = dataset.source.transform(*coding), dataset.held_out and dataset.held_out.transform(*coding)
    return replace(dataset, source=source, held_out=held_out, labels=(classes[1 - place], classes[place]))


def _place_of(positive: object, classes: tuple[Any, ...]) -> int:
    """A flag's value is text whatever the labels are, so "1" finds 1.0 and "true" finds True."""
    spellings: tuple[Callable[[Any], object], ...] = (
        lambda label: label,
        str,
        float,
        lambda label: str(label).casefold(),
    )
    for spelling in spellings:
        with suppress(TypeError, ValueError):
            places = [place for place, label in enumerate(classes) if spelling(label) == spelling(positive)]
            if len(places) == 1:
                return places[0]
    choices = alternatives([brief(label) for label in classes])
    raise InputError(f"{option_name('positive')} must be one of the two classes, {choices}, not {brief(positive)}.")


def _event_coded(block: Block, negative: float, positive: float) -> Block:
    """A test row of a third class gets NaN, as an unseen label does. A row without weight may hold any target."""
    xp = namespace(block.y)
    other = np.nan if block.weights is None else xp.where(block.weights > 0, np.nan, 0.0)
    return replace(block, y=xp.where(block.y == positive, 1.0, xp.where(block.y == negative, 0.0, other)))


def _labels(dataset: Dataset, values: Array) -> tuple[Any, ...]:
    if dataset.labels is not None:
        return tuple(dataset.labels[int(code)] for code in values)
    return tuple(int(value) if value.is_integer() else value for value in values.tolist())


def _automatic_loss(dataset: Dataset, pair: tuple[float, float] | None) -> Loss:
    if dataset.exposure:
        return Poisson()
    if dataset.labels is not None:
        return Logistic() if pair else Softmax()
    return Logistic() if pair and (set(pair) <= {0, 1} or set(pair) <= {-1, 1}) else Squared()


def _classes(dataset: Dataset, loss: Loss, values: Array) -> tuple[Loss, tuple[Any, ...]]:
    name, classes = dataset.target, _labels(dataset, values)
    if len(classes) == 1:
        raise InputError(
            f"{name!r} has one class only ({classes[0]!r}) in the rows used, and a classifier needs two. "
            + "".join(f"{note} " for note in dataset.notes if note.startswith("Dropped"))
            + f"For a number, ask for {option('loss', 'squared')}."
        )
    if isinstance(loss, Softmax):
        return Softmax(len(classes)), classes
    if len(classes) > 2:
        raise InputError(f'The {loss.name} loss needs two classes, but {name!r} has {len(classes)}. Use "softmax".')
    return loss, classes


def _inspect(
    block: Block, loss: Loss | None, name: str, numbered: bool
) -> tuple[list[str], tuple[Any, ...], list[tuple[Any, ...]]]:
    """(the first fault, sums, the range of the targets that have weight and whether they take only its two ends)."""
    y, weights, offset = block.y, block.weights, block.offset
    checks = [(y, ~np.isfinite(y), f"The target {name!r} must be finite")]
    if loss is not None:
        checks.append((y, loss.invalid(y), f"For the {loss.name} loss, the target {name!r} must be {loss.domain}"))
    if weights is not None:
        checks.append((weights, ~((weights >= 0) & (weights < np.inf)), "Weights must be finite and 0 or more"))
    if offset is not None:
        checks.append((offset, ~np.isfinite(offset), "The offset must be finite"))
    for values, bad, rule in checks:
        if bad is not None and bad.any():
            row = int(bad.argmax())
            # A table's rows are renumbered when some are dropped, so a number would mislead.
            place = f"row {block.first + row} (counting from 0)" if numbered else "a row"
            return (
                [f"{rule}, but {place} holds {float(values[row]):g}."],
                (0,) * 5,
                [],
            )

    def total(values: Array | None) -> float:
        return 0.0 if values is None else float(values.sum() if weights is None else values @ weights)

    counted = y if weights is None else y[weights > 0]
    weight = block.rows if weights is None else float(weights.sum())
    sums = weight, len(counted), total(y), total(offset), 0.0 if offset is None else total(abs(offset))
    if not len(counted):
        return [], sums, []
    low, high = float(counted.min()), float(counted.max())
    return [], sums, [(low, high, bool(((counted == low) | (counted == high)).all()))]


def _distinct_values(source: Source, name: str) -> Array:
    values = source.reduce(_distinct, merge=lambda left, right: np.union1d(left, right)[: MAX_CLASSES + 1])
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"{name!r} has more than {MAX_CLASSES:,} classes, which is the limit. Is it a number or an id?"
        )
    return values


def _distinct(block: Block) -> Array:
    return to_host(np.unique(block.y if block.weights is None else block.y[block.weights > 0])[: MAX_CLASSES + 1])


def _coded(block: Block, values: Array) -> Block:
    xp = namespace(block.y)
    return replace(block, y=xp.searchsorted(xp.asarray(values[:-1]), block.y).astype(np.float64))


def _class_weights(block: Block, classes: int) -> Array:
    codes = block.y.clip(0, classes - 1).astype(np.intp)
    return to_host(np.bincount(codes, block.weights, minlength=classes))


def _log_link_sums(block: Block, loss: Loss) -> tuple[float, list[float]]:
    """Σ weight · saturated loss, and log Σ weight · exp(offset)."""
    weights = namespace(block.y).ones(block.rows) if block.weights is None else block.weights
    saturated = float(loss.saturated(block.y) @ weights)
    if block.offset is None:
        return saturated, [float(np.log(weights.sum()))]
    logs = block.offset + np.log(weights)
    peak = float(logs.max())
    return saturated, [peak + float(np.log(np.exp(logs - peak).sum())) if peak > -np.inf else peak]
