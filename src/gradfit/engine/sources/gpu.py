"""Rows in a GPU's memory. The engine runs on them through CuPy, and only its sums come back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gradfit.engine.arrays import device_of
from gradfit.engine.blocks.block import Block
from gradfit.engine.sources.base import Source, T, add
from gradfit.errors import InputError
from gradfit.output.wording import option

_DLPACK_GPUS = (2, 13)  # CUDA memory, and CUDA managed memory
_UPLOAD_VALUES = 1 << 22


def is_gpu_array(data: Any) -> bool:
    """Whether this is a CuPy array, or another library's tensor on a CUDA device. It imports nothing."""
    with suppress(AttributeError, TypeError, ValueError, BufferError):  # Arrow has the method, but not for every type
        return data.__dlpack_device__()[0] in _DLPACK_GPUS
    return type(data).__module__.startswith("cupyx.")


class GpuSource(Source):
    """One dense block. X keeps its own type, and its values are widened to float64 as they are used."""

    speed = 25.0  # a guess from the bytes that a pass moves

    def __init__(self, block: Block) -> None:
        self.block = block
        self.rows, self.columns, self.entries = block.rows, block.columns, block.entries
        self.spare_bytes = max(Source.spare_bytes, block.dense.nbytes // 4)

    def reduce(self, task: Callable[..., T], *args: Any, merge: Callable[[T, T], T] = add) -> T:
        with device_of(self.block.dense):  # CuPy makes new arrays on the current device, which may be another
            return task(self.block, *args)

    def transform(self, change: Callable[..., Block], *args: Any) -> Source:
        return GpuSource(self.reduce(change, *args))

    def visit(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        yield self.reduce(Block.on_host)


def uploaded(source: Source, cupy: Any, device: int) -> GpuSource:
    """A copy of the rows on that GPU, made a slab at a time. Sparse columns become dense."""
    head = source.take(np.arange(1))
    stored = [part.dtype for part in (head.dense, head.sparse) if part is not None and part.shape[1]]
    dtype = np.dtype(np.float32 if np.result_type(np.float32, *stored) == np.float32 else np.float64)
    try:
        with cupy.cuda.Device(device):
            dense = cupy.empty((source.rows, source.columns), dtype)
            weights, offset = (
                None if part is None else cupy.empty(source.rows) for part in (head.weights, head.offset)
            )
            extras = {name: cupy.empty(source.rows, part.dtype) for name, part in head.extras.items()}
            whole = Block(dense, None, cupy.empty(source.rows), weights, offset, extras=extras)
    except MemoryError:
        size = source.rows * source.columns * dtype.itemsize
        raise InputError(
            f"{source.rows:,} rows of {source.columns:,} dense columns take {size / 1e9:,.1f} GB, and the GPU hasn't "
            f"that much free. Leave out {option('device')}."
        ) from None
    source.reduce(_upload, whole, cupy)
    return GpuSource(whole)


def _upload(block: Block, whole: Block, cupy: Any) -> int:
    size = max(1, _UPLOAD_VALUES // max(1, block.columns))
    with device_of(whole.dense):
        for start in range(0, block.rows, size):
            slab = block.slab(start, start + size).on_host()
            dense = slab.dense if slab.sparse is None else slab.to_dense()
            rows = slice(slab.first, slab.first + slab.rows)
            whole.dense[rows] = cupy.asarray(np.ascontiguousarray(dense, whole.dense.dtype))
            pairs = [(whole.y, slab.y), (whole.weights, slab.weights), (whole.offset, slab.offset)]
            for there, here in [*pairs, *zip(whole.extras.values(), slab.extras.values(), strict=True)]:
                if there is not None:
                    there[rows] = cupy.asarray(here)
        cupy.cuda.get_current_stream().synchronize()  # this may be a thread with a stream of its own
    return block.rows
