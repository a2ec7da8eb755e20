"""The few operations that differ between NumPy arrays and arrays on a GPU."""

import sys
from typing import Any, TypeAlias, cast

import numpy as np

Array: TypeAlias = np.ndarray  # CuPy's arrays have the same interface
SparseMatrix: TypeAlias = Any  # SciPy's CSR or CSC, which come without type stubs
EPSILON = float(np.finfo(np.float64).eps)


def namespace(array: Array) -> Any:
    """The module whose functions make arrays on the same device as this one."""
    return np if isinstance(array, np.ndarray) else sys.modules[type(array).__module__.partition(".")[0]]


def device_of(array: Array) -> Any:
    """A GPU array's device, as a context in which new arrays are made on it."""
    return array.device


def to_host(array: Array) -> Array:
    """The array in main memory."""
    return cast(Any, array).get() if hasattr(array, "__cuda_array_interface__") else array
