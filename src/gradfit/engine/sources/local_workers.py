"""Dask collections without a cluster: this machine's threads are the workers."""

from __future__ import annotations

import functools
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.threaded
import numpy as np

from gradfit.engine.sources.base import Source, T, add
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.memory import MemorySource
from gradfit.engine.sources.spill import SpillSource, Store
from gradfit.engine.sources.threads import ordered_map, thread_count
from gradfit.engine.sources.workers import Call, Job, Workers, add_tasks


class Threads(Workers):
    """A part is a function that loads its value: from memory or, once the budget is spent, from a temporary file."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._lock = budget, threading.Lock()

    def _computed(self, plan: Any, keys: list[list[Any]]) -> Sequence[Sequence[Any]]:
        graph, store = dict(plan.__dask_graph__()), Store(self._budget)
        saved: Any = [add_tasks(graph, [(self._saved, [key], (store,)) for key in each]) for each in keys]
        return dask.threaded.get(graph, saved, num_workers=thread_count())

    def map(self, jobs: Sequence[Job]) -> list[Any]:
        store = Store(self._budget)
        return [self._saved(result, store) for result in ordered_map(_run_here, jobs)]

    def reduce(self, jobs: Sequence[Job], merge: Callable[[T, T], T] = add) -> T:
        return functools.reduce(merge, ordered_map(_run_here, jobs))

    def source(self, blocks: Sequence[Any]) -> Source:
        if blocks[0].store.spilled:
            return SpillSource(blocks, self._budget)
        return MemorySource([load() for load in blocks])

    def _saved(self, value: Any, store: Store) -> _Saved:
        buffers: list[pickle.PickleBuffer] = []  # the value's arrays, which aren't copied
        header = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        with self._lock:
            pieces: list[Any] = [header, *(buffer.raw() for buffer in buffers)]
            store.append({position: np.frombuffer(piece, np.uint8) for position, piece in enumerate(pieces)})
            return _Saved(store, len(store) - 1)


@dataclass(frozen=True)
class _Saved:
    store: Store
    index: int

    def __call__(self) -> Any:
        header, *buffers = self.store[self.index].values()
        return pickle.loads(header.data, buffers=buffers)


def _run_here(job: Job) -> Any:
    function, parts, args = job
    return Call(function, args)(*(load() for load in parts))
