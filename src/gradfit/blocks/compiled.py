"""Which kernels serve an array. Importing Numba is slow, so it waits until one is needed."""

from typing import Any

import numpy as np

from gradfit.arrays import Array


def kernels_for(dense: Array) -> Any:
    """The module with a ``fused_pass``, ``terms`` and ``standardised`` for it, or None if only array code will do."""
    if not isinstance(dense, np.ndarray):
        from gradfit.blocks import cuda

        return cuda if cuda.can_fuse(dense) else None
    from gradfit.blocks import kernels

    return kernels
