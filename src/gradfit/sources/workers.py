"""Running jobs beside their data: what any set of workers offers, and how a Dask cluster does it.

A *part* stands for a value that stays where it was made. A *job* is ``(function, parts, args)``, and runs as
``function(*the parts' values, *args)``.
"""

from __future__ import annotations

import asyncio
import functools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from dask.base import collections_to_expr
from dask.core import flatten
from dask.sizeof import sizeof
from dask.task_spec import Task, TaskRef

from gradfit.arrays import Array
from gradfit.blocks.block import Block
from gradfit.errors import InputError
from gradfit.sources.base import Source, T, add
from gradfit.sources.cluster import ClusterSource
from gradfit.sources.threads import single_threaded_blas, using_threads
from gradfit.wording import in_flags, using_flags

Job: TypeAlias = tuple[Callable[..., Any], Sequence[Any], tuple[Any, ...]]

FAN_IN = 8  # results to a node of the tree
DIRECT_BYTES = 64 << 20  # of results in one pass. Beyond it they are merged on the workers.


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


class Cluster(Workers):
    """A part is a future, which Dask computes again if its worker dies.

    patience: how many seconds to wait when no worker is left. None waits for ever, as a cluster that scales needs.
    """

    def __init__(self, client: Any, patience: float | None = None) -> None:
        self.client, self.patience = client, patience

    def _computed(self, plan: Any, keys: list[list[Any]]) -> Sequence[Sequence[Any]]:
        with self._explaining():
            return self.client.get(plan, keys, sync=False)

    def map(self, jobs: Sequence[Job]) -> list[Any]:
        graph: dict[Any, Task] = {}
        futures: dict[Any, Any] = {}
        keys = add_tasks(graph, jobs)
        with self._explaining():
            for home, indices in self._homes(jobs).items():
                own = {keys[index]: graph[keys[index]] for index in indices}
                where = {"workers": list(home), "allow_other_workers": True} if home else {}
                futures.update(zip(own, self.client.get(own, list(own), sync=False, **where), strict=True))
        return [futures[key] for key in keys]

    def reduce(self, jobs: Sequence[Job], merge: Callable[[T, T], T] = add) -> T:
        graph: dict[Any, Task] = {}
        keys = add_tasks(graph, jobs)
        while len(keys) > FAN_IN:
            keys = add_tasks(graph, [(_merged, group, (merge,)) for group in _groups(keys)])
        with self._explaining():
            self._wait(futures := self.client.get(graph, keys, sync=False))
            return functools.reduce(merge, self.client.gather(futures))

    def source(self, blocks: Sequence[Any]) -> Source:
        return ClusterSource(self, blocks)

    def sweep(
        self,
        parts: Sequence[Any],
        indices: Array,
        function: Callable[..., T],
        args: tuple[Any, ...],
        merge: Callable[[T, T], T],
    ) -> T:
        """``reduce`` of ``function(parts[index], index, *args)``, for parts that one call of ``map`` made.

        Scheduling a graph takes ten times as long as calling the workers, so each is first asked for whatever it
        holds. If a part is then missing, or the results are large, the graph runs. The tree is the same either way,
        and so is every bit of the answer.
        """
        request = _Request(parts[0].key[0], indices, function, args, DIRECT_BYTES // len(indices))
        with self._explaining():
            replies = self.client.run(_answer, request, on_error="return").values()
        found = {index: each for reply in replies if isinstance(reply, _Reply) for index, each in reply.results.items()}
        if len(found) < len(indices):
            return self.reduce([(function, [parts[index]], (index, *args)) for index in indices.tolist()], merge)
        results = [found[index] for index in sorted(found)]
        while len(results) > 1:
            results = [functools.reduce(merge, group) for group in _groups(results)]
        return results[0]

    def _homes(self, jobs: Sequence[Job]) -> dict[tuple[str, ...], list[int]]:
        """The jobs by the workers that hold their first part. Left alone, Dask may take X to its target instead."""
        firsts = {index: parts[0] for index, (_, parts, _) in enumerate(jobs) if len(parts) > 1}
        self._wait(list(firsts.values()))
        holders = self.client.who_has(list(firsts.values())) if firsts else {}
        homes: dict[tuple[str, ...], list[int]] = {}
        for index in range(len(jobs)):
            homes.setdefault(tuple(holders.get(firsts[index].key, ())) if index in firsts else (), []).append(index)
        return homes

    def _wait(self, futures: list[Any]) -> None:
        from distributed import wait

        while not all(future.done() for future in futures):
            with suppress(TimeoutError), self.client.as_current():
                wait(futures, self.patience)
                return
            try:
                self.client.wait_for_workers(1, self.patience)
            except TimeoutError:
                raise InputError("The cluster has lost all its workers, and none has come back.") from None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        if self.client.status != "running":
            raise InputError(
                "The connection to the cluster that holds the rows is closed. Ask for standard errors, metrics and "
                "figures while it is open."
            )
        try:
            yield
        except KilledWorker as error:
            raise InputError(
                "Workers keep dying on one partition, most likely for lack of memory. Use smaller partitions, or give "
                f"the workers more. Dask says: {error}"
            ) from None
        except (CancelledError, CommClosedError) as error:
            raise InputError(f"The cluster has lost the rows, and can't make them again. Dask says: {error}") from None


class Call:
    """Hides the arguments from Dask, which would search them for keys and tasks."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function, self.args, self.in_flags = function, args, in_flags.get()

    def __call__(self, *inputs: Any) -> Any:
        # The threads that run these already fill the cores.
        with using_threads(1), single_threaded_blas, using_flags(self.in_flags), np.errstate(all="ignore"):
            return self.function(*inputs, *self.args)


@dataclass(frozen=True)
class _Request:
    group: str
    indices: Array
    function: Callable[..., Any]
    args: tuple[Any, ...]
    most_bytes: int  # for each result


@dataclass(frozen=True)
class _Reply:
    results: dict[int, Any]


async def _answer(request: _Request, dask_worker: Any) -> _Reply:
    """On a worker's event loop: run the request on the parts that are here, in the worker's own threads."""
    held = [index for index in request.indices.tolist() if (request.group, index) in dask_worker.data]
    waiting, results, room = iter(held), {}, len(held) * request.most_bytes

    async def work() -> None:
        nonlocal room
        # One part at a time for each thread, since the worker may have put the others on disk.
        while room >= 0 and (index := next(waiting, None)) is not None:
            call, part = Call(request.function, (index, *request.args)), dask_worker.data[request.group, index]
            results[index] = await asyncio.get_running_loop().run_in_executor(dask_worker.executor, call, part)
            room -= sizeof(results[index])

    await asyncio.gather(*(work() for _ in range(dask_worker.state.nthreads)))
    return _Reply(results if room >= 0 else {})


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


def _groups(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + FAN_IN] for start in range(0, len(items), FAN_IN)]


def _merged(*arguments: Any) -> Any:
    *results, merge = arguments
    return functools.reduce(merge, results)


def _listed(*arguments: Any) -> list[Any]:
    *inputs, function, args = arguments
    return [function(*inputs, *args)]
