"""Arrow arrays made from their buffers. ``pyarrow.array`` imports pandas where it can, which doubles a small run."""

from typing import Any

import numpy as np
import pyarrow

from gradfit.engine.arrays import Array


def number_array(values: Array, known: Array | None = None) -> Any:
    """With nulls where ``known`` is False."""
    if values.dtype == bool:
        return number_array(values.view(np.uint8), known).cast(pyarrow.bool_())
    valid = None if known is None else pyarrow.py_buffer(np.packbits(known, bitorder="little"))
    data = pyarrow.py_buffer(np.ascontiguousarray(values))
    return pyarrow.Array.from_buffers(pyarrow.from_numpy_dtype(values.dtype), len(values), [valid, data])


def text_array(*texts: str) -> Any:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pyarrow.py_buffer(ends), pyarrow.py_buffer(b"".join(encoded))]
    return pyarrow.Array.from_buffers(pyarrow.string(), len(texts), buffers)
