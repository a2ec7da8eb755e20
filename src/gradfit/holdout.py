"""Rows of an array that are kept from training, for the metrics. Tables set theirs aside while they are read."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.blocks.block import Block
from gradfit.dataset import Dataset
from gradfit.errors import InputError
from gradfit.inputs import array_dataset
from gradfit.losses import Loss
from gradfit.objective.survey import FiniteCheck
from gradfit.objective.targets import resolve_targets
from gradfit.sources.base import Source
from gradfit.sources.memory import MemorySource
from gradfit.tables.split import Split, check_holdout


def with_held_out(dataset: Dataset, loss: str | Loss, holdout: float | None, test: Any, seed: int) -> Dataset:
    """A holdout copies the rows, into their two sides."""
    check_holdout(holdout, test)
    if holdout is None and test is None:
        return dataset
    resolve_targets(dataset, loss)  # while a faulty row still has the number that the caller knows it by
    (block,) = dataset.source.visit()
    if test is not None:
        return replace(dataset, held_out=_test_rows(dataset, block, test))
    FiniteCheck(dataset.source, dataset.names)()
    held = Split([block.rows], holdout, seed).select(0, True, block.rows)
    training, held_out = (MemorySource([block.take(np.flatnonzero(side))]) for side in (~held, held))
    return replace(dataset, source=training, held_out=held_out)


def _test_rows(dataset: Dataset, training: Block, test: Any) -> Source:
    if not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError("With an array as the data, test must be a pair of arrays: test=(X, y).")
    if training.weights is not None or training.offset is not None:
        raise InputError("test=(X, y) has no weights, offset or exposure of its own. Use holdout, or data frames.")
    try:
        rows = array_dataset(test[0], test[1], None, None, None, None)
        if not rows.source.rows:
            raise InputError("There are none.")
        (block,) = rows.source.visit()
        if block.columns != training.columns:
            raise InputError(f"X has {block.columns:,} columns, but in training it has {training.columns:,}.")
        FiniteCheck(rows.source, dataset.names)()
        if _is_text(rows.labels) != _is_text(dataset.labels):
            raise InputError("The target must hold text in both sets of rows, or in neither.")
    except InputError as error:
        raise InputError(f"In the test rows: {error}") from None
    if not (rows.labels and dataset.labels):
        return rows.source
    known = {label: code for code, label in enumerate(dataset.labels)}
    codes = np.array([known.get(label, np.nan) for label in rows.labels], np.float64)
    return MemorySource([replace(block, y=codes[block.y.astype(np.intp)])])


def _is_text(labels: tuple[Any, ...] | None) -> bool:
    return bool(labels and isinstance(labels[0], str))
