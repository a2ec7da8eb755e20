"""Rows of an array that are kept from training, for the metrics. Tables set theirs aside while they are read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.data.inputs.arrays import array_dataset
from gradfit.data.training.split import PartSplit, check_holdout, held_groups, latest_trained
from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import Loss
from gradfit.engine.objective.column_statistics import FiniteCheck
from gradfit.engine.objective.targets import resolve_targets
from gradfit.engine.sources.base import Source
from gradfit.errors import InputError


def with_held_out(
    dataset: Dataset,
    loss: str | Loss,
    holdout: float | None,
    test: Any,
    seed: int,
    read: Callable[..., Dataset] = array_dataset,
) -> Dataset:
    """A holdout copies the rows, into their two sides. ``read`` is what made the dataset, and takes the test rows."""
    check_holdout(holdout, test)
    if holdout is None and test is None:
        return dataset
    resolve_targets(dataset, loss)  # while a faulty row still has the number that the caller knows it by
    source = dataset.source
    if test is not None:
        return replace(dataset, held_out=_test_rows(dataset, source.take(np.arange(1)), test, read))
    FiniteCheck(source, dataset.names)()
    assert holdout is not None
    choose = _choice(dataset, holdout, seed)
    training, held_out = (source.transform(_side, choose, held) for held in (False, True))
    return replace(dataset, source=training, held_out=held_out)


def _choice(dataset: Dataset, fraction: float, seed: int) -> Callable[[Block], Array]:
    """What marks a block's held-out rows: the latest by time, whole groups, or else rows at random."""
    if "time" in dataset.extras:
        times = np.concatenate(dataset.source.reduce(_times))
        return partial(_later, latest_trained(partial(np.quantile, times), fraction))
    if "groups" in dataset.extras:
        return partial(_in_groups, held_groups(dataset.extras["groups"].levels or 0, fraction, seed))
    return partial(_at_random, dataset.source.rows, fraction, seed)


def _times(block: Block) -> list[Array]:
    return [to_host(block.extras["time"])]


def _later(time: float, block: Block) -> Array:
    return to_host(block.extras["time"]) > time


def _in_groups(held: Array, block: Block) -> Array:
    return held[to_host(block.extras["groups"])]


def _at_random(rows: int, fraction: float, seed: int, block: Block) -> Array:
    return PartSplit([block.rows], block.first, rows, fraction, seed).select(0, True, block.rows)


def _side(block: Block, choose: Callable[[Block], Array], held_out: bool) -> Block:
    return block.take(np.flatnonzero(choose(block) == held_out))


def _test_rows(dataset: Dataset, training: Block, test: Any, read: Callable[..., Dataset]) -> Source:
    if not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError("With an array as the data, test must be a pair of arrays: test=(X, y).")
    if training.weights is not None or training.offset is not None:
        raise InputError("test=(X, y) has no weights, offset or exposure of its own. Use holdout, or data frames.")
    try:
        rows = read(test[0], test[1], None, None, None, None)
        if not rows.source.rows:
            raise InputError("There are none.")
        if rows.source.columns != training.columns:
            raise InputError(f"X has {rows.source.columns:,} columns, but in training it has {training.columns:,}.")
        FiniteCheck(rows.source, dataset.names)()
        if _is_text(rows.labels) != _is_text(dataset.labels):
            raise InputError("The target must hold text in both sets of rows, or in neither.")
    except InputError as error:
        raise InputError(f"In the test rows: {error}") from None
    if not dataset.labels:
        return rows.source.transform(_recoded, np.array(rows.labels, np.float64)) if rows.labels else rows.source
    if not rows.labels:
        return rows.source.transform(_coded, dataset.labels)
    known = {label: code for code, label in enumerate(dataset.labels)}
    codes = np.array([known.get(label, np.nan) for label in rows.labels], np.float64)
    return rows.source.transform(_recoded, codes)


def _coded(block: Block, labels: tuple[float, ...]) -> Block:
    """For test rows that have plain numbers, where training had a categorical."""
    y = namespace(block.y).full_like(block.y, np.nan)
    for code, label in enumerate(labels):
        y[block.y == label] = code
    return replace(block, y=y)


def _recoded(block: Block, codes: Array) -> Block:
    return replace(block, y=namespace(block.y).asarray(codes)[block.y.astype(np.intp)])


def _is_text(labels: tuple[Any, ...] | None) -> bool:
    return bool(labels and isinstance(labels[0], str))
