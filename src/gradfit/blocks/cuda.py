"""The compiled passes over a block on a GPU. They answer to the same names as those of ``kernels``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gradfit.arrays import Array, namespace
from gradfit.blocks.block import Block
from gradfit.blocks.transcript import in_c

_THREADS = 256
_MAX_COLUMNS = 16 * _THREADS  # a row must fit in one block's registers
_C_TYPES = {"f": "float", "d": "double", "?": "bool", "b": "signed char", "B": "unsigned char", "h": "short"}
_C_TYPES |= {"i": "int", "q": "long long", "l": "long"}
TUNE: dict[str, int] = {}


def can_fuse(dense: Array) -> bool:
    return dense.shape[1] <= _MAX_COLUMNS and dense.dtype.char in _C_TYPES


@dataclass(frozen=True)
class _Layout:
    """How a block's threads share out the rows. ``fused_pass.cu`` explains the terms."""

    by_column: bool
    members: int
    columns: int
    rows: int
    blocks_per_processor: int

    @classmethod
    def of(cls, width: int, itemsize: int, by_column: bool) -> _Layout:
        wanted = TUNE.get("k", 8 if by_column else 4)
        members = min(_THREADS, 1 << max(0, (width - 1) // wanted).bit_length())
        columns = max(1, -(-width // members))
        rows = max(1, min(8, TUNE.get("bytes", 128) // (columns * max(4, itemsize))))
        return cls(by_column, members, columns, rows, TUNE.get("blocks", 2) if columns <= 8 else 1)

    def source(self, loss: Callable[..., Any], dtype: np.dtype[Any]) -> str:
        constants = {"threads": _THREADS} | vars(self)
        return "\n".join(
            [
                f"using Stored = {_C_TYPES[dtype.char]};",
                *(f"constexpr int {name.upper()} = {int(value)};" for name, value in constants.items()),
                "__device__ void terms(",
                "double z, double y, double constant, double& value, double& slope, double& curvature) {",
                in_c(loss),
                "}",
                Path(__file__).with_name("fused_pass.cu").read_text(encoding="utf-8"),
            ]
        )


def fused_pass(
    block: Block, loss: Callable[..., Any], constant: float, centre: Array, intercept: float, coef: Array, flat: bool
) -> tuple[float, float, Array]:
    """Σ loss, Σ slope and Σ slope · (x − centre), each weighted, in one read of X. If ``flat``, X is taken as 0."""
    dense, cupy = block.dense, namespace(block.dense)
    width = 0 if flat else dense.shape[1]
    row_step, column_step = (stride // dense.itemsize for stride in dense.strides)
    layout = _Layout.of(width, dense.itemsize, width > 1 and abs(row_step) < abs(column_step))
    runs = -(-block.rows // (layout.rows * _THREADS // layout.members))
    blocks = min(runs, layout.blocks_per_processor * _processors(cupy, dense.device.id))
    sums = cupy.empty((blocks, width + 2 * layout.members))
    arguments = (
        *(dense, np.int64(block.rows), np.int32(width), np.int64(row_step), np.int64(column_step)),
        *(cupy.asarray(np.concatenate([centre, coef])), np.float64(intercept), np.float64(constant)),
        *(np.uintp(0) if part is None else cupy.ascontiguousarray(part) for part in block.row_data),
        sums,
    )
    _fused_kernel(cupy, layout, loss, dense.dtype)((blocks,), (_THREADS,), arguments)
    total = sums.sum(axis=0).get()
    value, slope = total[width:].reshape(2, -1).sum(axis=1)
    return value, slope, np.zeros(len(coef)) if flat else total[:width]


@cache
def _fused_kernel(cupy: Any, layout: _Layout, loss: Callable[..., Any], dtype: np.dtype[Any]) -> Any:
    return cupy.RawKernel(layout.source(loss, dtype), "fused_pass")


@cache
def _processors(cupy: Any, device: int) -> int:
    return cupy.cuda.Device(device).attributes["MultiProcessorCount"]


def terms(loss: Callable[..., Any], constant: float, z: Array, y: Array) -> Array:
    """(3, rows): value, slope and curvature, in one launch where array code would make twenty."""
    cupy = namespace(z)
    found = cupy.empty((3, len(y)))
    _terms_kernel(cupy, loss)(z, y, constant, found[0], found[1], found[2])
    return found


@cache
def _terms_kernel(cupy: Any, loss: Callable[..., Any]) -> Any:
    inputs, outputs = "float64 z, float64 y, float64 constant", "float64 value, float64 slope, float64 curvature"
    return cupy.ElementwiseKernel(inputs, outputs, in_c(loss), "gradfit_terms")


def standardised(dense: Array, centre: Array, inverse_scale: Array) -> Array:
    """A column of ones beside (dense − centre) × inverse_scale."""
    cupy = namespace(dense)
    by_column = abs(dense.strides[0]) < abs(dense.strides[1])
    out = cupy.empty((len(dense), 1 + dense.shape[1]), order="F" if by_column else "C")
    out[:, 0] = 1.0
    scaling = cupy.asarray(np.stack([centre, inverse_scale]))
    parts = dense, scaling[:1], scaling[1:], out[:, 1:]
    _standardising_kernel(cupy)(*(part.T if by_column else part for part in parts))
    return out


@cache
def _standardising_kernel(cupy: Any) -> Any:
    inputs = "T x, float64 centre, float64 inverse_scale"
    return cupy.ElementwiseKernel(inputs, "float64 out", "out = ((double)x - centre) * inverse_scale", "gradfit_scale")
