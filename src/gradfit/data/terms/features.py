"""Small pieces that blocks are put together from."""

from collections.abc import Sequence

import numpy as np

from gradfit.engine.arrays import Array


def offset_of(offset: Array | None, exposure: Array | None) -> Array | None:
    """The offset plus the log of the exposure. No exposure gives minus infinity, and so a mean of zero."""
    if exposure is None:
        return offset
    with np.errstate(divide="ignore"):
        return np.log(exposure) + (0 if offset is None else offset)


def joined(columns: Sequence[Array], rows: int) -> Array:
    """Columns as one C-ordered matrix."""
    return np.stack(columns, axis=1) if columns else np.zeros((rows, 0))
