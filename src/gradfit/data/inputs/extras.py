"""Clusters, groups, times and trials that are given as arrays beside an array."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.inputs.arrays import require_rows, row_values
from gradfit.data.inputs.gpu import in_main_memory
from gradfit.data.readers.names import series_name
from gradfit.data.readers.row_index import require_same_order
from gradfit.engine.arrays import Array, namespace
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset, ExtraColumn
from gradfit.errors import InputError

EXTRA_OPTIONS = "cluster", "groups", "time", "trials"


def with_extras(dataset: Dataset, given: Mapping[str, Any], target: Any = None) -> Dataset:
    """``given`` holds the options of ``fit``. The exposure is kept too, if the offset alone no longer shows it."""
    rows, extras, columns = dataset.source.rows, {}, {}
    labelled = dict(zip(("cluster", "cluster2"), _cluster_columns(given.get("cluster"), rows), strict=False))
    require_same_order({"the target": target} | {key: given.get(key) for key in EXTRA_OPTIONS} | labelled)
    for key, values in (labelled | {"groups": given.get("groups")}).items():
        if values is not None:
            extras[key], levels = _codes(key.rstrip("2"), values, rows)
            columns[key] = ExtraColumn(series_name(values) or key, levels)
    for key in ("time", "trials", *["exposure"] * (dataset.exposure and dataset.offset)):
        if (numbers := row_values(key, _as_numbers(given.get(key)), rows)) is not None:
            require_rows(np.isfinite(numbers), numbers, f"{key} must be finite")
            extras[key], columns[key] = numbers.copy(), ExtraColumn(key)
    if not extras:
        return dataset
    return replace(dataset, source=dataset.source.transform(_attached, extras), extras=columns)


def _cluster_columns(cluster: Any, rows: int) -> list[Any]:
    """One array, a pair of them, or a matrix or frame with one or two columns."""
    if cluster is None or isinstance(cluster, str):
        return [cluster]
    if isinstance(cluster, list | tuple) and 0 < len(cluster) <= 2 and len(cluster) != rows:
        return list(cluster)
    if hasattr(cluster, "columns"):
        columns = [cluster[name] for name in cluster.columns]
    else:
        columns = list(np.asarray(in_main_memory(cluster)).T) if np.ndim(cluster) == 2 else [cluster]
    if not 0 < len(columns) <= 2:
        raise InputError(f"cluster takes one or two columns, not {len(columns):,}.")
    return columns


def _codes(what: str, given: Any, rows: int) -> tuple[Array, int]:
    if isinstance(given, str):
        raise InputError(f"With an array as the data, {what} must be an array too, not the name {given!r}.")
    values = np.asarray(in_main_memory(given))
    if values.shape != (rows,):
        raise InputError(f"{what} must have one value for each of the {rows:,} rows, but its shape is {values.shape}.")
    try:
        if (values != values).any():
            raise TypeError
        levels, codes = np.unique(values, return_inverse=True)
    except TypeError:
        raise InputError(f"{what} must be all numbers or all text, with no missing values.") from None
    return codes.astype(np.int32), len(levels)


def _as_numbers(given: Any) -> Any:
    """A date becomes its seconds."""
    if given is None or isinstance(given, str):
        return given
    values = np.asarray(in_main_memory(given))
    return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s") if values.dtype.kind == "M" else values


def _attached(block: Block, extras: dict[str, Array]) -> Block:
    own = {key: namespace(block.y).asarray(values[block.first :][: block.rows]) for key, values in extras.items()}
    return replace(block, extras=own)
