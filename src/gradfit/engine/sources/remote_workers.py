"""The workers of a Dask cluster."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from dask.sizeof import sizeof
from dask.task_spec import Task

from gradfit.engine.arrays import Array
from gradfit.engine.sources.base import Source, T, add
from gradfit.engine.sources.cluster import ClusterSource
from gradfit.engine.sources.workers import Call, Job, Workers, add_tasks
from gradfit.errors import InputError

FAN_IN = 8  # results to a node of the tree
DIRECT_BYTES = 64 << 20  # of results in one pass. Beyond it they are merged on the workers.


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


def _groups(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + FAN_IN] for start in range(0, len(items), FAN_IN)]


def _merged(*arguments: Any) -> Any:
    *results, merge = arguments
    return functools.reduce(merge, results)
