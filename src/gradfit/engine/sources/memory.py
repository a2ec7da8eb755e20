"""Rows that are all in memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.engine.blocks.block import Block, stack
from gradfit.engine.sources.base import Source, T, add
from gradfit.engine.sources.threads import ordered_map, single_threaded_blas

# Work per task, in values: enough to hide a thread's hand-over, and little enough to share out and to interrupt.
# The cuts don't depend on the number of threads, so neither do the sums.
_LEAST_WORK, _MOST_WORK = 500_000, 4_000_000
_ROW_WORK = 8  # a row's loss costs about as much as this many values


class MemorySource(Source):
    """Blocks of any size. Passes run on views of them, spread over the cores."""

    in_memory = True

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = []
        self.rows = 0
        for block in blocks:
            if block.rows:
                self._blocks.append(block if block.first == self.rows else replace(block, first=self.rows))
                self.rows += block.rows
        self.columns = blocks[0].columns if blocks else 0
        self.entries = sum(block.entries for block in self._blocks)
        self.spare_bytes = max(Source.spare_bytes, 12 * self.entries)  # room for one copy of sparse rows

    @functools.cached_property
    def _slabs(self) -> list[Block]:
        if not self.is_large:
            return self._blocks
        work = self.entries + _ROW_WORK * self.rows
        slabs = []
        for block in self._blocks:
            # Each task returns a gradient, so a task must outweigh one.
            share = max(_LEAST_WORK, min(work // 8, _MOST_WORK), 16 * self.columns)
            count = -(-(block.entries + _ROW_WORK * block.rows) // share) if isinstance(block.dense, np.ndarray) else 1
            size = -(-block.rows // count)
            slabs += [block.slab(start, start + size) for start in range(0, block.rows, size)]
        return slabs

    def reduce(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        if len(self._slabs) == 1:
            return task(self._slabs[0], *args)
        with single_threaded_blas:
            return functools.reduce(merge, ordered_map(lambda block: task(block, *args), self._slabs))

    def transform(self, change: Callable[..., Block], *args: Any) -> Source:
        changed = MemorySource([change(block, *args) for block in self._blocks])
        changed.spare_bytes = self.spare_bytes
        return changed

    def visit(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        yield self._whole

    @functools.cached_property
    def _whole(self) -> Block:
        # One block, so that a shuffle mixes all the rows. Only a table's own batches ever need joining.
        return stack([block.on_host() for block in self._blocks])
