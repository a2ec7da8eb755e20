"""Checks the targets, weights and offsets, and finds the classes and the start."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import Loss, Softmax
from gradfit.engine.objective.loss_choice import TargetRange, chosen_loss, weighted_targets
from gradfit.engine.sources.base import Source
from gradfit.errors import InputError
from gradfit.output.wording import alternatives, brief, option, option_name

MAX_CLASSES = 10_000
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
    notes: tuple[str, ...] = ()


def resolve_targets(dataset: Dataset, requested: str | Loss) -> Targets:
    """``requested`` is a result of ``requested_loss``."""
    source = dataset.source
    if not source.rows:
        raise InputError("There are no rows to fit.")
    numbered = dataset.encoding is None
    problems, (total, rows, y_sum, offset_sum, offset_size), ranges = source.reduce(_inspect, dataset.target, numbered)
    if problems:
        raise InputError(problems[0])
    if not 0 < total < np.inf:
        raise InputError("Every weight is 0, so there are no rows to fit." if total == 0 else "The weights overflow.")
    low, high = min(part[0] for part in ranges), max(part[1] for part in ranges)
    seen = TargetRange(rows, low, high, all(part[2] and {part[0], part[1]} <= {low, high} for part in ranges))
    loss, notes = chosen_loss(dataset, requested, seen)

    classes, saturated, mean_offset = None, 0.0, offset_sum / total
    if loss.classifies:
        values = np.array(sorted({low, high})) if seen.two_valued else _distinct_values(source, dataset.target)
        classes = _classes(dataset, loss, values)
        loss = loss.with_classes(len(classes))
        # Rows without weight may hold any target, and a kernel must never see one that isn't a code.
        if rows < source.rows or values.tolist() != list(range(len(values))):
            source = source.transform(_coded, values)
        if loss.is_multiclass:
            mean = source.reduce(_class_weights, len(values)) / total
        else:
            mean = np.array([(y_sum / total - low) / (high - low)])
        mean = mean.clip(1e-15, 1 - 1e-15)
    else:
        mean = np.array([y_sum / total])
        _check_numbers(dataset, loss, seen)
        if loss.saturated(mean) is not None:
            saturated = source.reduce(_saturated_sum, loss) / total
        if loss.has_log_link and offset_size:
            mean_offset = float(np.logaddexp.reduce(source.reduce(_log_offset_sums))) - np.log(total)
    start = loss.link(mean) - mean_offset
    return Targets(source, loss, classes, total, rows, offset_size / total, saturated, start, notes)


def _check_numbers(dataset: Dataset, loss: Loss, seen: TargetRange) -> None:
    name = dataset.target
    if dataset.labels is not None and not all(isinstance(label, bool) for label in dataset.labels):
        raise InputError(
            f"The {loss.name} loss needs numbers, but {name!r} holds labels such as {dataset.labels[0]!r}."
        )
    ends = np.array([seen.low, seen.high])
    # A domain is an interval, so the two ends speak for every row that has weight.
    if (outside := loss.invalid(ends)) is not None and (outside.any() or seen.rows < dataset.source.rows):
        for problem in dataset.source.reduce(_outside_domain, loss, name, dataset.encoding is None):
            raise InputError(problem)
    largest = max(abs(seen.low), abs(seen.high))
    if largest and not _SAFE_RANGE[0] < largest < _SAFE_RANGE[1]:
        raise InputError(f"{name!r} reaches {largest:.3g}. Rescale it to between 1e-140 and 1e140.")
    if seen.low == seen.high:
        with np.errstate(all="ignore"):
            if not np.isfinite(loss.link(ends)).all():
                raise InputError(f"{name!r} is {seen.low:g} in every row, so the {loss.name} loss has nothing to fit.")


def with_numeric_levels(dataset: Dataset) -> Dataset:
    """Under a loss for numbers, a categorical target whose levels are numbers stands for those numbers."""
    if not (dataset.labels and all(type(label) in (int, float) for label in dataset.labels)):
        return dataset
    return replace(dataset, source=dataset.source.transform(_decoded, np.array(dataset.labels, float)), labels=None)


def _decoded(block: Block, levels: Array) -> Block:
    return replace(block, y=namespace(block.y).asarray(levels)[block.y.astype(np.intp)])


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


def _classes(dataset: Dataset, loss: Loss, values: Array) -> tuple[Any, ...]:
    name, classes = dataset.target, _labels(dataset, values)
    if len(classes) == 1:
        raise InputError(
            f"{name!r} has one class only ({classes[0]!r}) in the rows used, and a classifier needs two. "
            + "".join(f"{note} " for note in dataset.notes if note.startswith("Dropped"))
            + f"For a number, ask for {option('loss', 'squared')}."
        )
    if len(classes) > 2 and not loss.is_multiclass:
        advice = f"For more classes, use {option('loss', 'softmax')}."
        if dataset.labels is None and loss.on_proportions and values[0] >= 0:
            advice += f" Proportions must lie between 0 and 1, and counts of successes need {option_name('trials')}."
        raise InputError(f"The {loss.name} loss needs two classes, but {name!r} has {len(classes):,}. {advice}")
    return classes


def _first_fault(block: Block, values: Array, bad: Array | None, rule: str, numbered: bool) -> list[str]:
    if bad is None or not bad.any():
        return []
    row = int(bad.argmax())
    # A table's rows are renumbered when some are dropped, so a number would mislead.
    place = f"row {block.first + row} (counting from 0)" if numbered else "a row"
    return [f"{rule}, but {place} holds {float(values[row]):g}."]


def _outside_domain(block: Block, loss: Loss, name: str, numbered: bool) -> list[str]:
    rule = f"For the {loss.name} loss, the target {name!r} must be {loss.domain}"
    return _first_fault(block, block.y, loss.invalid(block.y), rule, numbered)


def _inspect(block: Block, name: str, numbered: bool) -> tuple[list[str], tuple[Any, ...], list[tuple[Any, ...]]]:
    """(faults, sums, the range of the targets that have weight and whether they take only its two ends)."""
    y, weights, offset = block.y, block.weights, block.offset
    faults = _first_fault(block, y, ~np.isfinite(y), f"The target {name!r} must be finite", numbered)
    if weights is not None:
        bad = ~((weights >= 0) & (weights < np.inf))
        faults += _first_fault(block, weights, bad, "Weights must be finite and 0 or more", numbered)
    if offset is not None:
        faults += _first_fault(block, offset, ~np.isfinite(offset), "The offset must be finite", numbered)
    if faults:
        return faults, (0,) * 5, []

    def total(values: Array | None) -> float:
        return 0.0 if values is None else float(values.sum() if weights is None else values @ weights)

    counted = weighted_targets(block)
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
    return to_host(np.unique(weighted_targets(block))[: MAX_CLASSES + 1])


def _coded(block: Block, values: Array) -> Block:
    xp = namespace(block.y)
    return replace(block, y=xp.searchsorted(xp.asarray(values[:-1]), block.y).astype(np.float64))


def _class_weights(block: Block, classes: int) -> Array:
    codes = block.y.clip(0, classes - 1).astype(np.intp)
    return to_host(np.bincount(codes, block.weights, minlength=classes))


def _saturated_sum(block: Block, loss: Loss) -> float:
    least = loss.saturated(block.y)
    assert least is not None
    return float(least.sum() if block.weights is None else least @ block.weights)


def _log_offset_sums(block: Block) -> list[float]:
    """log Σ weight · exp(offset), without overflow."""
    assert block.offset is not None
    logs = block.offset if block.weights is None else block.offset + np.log(block.weights)
    peak = float(logs.max())
    return [peak + float(np.log(np.exp(logs - peak).sum())) if peak > -np.inf else peak]
