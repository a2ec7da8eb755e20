"""From whatever holds the rows to a dataset: an array, a table, a GPU or a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import numpy as np

from gradfit.data import is_table, read_dataset
from gradfit.data.inputs import array_dataset
from gradfit.data.inputs.extras import EXTRA_OPTIONS, with_extras
from gradfit.data.inputs.gpu import check_device, gpu_dataset, on_device
from gradfit.data.inputs.holdout import with_held_out
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import Loss
from gradfit.engine.objective.loss_choice import named_loss, requested_loss
from gradfit.engine.objective.targets import with_numeric_levels, with_positive
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.cluster import is_dask
from gradfit.engine.sources.gpu import is_gpu_array
from gradfit.engine.sources.threads import using_threads
from gradfit.errors import InputError
from gradfit.options import DataOptions, ReadOptions, Roles, refuse_unknown
from gradfit.output.wording import option_name

_ARRAY_OPTIONS = {*DataOptions.declared, "weights", "offset", "exposure", *EXTRA_OPTIONS}
READING_OPTIONS = {*_ARRAY_OPTIONS, *Roles.declared, *ReadOptions.declared}


@contextmanager
def open_dataset(
    data: Any = None,
    target: Any = None,
    *,
    loss: str | Loss = "auto",
    intercept: bool = True,
    l1: Any = None,
    l2: Any = None,
    seed: int = 0,
    batch_size: int | None = None,
    on_read: Callable[[Dataset], object] | None = None,
    **given: Any,
) -> Iterator[Dataset]:
    """Read the rows once, for any number of calls to ``solve``. The arguments are those of ``fit``.

    The loss, the intercept and the penalties change how a table is encoded. An optimizer's ``batch_size`` lets a
    cluster refuse it before any reading. ``threads`` holds throughout the block. ``on_read`` may refuse the dataset
    before any fit.
    """
    refuse_unknown(given, READING_OPTIONS, "This call")
    if data is None:
        raise InputError('Give the data: arrays, as in fit(X, y), or a table and a column, as in fit("a.csv", "y").')
    loss, options = requested_loss(loss), DataOptions.of(given)
    if options.positive is not None and loss == "auto":
        loss = "cross_entropy"
    target_kind = _target_kind(loss, given.get("exposure"), options.positive)
    device, distributed = options.device, options.scheduler is not None or is_dask(data)
    if device is not None:
        if device != "cpu" and distributed:
            raise InputError("device can't be combined with a Dask cluster.")
        check_device(device)

    with using_threads(options.threads), ExitStack() as files:
        if distributed or (type(data) is not np.ndarray and is_table(data)):
            roles = Roles.of(given, target=target, target_kind=target_kind, intercept=bool(intercept), l1=l1, l2=l2)
            table = data, roles, ReadOptions.of(given)
            sides: dict[str, Any] = {
                "holdout": options.holdout,
                "test": options.test,
                "seed": seed,
                "memory": options.memory,
            }
            if distributed:
                from gradfit.data.cluster import cluster_dataset

                dataset = cluster_dataset(
                    *table, loss=loss, names=options.names, scheduler=options.scheduler, batch_size=batch_size, **sides
                )
            elif options.names is None:
                dataset = files.enter_context(read_dataset(*table, **sides))
            else:
                raise InputError("names is for arrays. A table's columns have their own: choose them with features.")
        else:
            dataset = _array_dataset(data, target, given, options, loss, seed, target_kind == "numbers")
        if options.positive is not None:
            dataset = with_positive(dataset, options.positive)
        if on_read:
            on_read(dataset)
        yield dataset if device is None or distributed else on_device(dataset, device)


def _array_dataset(
    data: Any, target: Any, given: Mapping[str, Any], options: DataOptions, loss: str | Loss, seed: int, numeric: bool
) -> Dataset:
    for name, value in given.items():
        if name not in _ARRAY_OPTIONS and value is not None:
            raise InputError(f"{name} is for files and data frames, but the data is an array.")

    def read(*arrays: Any) -> Dataset:
        rows = (gpu_dataset if is_gpu_array(data) else array_dataset)(*arrays)
        return with_numeric_levels(rows) if numeric else rows

    dataset = read(data, target, given.get("weights"), given.get("offset"), given.get("exposure"), options.names)
    if given:
        dataset = with_extras(dataset, given, target)
    dataset = with_held_out(dataset, loss, options.holdout, options.test, seed, read)
    if options.memory is not None:
        dataset.source.spare_bytes = Budget(options.memory).shares.solver
    return dataset


def _target_kind(requested: str | Loss, exposure: Any, positive: Any) -> Literal["labels", "numbers"] | None:
    if isinstance(requested, str) and requested == "auto":
        return None if exposure is None else "numbers"
    loss = named_loss(requested)
    if exposure is not None and not loss.has_log_link:
        raise InputError(
            f"An exposure multiplies the mean, which needs a loss with a log link, such as poisson, not {loss.name}. "
            "To add a column to the score, make it the offset."
        )
    if positive is not None and not loss.classifies:
        raise InputError(f"{option_name('positive')} chooses a class, but the {loss.name} loss predicts a number.")
    return "labels" if loss.classifies else "numbers"
