"""Dask collections, and files that a cluster's workers read, as datasets. Dask is imported on use."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from gradfit.data import ReadOptions, Roles, is_table
from gradfit.data.cluster.predictions import predict_lazily
from gradfit.data.inputs.extras import EXTRA_OPTIONS, with_extras
from gradfit.data.inputs.holdout import with_held_out
from gradfit.data.readers.paths import is_frame
from gradfit.data.training.split import check_holdout
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import Loss
from gradfit.engine.sources.cluster import is_dask, no_mini_batches
from gradfit.errors import InputError, missing_extra
from gradfit.output.wording import option

__all__ = ["cluster_dataset", "predict_lazily"]

_TABLE_ROLES = ("features", "exclude", "categorical", "min_count", "missing", "na", "formula", "reference")


def cluster_dataset(
    data: Any,
    roles: Roles,
    options: ReadOptions,
    *,
    loss: str | Loss = "auto",
    names: Sequence[str] | None = None,
    holdout: float | None = None,
    test: Any = None,
    seed: int = 0,
    memory: str | float | None = None,
    scheduler: Any = None,
    batch_size: int | None = None,
) -> Dataset:
    """The rows of a Dask array or frame, or of files, held by the workers for as long as the dataset lives.

    scheduler:  an address, a Client or a cluster. Without one it is the current Client or, failing that, this machine.
    batch_size: the optimizer's, so that a cluster can refuse it before reading anything.
    """
    if not is_dask(data) and (is_frame(data) or not is_table(data)):
        raise InputError(
            f"{option('scheduler')} is for files and Dask collections, but this {type(data).__name__} is in "
            "this process's memory. Leave it out."
        )
    check_holdout(holdout, test)
    try:
        from gradfit.data.cluster.arrays import array_dataset
        from gradfit.data.cluster.connection import find_workers
    except ImportError as error:
        raise missing_extra("Fitting with Dask", "dask") from error
    from gradfit.data.cluster.pieces import is_dask_frame
    from gradfit.data.cluster.tables import table_dataset
    from gradfit.engine.sources.remote_workers import Cluster

    workers = find_workers(scheduler, memory)
    if batch_size is not None and isinstance(workers, Cluster):
        raise no_mini_batches()
    if is_dask(data) and not is_dask_frame(data):
        for name, value in ({role: getattr(roles, role) for role in _TABLE_ROLES} | vars(options)).items():
            if value is not None:
                raise InputError(f"{name} is for files and data frames, but the data is an array.")
        read = partial(array_dataset, workers)
        dataset = read(data, roles.target, roles.weights, roles.offset, roles.exposure, names)
        dataset = with_extras(dataset, {name: getattr(roles, name) for name in (*EXTRA_OPTIONS, "exposure")})
        return with_held_out(dataset, loss, holdout, test, seed, read)
    if names is not None:
        raise InputError("names is for arrays. A table's columns have their own.")
    return table_dataset(workers, data, roles, options, holdout, test, seed)
