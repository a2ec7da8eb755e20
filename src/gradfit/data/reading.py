"""From whatever holds the rows to a dataset: an array, a table, a GPU or a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from numbers import Integral
from typing import Any, Literal

from gradfit.data import ReadOptions, Roles, is_table, read_dataset
from gradfit.data.inputs import array_dataset
from gradfit.data.inputs.gpu import check_device, gpu_dataset, on_device
from gradfit.data.inputs.holdout import with_held_out
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import LogLinkLoss, Loss
from gradfit.engine.objective.targets import named_loss
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.cluster import is_dask
from gradfit.engine.sources.gpu import is_gpu_array
from gradfit.engine.sources.threads import using_threads
from gradfit.errors import InputError


@contextmanager
def open_dataset(
    data: Any,
    target: Any = None,
    *,
    loss: str | Loss = "auto",
    intercept: bool = True,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    names: Sequence[str] | None = None,
    holdout: float | None = None,
    test: Any = None,
    seed: int = 0,
    threads: int | None = None,
    memory: str | float | None = None,
    device: str | None = None,
    scheduler: Any = None,
    batch_size: int | None = None,
    on_read: Callable[[Dataset], object] | None = None,
    **table_options: Any,
) -> Iterator[Dataset]:
    """Read the rows once, for any number of calls to ``solve``. The arguments are those of ``fit``.

    ``loss`` and ``intercept`` change how a table is encoded. An optimizer's ``batch_size`` lets a cluster refuse it
    before any reading. ``threads`` holds throughout the block. ``on_read`` may refuse the dataset before any fit.
    """
    if not (threads is None or (isinstance(threads, Integral) and threads > 0)):
        raise InputError(f"threads must be a whole number, 1 or more, not {threads!r}.")
    target_kind = _target_kind(loss, exposure)
    table_options = {name: value for name, value in table_options.items() if value is not None}
    distributed = scheduler is not None or is_dask(data)
    if device is not None:
        if device != "cpu" and distributed:
            raise InputError("device can't be combined with a Dask cluster.")
        check_device(device)

    with using_threads(threads), ExitStack() as files:
        if distributed or is_table(data):
            options = ReadOptions(**{field.name: table_options.pop(field.name, None) for field in fields(ReadOptions)})
            amounts = {"weights": weights, "offset": offset, "exposure": exposure}
            roles = Roles(target, **amounts, **table_options, target_kind=target_kind, intercept=bool(intercept))
            sides: dict[str, Any] = {"holdout": holdout, "test": test, "seed": seed, "memory": memory}
            if distributed:
                from gradfit.data.cluster import cluster_dataset

                dataset = cluster_dataset(
                    data, roles, options, loss=loss, names=names, scheduler=scheduler, batch_size=batch_size, **sides
                )
            elif names is None:
                dataset = files.enter_context(read_dataset(data, roles, options, **sides))
            else:
                raise InputError("names is for arrays. A table's columns have their own: choose them with features.")
        elif table_options:
            raise InputError(f"{next(iter(table_options))} is for files and data frames, but the data is an array.")
        else:
            read = gpu_dataset if is_gpu_array(data) else array_dataset
            dataset = read(data, target, weights, offset, exposure, names)
            dataset = with_held_out(dataset, loss, holdout, test, seed, read)
            if memory is not None:
                dataset.source.spare_bytes = Budget(memory).shares.solver
        if on_read:
            on_read(dataset)
        yield dataset if device is None or distributed else on_device(dataset, device)


def _target_kind(requested: str | Loss, exposure: Any) -> Literal["labels", "numbers"] | None:
    if isinstance(requested, str) and requested == "auto":
        return None if exposure is None else "numbers"
    loss = named_loss(requested)
    if exposure is not None and not isinstance(loss, LogLinkLoss):
        raise InputError(
            f"An exposure multiplies the mean, which needs the poisson, gamma or tweedie loss, not {loss.name}. "
            "To add a column to the score, make it the offset."
        )
    return "labels" if loss.classifies else "numbers"
