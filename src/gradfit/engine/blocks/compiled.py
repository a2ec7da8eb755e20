"""Whether kernels serve an array. Importing Numba is slow, so it waits until one is needed."""

from typing import Any

import numpy as np

from gradfit.engine.arrays import Array


def kernels_for(dense: Array) -> Any:
    """The module of compiled passes, or None for an array on a GPU, where only array code will do."""
    if not isinstance(dense, np.ndarray):
        return None
    from gradfit.engine.blocks import kernels

    return kernels
