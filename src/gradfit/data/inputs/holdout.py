"""Rows of an array that are kept from training, for the metrics. Tables set theirs aside while they are read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.inputs.arrays import array_dataset
from gradfit.data.training.split import PartSplit, check_holdout
from gradfit.engine.arrays import Array, namespace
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
    training, held_out = (source.transform(_side, source.rows, holdout, seed, held) for held in (False, True))
    return replace(dataset, source=training, held_out=held_out)


def _side(block: Block, rows: int, fraction: float, seed: int, held_out: bool) -> Block:
    split = PartSplit([block.rows], block.first, rows, fraction, seed)
    return block.take(np.flatnonzero(split.select(0, held_out, block.rows)))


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
