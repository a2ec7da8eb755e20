"""CuPy arrays and CUDA tensors as datasets, and datasets moved to a GPU."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.inputs.arrays import (
    array_dataset,
    coded_target,
    named_dataset,
    row_values,
    total_offset,
)
from gradfit.engine.arrays import Array, device_of, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset
from gradfit.engine.sources.base import Source
from gradfit.engine.sources.gpu import GpuSource, is_gpu_array, uploaded
from gradfit.engine.sources.memory import MemorySource
from gradfit.errors import InputError, missing_extra
from gradfit.output.wording import option


def check_device(device: Any) -> int | None:
    """The number of the GPU that ``device`` names, or None for the CPU. Raises InputError if it isn't there."""
    match = re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", str(device).strip().lower())
    if not match:
        raise InputError(f'{option("device")} must be "cpu", "cuda", or "cuda:N" for GPU number N, not {device!r}.')
    if match[0] == "cpu":
        return None
    cupy = _cupy()
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        number = int(match[1]) if match[1] else cupy.cuda.Device().id
    except RuntimeError as error:  # no driver, or no device
        raise InputError(f"{option('device', device)} was asked for, but CUDA finds no GPU here ({error}).") from None
    if number >= count:
        raise InputError(f"There is no GPU {number}: CUDA finds {count}, numbered from 0.")
    with cupy.cuda.Device(number):
        _require_libraries()
    return number


def _require_libraries() -> None:
    """CuPy loads its compiler and cuBLAS only when they are first used, so a tiny sum shows whether they are there."""
    try:
        ones = _cupy().ones((2, 2))
        float((ones @ ones).sum())
    except Exception as error:  # the kind of error depends on the library and on CuPy's version
        raise InputError(
            f"CuPy finds the GPU but can't compute on it ({error}). If CUDA's libraries are missing, install them "
            'with: pip install "cupy-cuda12x[ctk]"'
        ) from None


def on_device(dataset: Dataset, device: Any) -> Dataset:
    """The dataset with its rows on that device. Plain "cuda" leaves rows on whichever GPU they are."""
    number, source = check_device(device), dataset.source
    moved: Source
    if isinstance(source, GpuSource):
        if number == device_of(source.block.dense).id or (number is not None and ":" not in str(device)):
            return dataset
        moved = MemorySource(list(source.visit())) if number is None else uploaded(source, _cupy(), number)
    else:
        moved = source if number is None or not source.rows else uploaded(source, _cupy(), number)
    return replace(dataset, source=moved)


def gpu_dataset(
    data: Any, target: Any, weights: Any, offset: Any, exposure: Any, names: Sequence[str] | None
) -> Dataset:
    """X stays where it is, uncopied, and the other arrays join it there. Test rows may be in main memory."""
    if not is_gpu_array(data):
        return array_dataset(data, target, weights, offset, exposure, names)
    if target is None or isinstance(target, str):
        raise InputError("With an array as the data, the target must be an array too: fit(X, y).")
    dense = _matrix(data)
    with device_of(dense):
        _require_libraries()
        if is_gpu_array(target):
            target = _viewed("The target", target)
            labels = (False, True) if target.dtype == bool else None
        else:
            target, labels = coded_target(target, len(dense))
        y, weights = _per_row("The target", target, len(dense)), _per_row("weights", weights, len(dense))
        assert y is not None
        block = Block(dense, None, y, weights, _offset(offset, exposure, len(dense)))
    return named_dataset(GpuSource(block), names, target, labels, offset, exposure)


def gpu_block(data: Any) -> Block:
    """Rows to predict, on the current GPU."""
    dense = _cupy().asarray(_matrix(data))
    return Block(dense, None, _cupy().empty(len(dense)))


def in_main_memory(values: Any) -> Any:
    """A copy of an array on a GPU. Anything else is left as it is."""
    return to_host(_viewed("An array", values)) if is_gpu_array(values) else values


def _cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise InputError(f"{missing_extra('Fitting on a GPU', 'gpu')} (CuPy can't be imported: {error})") from None
    return cupy


def _viewed(what: str, array: Any) -> Array:
    cupy = _cupy()
    if not hasattr(array, "__dlpack__"):
        raise InputError(f"{what} must be a dense array on a GPU. Use .toarray(), or .get() to fit it on the CPU.")
    if not isinstance(array, cupy.ndarray):
        try:
            # PyTorch won't share a tensor that records gradients.
            array = cupy.from_dlpack(array.detach() if hasattr(array, "detach") else array)
        except (BufferError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{what} can't be shared with CuPy ({error}). Pass a dense float32 tensor.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold real numbers, but its dtype is {array.dtype}.")
    return array


def _matrix(data: Any) -> Array:
    dense = _viewed("X", data)
    if dense.ndim not in (1, 2):
        raise InputError(f"X must have rows and columns, but its shape is {dense.shape}.")
    return dense[:, None] if dense.ndim == 1 else dense


def _per_row(what: str, given: Any, rows: int) -> Array | None:
    """One float64 for each row, on the current GPU."""
    if is_gpu_array(given) and (given := _viewed(what, given)).shape in ((rows,), (rows, 1)):
        return _cupy().asarray(given, np.float64).reshape(rows)
    values = row_values(what, in_main_memory(given), rows)
    return None if values is None else _cupy().asarray(values)


def _offset(offset: Any, exposure: Any, rows: int) -> Array | None:
    if exposure is None:
        return _per_row("offset", offset, rows)
    return _cupy().asarray(total_offset(in_main_memory(offset), in_main_memory(exposure), rows))
