"""Rows that stay on a Dask cluster's workers. Only tasks' arguments and results travel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.engine.blocks.block import Block
from gradfit.engine.sources.base import Source, T, add
from gradfit.errors import InputError
from gradfit.output.wording import option

if TYPE_CHECKING:
    from gradfit.engine.sources.remote_workers import Cluster


def no_mini_batches() -> InputError:
    return InputError(
        f"{option('batch_size')} can't be used on a cluster: each mini-batch would wait for a round trip to a worker. "
        "Leave it out for batch descent, or use the default optimizer, which needs only a few passes."
    )


def is_dask(data: Any) -> bool:
    """Whether this is a Dask collection. It imports nothing."""
    return hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask")


class ClusterSource(Source):
    """One block for each partition. ``blocks`` are parts that one call of ``Cluster.map`` made."""

    is_local = False

    def __init__(self, cluster: Cluster, blocks: Sequence[Any]) -> None:
        self.cluster, self._blocks = cluster, blocks
        rows, columns, entries = zip(*cluster.gather(_measure, blocks), strict=True)
        self._starts = np.array([0, *accumulate(rows)])
        self.rows, self.columns, self.entries = sum(rows), max(columns), sum(entries)

    def reduce(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        filled = np.flatnonzero(np.diff(self._starts))
        return self.cluster.sweep(self._blocks, filled, _on_block, (self._starts, task, args), merge)

    def transform(self, change: Callable[..., Block], *args: Any) -> Source:
        filled = np.flatnonzero(np.diff(self._starts)).tolist()
        if not filled:
            return self
        jobs = [(_on_block, [self._blocks[index]], (index, self._starts, change, args)) for index in filled]
        return ClusterSource(self.cluster, self.cluster.map(jobs))

    def visit(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        raise no_mini_batches()


def _measure(block: Block) -> tuple[int, int, int]:
    return block.rows, block.columns, block.entries


def _on_block(block: Block, index: int, starts: Sequence[int], task: Callable[..., T], args: tuple[Any, ...]) -> T:
    first, rows = int(starts[index]), int(starts[index + 1] - starts[index])
    if block.rows != rows:
        raise InputError(
            f"A partition had {rows:,} rows, but has {block.rows:,} now that it has been made again for a lost worker. "
            "Fit data that stay the same."
        )
    return task(replace(block, first=first), *args)
