"""Dask arrays as blocks, one for each chunk of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from typing import Any

import dask.array
import numpy as np

from gradfit.data.cluster.alignment import Partitions, in_memory, partition
from gradfit.data.inputs.arrays import (
    coded_target,
    declared_order,
    matrix_parts,
    named_dataset,
    row_values,
    total_offset,
)
from gradfit.data.types.spellings import class_order
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset
from gradfit.engine.objective.targets import MAX_CLASSES
from gradfit.engine.sources.cluster import is_dask
from gradfit.engine.sources.workers import Workers
from gradfit.errors import InputError

Labels = tuple[Any, ...] | None


def array_dataset(
    workers: Workers, data: Any, target: Any, weights: Any, offset: Any, exposure: Any, names: Sequence[str] | None
) -> Dataset:
    """``inputs.array_dataset`` for a Dask array. Rows in memory, as test rows may be, are sent to a worker."""
    amounts = {"weights": weights, "offset": offset, "exposure": exposure}
    beside = {"target": target} | {role: values for role, values in amounts.items() if values is not None}
    for role, values in beside.items():
        if values is None or isinstance(values, str):
            raise InputError(f"With an array as the data, the {role} must be an array too: fit(X, y).")
    if not is_dask(data):
        data = dask.array.from_array(data if hasattr(data, "tocsr") else np.asarray(data), chunks=-1, asarray=False)
    parts = partition(workers, data, beside)
    firsts = list(accumulate([0, *parts.sizes[:-1]]))
    labels = _labels(workers, parts, firsts, target)
    jobs = [(_block, parts.inputs(at), (list(beside), first, labels)) for at, first in enumerate(firsts)]
    source = workers.source(workers.map(jobs))
    return named_dataset(source, names, target, labels, offset, exposure)


def _labels(workers: Workers, parts: Partitions, firsts: list[int], target: Any) -> Labels:
    if getattr(getattr(target, "dtype", None), "kind", "O") in "iuf" or not any(parts.sizes):
        return None
    chunks = zip(parts.beside["target"], firsts, parts.sizes, strict=True)
    labels = workers.reduce([(_own_labels, [chunk], (first, rows)) for chunk, first, rows in chunks if rows], _union)
    rank = {level: at for at, level in enumerate(declared_order(target) or ())}
    return tuple(sorted(labels, key=rank.__getitem__)) if labels and rank.keys() >= set(labels) else labels


def _own_labels(target: Any, first: int, rows: int) -> Labels:
    with _in_chunk(first):
        labels = coded_target(target, rows)[1]
    return _union(labels, labels)


def _union(left: Labels, right: Labels) -> Labels:
    _require_alike(left, right)
    if left is None or right is None:
        return None
    if len(labels := {*left, *right}) > MAX_CLASSES:
        raise InputError(f"The target has more than {MAX_CLASSES:,} classes, which is the limit. Is it an id?")
    return class_order(labels)


def _require_alike(left: Labels, right: Labels) -> None:
    if type(left and left[0]) is not type(right and right[0]):
        one, other = (f"labels such as {each[0]!r}" if each else "numbers or gaps" for each in (left, right))
        raise InputError(f"The target holds {one} in some rows, and {other} in others.")


def _block(*arguments: Any) -> Block:
    chunk, *values, roles, first, labels = arguments
    given = dict(zip(roles, values, strict=True))
    with _in_chunk(first):
        dense, sparse = matrix_parts(in_memory(chunk))
        rows = len(dense)
        y, own = coded_target(given["target"], rows)
        offset = total_offset(given.get("offset"), given.get("exposure"), rows)
        block = Block(dense, sparse, y, row_values("weights", given.get("weights"), rows), offset)
    if not rows:
        return block
    _require_alike(labels, own)
    if own is None:
        return block
    codes = {label: float(code) for code, label in enumerate(labels)}
    return replace(block, y=np.array([codes[label] for label in own])[y.astype(np.intp)])


@contextmanager
def _in_chunk(first: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the chunk that starts at row {first}: {error}" if first else str(error)) from None
