"""What every source offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block, stack

T = TypeVar("T")


def add(left: Any, right: Any) -> Any:
    """Merge two results: numbers and arrays are summed, lists are joined, and tuples go part by part."""
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


class Source(ABC):
    """Rows held as blocks, none of them empty, numbered from 0 through ``Block.first``."""

    rows: int
    columns: int
    entries: int  # stored values of X, over all blocks
    is_local: bool = True  # False when `visit` would have to fetch the rows from other machines
    in_memory: bool = False  # whether they are all in main memory, where a solver may keep a few numbers for each
    speed: float = 1.0  # of its passes, in times that of a small CPU's
    spare_bytes: int = 256 << 20  # what a solver may hold beside the blocks, in samples and Gram matrices

    @property
    def is_large(self) -> bool:
        """Whether compiled passes and threads pay. Below this, NumPy finishes a fit before Numba has been imported."""
        return self.entries + 4 * self.rows > 1_000_000

    @abstractmethod
    def reduce(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        """Run ``task(block, *args)`` on every block and merge the results in the blocks' order.

        Tasks are module-level functions with small arguments and small results, so that they can travel.
        """

    @abstractmethod
    def transform(self, change: Callable[..., Block], *args: Any) -> Source:
        """The same rows, with each block replaced by ``change(block, *args)``."""

    @abstractmethod
    def visit(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        """The blocks one at a time in this process: in order, or shuffled by ``rng``."""

    def take(self, rows: Array) -> Block:
        """A copy, in main memory, of the rows with these sorted indices."""
        return stack(self.reduce(_take, rows))


def _take(block: Block, rows: Array) -> list[Block]:
    low, high = rows.searchsorted(block.first), rows.searchsorted(block.first + block.rows)
    return [block.take(rows[low:high] - block.first).on_host()]
