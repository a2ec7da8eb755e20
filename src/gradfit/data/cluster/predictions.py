"""Predictions for a Dask collection, as a Dask array that is computed where the rows are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.sources.cluster import is_dask
from gradfit.errors import InputError


def predict_lazily(predict: Callable[..., Array], data: Any, **per_row: Any) -> Any:
    """``predict(chunk, **per_row)`` for each chunk of rows. Each of ``per_row`` is None, a number or an array."""
    import dask
    import dask.array

    from gradfit.data.cluster.alignment import by_rows, in_memory

    data = by_rows("data", data)
    vectors = {role: values for role, values in per_row.items() if np.ndim(values)}
    constants = {role: values for role, values in per_row.items() if role not in vectors}
    # No rows at all are enough to refuse the wrong columns now, and to learn the result's type.
    nothing = data._meta if hasattr(data, "iloc") or data.ndim == 1 else np.empty((0, data.shape[1]))
    empty = predict(nothing, **constants, **dict.fromkeys(vectors, np.empty(0)))
    if empty.dtype.kind != "f" and data.ndim == 2 and hasattr(data, "iloc"):
        empty = empty.astype(object)  # a row that lacks a number has None for its label, in whichever chunk

    chunks = np.ravel(data.to_delayed())
    sizes = data.chunks[0] if hasattr(data, "chunks") else (np.nan,) * len(chunks)
    if vectors and np.isnan(sizes).any():
        sizes = dask.compute(*(chunk.shape[0] for chunk in chunks))
    cut = {role: _cut(role, values, sizes) for role, values in vectors.items()}

    @dask.delayed
    def call(chunk: Any, **values: Any) -> Array:
        return predict(in_memory(chunk), **constants, **values).astype(empty.dtype, copy=False)

    results = [call(chunk, **{role: cut[role][at] for role in cut}) for at, chunk in enumerate(chunks)]
    return dask.array.concatenate(
        [
            dask.array.from_delayed(result, (size, *empty.shape[1:]), meta=empty)
            for result, size in zip(results, sizes, strict=True)
        ]
    )


def _cut(role: str, values: Any, sizes: tuple[float, ...]) -> Any:
    import dask.array

    if not is_dask(values):
        values = dask.array.from_array(np.asarray(values))
    elif not hasattr(values, "chunks"):
        values = values.to_dask_array(lengths=True)
    elif np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    if values.shape not in ((sum(sizes),), (sum(sizes), 1)):
        raise InputError(f"The data have {sum(sizes):,} rows, but the {role} has shape {values.shape}.")
    return values.rechunk({0: tuple(sizes)}).to_delayed().ravel()
