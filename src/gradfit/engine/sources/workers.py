"""Running jobs beside their data: what any set of workers offers, on this machine or on a cluster.

A *part* stands for a value that stays where it was made. A *job* is ``(function, parts, args)``, and runs as
``function(*the parts' values, *args)``.
"""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from dask.base import collections_to_expr
from dask.core import flatten
from dask.sizeof import sizeof
from dask.task_spec import Task, TaskRef

from gradfit.engine.blocks.block import Block
from gradfit.engine.sources.base import Source, T, add
from gradfit.engine.sources.threads import single_threaded_blas, using_threads
from gradfit.output.wording import in_flags, using_flags

Job: TypeAlias = tuple[Callable[..., Any], Sequence[Any], tuple[Any, ...]]


class Workers(ABC):
    def keep(self, collections: Sequence[Any]) -> list[list[Any]]:
        """Compute these Dask collections, and give the chunks of each as parts.

        Frames are optimised as one, or X and y would each get a shuffle of their own, and their rows wouldn't match.
        So are arrays. Dask can't mix the two kinds.
        """
        kept: dict[int, list[Any]] = {}
        for arrays in (True, False):
            if chosen := [at for at, each in enumerate(collections) if hasattr(each, "chunks") == arrays]:
                plan = collections_to_expr([collections[at] for at in chosen]).optimize()
                keys = [list(flatten(each)) for each in plan.__dask_keys__()]
                kept.update(zip(chosen, map(list, self._computed(plan, keys)), strict=True))
        return [kept[at] for at in range(len(collections))]

    @abstractmethod
    def _computed(self, plan: Any, keys: list[list[Any]]) -> Sequence[Sequence[Any]]:
        """A part for each of these keys of a Dask expression."""

    @abstractmethod
    def map(self, jobs: Sequence[Job]) -> list[Any]:
        """Each job's result, as a part."""

    @abstractmethod
    def reduce(self, jobs: Sequence[Job], merge: Callable[[T, T], T] = add) -> T:
        """The jobs' results, merged in order."""

    @abstractmethod
    def source(self, blocks: Sequence[Any]) -> Source:
        """The rows of these parts, which are the blocks that one call of ``map`` made."""

    def results(self, jobs: Sequence[Job]) -> list[Any]:
        """Each job's result, brought here."""
        return self.reduce([(_listed, parts, (function, args)) for function, parts, args in jobs]) if jobs else []

    def gather(self, function: Callable[..., T], parts: Iterable[Any], *args: Any) -> list[T]:
        return self.results([(function, [part], args) for part in parts])


class Call:
    """Hides the arguments from Dask, which would search them for keys and tasks."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function, self.args, self.in_flags = function, args, in_flags.get()

    def __call__(self, *inputs: Any) -> Any:
        # The threads that run these already fill the cores.
        with using_threads(1), single_threaded_blas, using_flags(self.in_flags), np.errstate(all="ignore"):
            return self.function(*inputs, *self.args)


@sizeof.register(Block)
def _block_bytes(block: Block) -> int:
    """Dask weighs a value to decide what to move, and what to put on disk."""
    sparse = () if block.sparse is None else (block.sparse.data, block.sparse.indices, block.sparse.indptr)
    return sum(part.nbytes for part in (block.dense, *sparse, block.y, block.weights, block.offset) if part is not None)


def add_tasks(graph: dict[Any, Task], jobs: Sequence[Job]) -> list[Any]:
    group = f"gradfit{jobs[0][0].__name__}-{uuid.uuid4().hex}"
    for index, (function, parts, args) in enumerate(jobs):
        inputs = (TaskRef(part.key if hasattr(part, "key") else part) for part in parts)
        graph[group, index] = Task((group, index), Call(function, args), *inputs)
    return [(group, index) for index in range(len(jobs))]


def _listed(*arguments: Any) -> list[Any]:
    *inputs, function, args = arguments
    return [function(*inputs, *args)]
