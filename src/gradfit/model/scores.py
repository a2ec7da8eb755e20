"""Scores of new rows, and the predictions that they stand for. Scores are (outputs, rows)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array, namespace, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.losses import Loss
from gradfit.engine.objective.column_statistics import FiniteCheck
from gradfit.engine.sources.memory import MemorySource
from gradfit.engine.sources.threads import ordered_map, single_threaded_blas

Finish = Callable[[Array], Array]  # from scores to an array with the rows on its last axis

# A slab hides a thread's hand-over, and its scores stay in the cache until they are finished.
_SLAB_VALUES, _GPU_SLAB_VALUES, _LEAST_ROWS = 1 << 20, 1 << 26, 32
_VALUES_PER_SCORE = 16


def predicted(block: Block, parameters: Array, names: Sequence[str], finish: Finish) -> Array:
    """``finish`` of the rows' scores, a slab at a time on all the cores. NaN or infinity in X raises InputError."""
    xp, width = namespace(block.dense), 1 + block.dense.shape[1]
    dense_coef = xp.asarray(parameters[:, 1:width])
    sparse_coef = np.ascontiguousarray(parameters[:, width:].T)  # or SciPy would copy it for every slab

    def of_slab(slab: Block) -> tuple[Array, bool]:
        z = to_host(dense_coef @ slab.dense.astype(np.float64, copy=False).T)
        if slab.sparse is not None:
            z += (slab.sparse @ sparse_coef).T
        finite = bool(np.isfinite(z.sum()))
        z += parameters[:, :1]
        if slab.offset is not None:
            z += slab.offset
        return finish(z), finite

    per_row = block.entries / max(block.rows, 1) + _VALUES_PER_SCORE * len(parameters)
    size = max(_LEAST_ROWS, int((_SLAB_VALUES if xp is np else _GPU_SLAB_VALUES) / per_row))

    def fill(start: int) -> bool:
        result[..., start : start + size], finite = of_slab(block.slab(start, start + size))
        return finite

    with np.errstate(all="ignore"):
        if block.rows <= size:
            result, finite = of_slab(block)
        else:
            empty = finish(np.empty((len(parameters), 0)))
            result = np.empty((*empty.shape[:-1], block.rows), empty.dtype)
            with single_threaded_blas:
                finite = min((ordered_map if xp is np else map)(fill, range(0, block.rows, size)))
    if not finite:
        FiniteCheck(MemorySource([block]), names)()
    return result


def as_they_are(z: Array) -> Array:
    return z


def by_row(z: Array) -> Array:
    """As users get them: (rows,), or (rows, classes)."""
    return z[0] if len(z) == 1 else z.T


def means(loss: Loss, z: Array) -> Array:
    with np.errstate(over="ignore"):
        return loss.mean(z[0])


def class_codes(z: Array) -> Array:
    return (z[0] > 0).astype(np.intp) if len(z) == 1 else z.argmax(axis=0)


def known_codes(z: Array) -> Array:
    """With −1 for a row that has no score."""
    codes = class_codes(z)
    codes[np.isnan(z[0])] = -1
    return codes


def labels(classes: tuple[Any, ...], codes: Array) -> Array:
    """With None for the code −1."""
    return (np.array([*classes, None], object) if codes.min(initial=0) < 0 else np.array(classes))[codes]
