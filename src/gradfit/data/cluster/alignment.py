"""Cutting the target, weights and offset at the same rows as the data's partitions."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gradfit.engine.sources.cluster import is_dask
from gradfit.engine.sources.workers import Job, Workers
from gradfit.errors import InputError

# Dask's shuffles through disk and between workers put rows in the order in which they happen to arrive.
_UNORDERED_SHUFFLE = re.compile(r"(?:diskshuffle|p2pshuffle|hashjoinp2p)-\w+")


@dataclass(frozen=True)
class Partitions:
    """The data's parts, and by role the parts that go with them, row for row."""

    data: list[Any]
    sizes: list[int]
    beside: dict[str, list[Any]]

    def inputs(self, index: int) -> list[Any]:
        return [self.data[index], *(parts[index] for parts in self.beside.values())]


def partition(workers: Workers, data: Any, beside: dict[str, Any]) -> Partitions:
    """Compute a Dask collection where the workers choose. The values ``beside`` it move to it, matched by position."""
    lazy = {role: by_rows(role, values) for role, values in beside.items() if is_dask(values)}
    collections = [by_rows("data", data), *lazy.values()]
    _require_same_shuffles(data, beside)
    parts = workers.keep(collections)
    known = [_known_sizes(each) for each in collections]
    unknown = [part for sizes, each in zip(known, parts, strict=True) if sizes is None for part in each]
    counted = iter(workers.gather(_length, unknown))
    sizes = [sizes or [next(counted) for _ in each] for sizes, each in zip(known, parts, strict=True)]
    kept = dict(zip(lazy, zip(parts[1:], sizes[1:], strict=True), strict=True))
    edges = [0, *accumulate(sizes[0])]
    aligned = {
        role: _recut(workers, role, *kept[role], edges) if role in kept else _sent(workers, role, values, edges)
        for role, values in beside.items()
    }
    return Partitions(parts[0], sizes[0], aligned)


def _require_same_shuffles(data: Any, beside: dict[str, Any]) -> None:
    """Rows can be matched by position only if one run of each shuffle serves both sides."""
    own = _shuffles(data) if beside else set()
    for role, values in beside.items():
        if not hasattr(values, "__len__"):  # one value for all the rows
            continue
        # Frames are computed together, and so are arrays, but not one with the other.
        together = hasattr(values, "chunks") == hasattr(data, "chunks")
        if _shuffles(values) != own or (own and not together):
            raise InputError(
                f"The data and the {role} don't come from the same run of a Dask shuffle (a merge, sort or set_index), "
                "so their rows may be in different orders. Pass the data frame and name its columns, as in "
                'fit(frame, "y"), or call .persist() on it before taking columns from it.'
            )


def _shuffles(values: Any) -> set[str]:
    names = {key[0] for key in values.__dask_graph__() if isinstance(key, tuple)} if is_dask(values) else ()
    return {match[0] for name in names if (match := _UNORDERED_SHUFFLE.search(str(name)))}


def by_rows(role: str, collection: Any) -> Any:
    """The collection with chunks that hold whole rows."""
    if getattr(collection, "ndim", None) not in (1, 2):
        raise InputError(
            f"The {role} must be a Dask array of one or two dimensions, or a Dask data frame or series, not "
            f"{type(collection).__name__}{getattr(collection, 'shape', '')}."
        )
    if len(getattr(collection, "chunks", ())) < 2 or len(collection.chunks[1]) == 1:
        return collection
    if np.isnan(collection.shape[1]):
        collection = collection.copy().compute_chunk_sizes()
    return collection.rechunk({1: -1})


def _known_sizes(collection: Any) -> list[int] | None:
    sizes = getattr(collection, "chunks", [[np.nan]])[0]
    return None if np.isnan(sizes).any() else list(sizes)


def _length(chunk: Any) -> int:
    return chunk.shape[0]


def _require_rows(role: str, count: int, rows: int) -> None:
    if count != rows:
        raise InputError(f"The {role} has {count:,} values, but the data have {rows:,} rows.")


def _recut(workers: Workers, role: str, parts: list[Any], sizes: list[int], edges: list[int]) -> list[Any]:
    own = [0, *accumulate(sizes)]
    _require_rows(role, own[-1], edges[-1])
    if own == edges:
        return parts
    jobs: list[Job] = []
    for start, stop in pairwise(edges):
        low, high = (min(bisect_right(own, row), len(parts)) - 1 for row in (start, max(start, stop - 1)))
        cuts = [slice(max(start - own[at], 0), stop - own[at]) for at in range(low, high + 1)]
        jobs.append((_joined, parts[low : high + 1], (cuts,)))
    return workers.map(jobs)


def _joined(*arguments: Any) -> Any:
    *chunks, cuts = arguments
    pieces = [getattr(chunk, "iloc", chunk)[cut] for chunk, cut in zip(chunks, cuts, strict=True)]
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]  # an empty chunk may have any type
    if hasattr(pieces[0], "iloc"):
        import pandas

        return pandas.concat(pieces)
    return (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).concatenate(pieces)


def _sent(workers: Workers, role: str, values: Any, edges: Sequence[int]) -> list[Any]:
    if not hasattr(values, "iloc"):
        values = np.asanyarray(values)
    if not values.ndim and role != "target":
        return workers.map([(np.full, [], (stop - start, values)) for start, stop in pairwise(edges)])
    _require_rows(role, len(values) if values.ndim else 1, edges[-1])
    rows = getattr(values, "iloc", values)
    return workers.map([(same, [], (rows[start:stop],)) for start, stop in pairwise(edges)])


def same(value: Any) -> Any:
    return value


def in_memory(chunk: Any) -> Any:
    """A chunk of X as gradfit takes it: the ``sparse`` package's arrays become SciPy's."""
    if hasattr(chunk, "__cuda_array_interface__"):
        raise InputError("A Dask array of GPU chunks can't be used. Move it to main memory with .to_backend('numpy').")
    return chunk.to_scipy_sparse() if hasattr(chunk, "to_scipy_sparse") else chunk
