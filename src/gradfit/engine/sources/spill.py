"""Rows that don't fit in memory: kept in a temporary file, and mapped a block at a time.

The file has no name, so it vanishes with the last object that uses it, or with the process however that ends.
"""

from __future__ import annotations

import functools
import mmap
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.sources.base import Source, T, add
from gradfit.engine.sources.budget import SURELY_FITS, Budget
from gradfit.engine.sources.threads import ordered_map, single_threaded_blas, thread_count, using_threads
from gradfit.errors import InputError

Chunk = dict[Hashable, Array]
_ALIGNMENT = 64


def temporary_file() -> IO[bytes]:
    import tempfile

    with writing_to_disk():
        return tempfile.TemporaryFile(prefix="gradfit-")


@contextmanager
def writing_to_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        import tempfile

        raise InputError(
            f"Can't keep the rows in the temporary folder {tempfile.tempdir or ''}: {error.strerror or error}. "
            "Free some disk space there, or set TMPDIR to a folder with more."
        ) from None


@dataclass(frozen=True)
class _Extent:
    """Where a chunk lies in the file, and the type, shape and offset of each of its arrays."""

    start: int
    size: int
    arrays: dict[Hashable, tuple[np.dtype, tuple[int, ...], int]]


class Store:
    """A list of chunks of arrays, which moves to disk when it outgrows its share of the budget."""

    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget
        self._chunks: list[Any] = []
        self._file: IO[bytes] | None = None
        self.size = 0

    @property
    def spilled(self) -> bool:
        return self._file is not None

    def __len__(self) -> int:
        return len(self._chunks)

    def append(self, chunk: Chunk) -> None:
        self._chunks.append(chunk if self._file is None else _write(self._file, chunk))
        self.size += sum(array.nbytes for array in chunk.values())
        if not self.spilled and self._budget and self.size > SURELY_FITS and self.size > self._budget.shares.rows:
            self._file = temporary_file()
            weakref.finalize(self, _discard, self._file)
            for index, held in enumerate(self._chunks):
                self._chunks[index] = _write(self._file, held)

    def __getitem__(self, index: int) -> Chunk:
        if self._file is None:
            return self._chunks[index]
        extent = self._chunks[index]
        # Pages count as ours only until the arrays are dropped. The private mapping makes them writable for Numba.
        pages = mmap.mmap(self._file.fileno(), extent.size, access=mmap.ACCESS_COPY, offset=extent.start)
        if hasattr(mmap, "MADV_WILLNEED"):
            pages.madvise(mmap.MADV_WILLNEED)
        return {key: np.ndarray(shape, dtype, pages, offset) for key, (dtype, shape, offset) in extent.arrays.items()}

    def release(self, index: int) -> None:
        """Forget a chunk that won't be asked for again."""
        self._chunks[index] = None

    def clear(self) -> None:
        if self._file is not None:
            _discard(self._file)
        self._chunks, self._file, self.size = [], None, 0


def _write(file: IO[bytes], chunk: Chunk) -> _Extent:
    arrays = {}
    with writing_to_disk():
        file.write(bytes(-file.tell() % mmap.ALLOCATIONGRANULARITY))
        start = file.tell()
        for key, array in chunk.items():
            arrays[key] = (array.dtype, array.shape, file.tell() - start)
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            file.write(bytes(_ALIGNMENT - file.tell() % _ALIGNMENT))
        file.flush()
        return _Extent(start, file.tell() - start, arrays)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries once more to write what a full disk refused
        file.close()


class SpillSource(Source):
    """Blocks that are made afresh for every pass, a few ahead of the one in use."""

    def __init__(self, loaders: Sequence[Callable[[], Block]], budget: Budget) -> None:
        self._budget, self.spare_bytes = budget, budget.shares.solver
        self.rows = self.columns = self.entries = 0
        self._loaders: list[tuple[Callable[[], Block], int]] = []
        for load, (rows, columns, entries) in zip(loaders, ordered_map(_measure, loaders), strict=True):
            if rows:
                self._loaders.append((load, self.rows))
            self.rows, self.columns, self.entries = self.rows + rows, columns, self.entries + entries

    def _block(self, index: int) -> Block:
        load, first = self._loaders[index]
        return replace(load(), first=first)

    def reduce(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        with single_threaded_blas, using_threads(min(thread_count(), self._budget.threads)):
            results = ordered_map(lambda index: task(self._block(index), *args), range(len(self._loaders)))
            return functools.reduce(merge, results)

    def transform(self, change: Callable[..., Block], *args: Any) -> Source:
        def changed(index: int) -> Block:
            return change(self._block(index), *args)

        return SpillSource([functools.partial(changed, index) for index in range(len(self._loaders))], self._budget)

    def visit(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        count = len(self._loaders)
        return ordered_map(self._block, range(count) if rng is None else rng.permutation(count))


def _measure(load: Callable[[], Block]) -> tuple[int, int, int]:
    block = load()
    return block.rows, block.columns, block.entries
