"""Scores of new rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gradfit.arrays import Array, namespace, to_host
from gradfit.blocks.block import Block
from gradfit.objective.survey import FiniteCheck
from gradfit.sources.memory import MemorySource


def scores(block: Block, parameters: Array, names: Sequence[str]) -> Array:
    """(outputs, rows). Raises InputError if X holds NaN or infinity."""
    if not block.rows:
        return np.empty((len(parameters), 0))
    source = MemorySource([block])
    with np.errstate(all="ignore"):
        z = np.concatenate(source.reduce(_scores, parameters), axis=1)
        if not np.isfinite(z.sum()):
            FiniteCheck(source, names)()
    return z


def _scores(block: Block, parameters: Array) -> list[Array]:
    xp, width = namespace(block.dense), 1 + block.dense.shape[1]
    z = xp.asarray(parameters[:, 1:width]) @ block.dense.astype(np.float64, copy=False).T
    if block.sparse is not None:
        z += (block.sparse @ parameters[:, width:].T).T
    if block.offset is not None:
        z += block.offset
    return [to_host(z) + parameters[:, :1]]
