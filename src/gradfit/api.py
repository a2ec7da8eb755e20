"""``gradfit.fit``: from whatever holds the rows to a dataset, and from there to a model."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from numbers import Integral
from typing import Any, Literal

from gradfit.dataset import Dataset
from gradfit.errors import ConvergenceWarning, InputError
from gradfit.gpu import check_device, gpu_dataset, on_device
from gradfit.holdout import with_held_out
from gradfit.inputs import array_dataset
from gradfit.losses import LogLinkLoss, Loss
from gradfit.model.result import Model
from gradfit.objective.targets import named_loss
from gradfit.optimizers.outcome import Callback
from gradfit.optimizers.rules import Rule
from gradfit.solve import Settings, solve
from gradfit.sources.budget import Budget
from gradfit.sources.cluster import is_dask
from gradfit.sources.gpu import is_gpu_array
from gradfit.sources.threads import using_threads
from gradfit.tables import ReadOptions, Roles, is_table, read_dataset

Columns = str | int | Sequence[str | int] | None


def fit(
    data: Any,
    target: Any = None,
    *,
    loss: str | Loss = "auto",
    l1: Any = 0.0,
    l2: Any = 0.0,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    intercept: bool = True,
    tol: float = 1e-8,
    optimizer: Rule | None = None,
    seed: int = 0,
    threads: int | None = None,
    callback: Callback | None = None,
    log_every: int | None = None,
    names: Sequence[str] | None = None,
    weight_kind: Literal["frequency", "precision"] = "frequency",
    robust: bool = False,
    holdout: float | None = None,
    test: Any = None,
    memory: str | float | None = None,
    device: str | None = None,
    scheduler: Any = None,
    features: Columns = None,
    exclude: Columns = None,
    categorical: Columns = None,
    min_count: int | None = None,
    missing: Literal["drop", "mean"] | None = None,
    na: Any = None,
    sep: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Model:
    """Fit a linear model: minimise the weighted mean loss + l1·‖w‖₁ + ½·l2·‖w‖², with w in the data's own units.

    >>> model = gradfit.fit(X, y)
    >>> model = gradfit.fit("examples/diabetes.csv", "Y")

    Bad input raises ``InputError``. A status other than "converged" warns with ``ConvergenceWarning``.

    The rows
        data:        an array (NumPy, SciPy sparse, CuPy, Dask), a data frame, or a file, glob or list of files.
        target:      an array or, for a table, a column: its name, or its position counted from 1.
        weights, offset, exposure: given like the target. The offset, and the exposure's log, are added to the score.
        names:       for the columns of an array. By default x0, x1, ...

    The model
        loss:        "auto", "squared", "logistic", "softmax", "poisson", "gamma", "tweedie", "huber",
                     "squared_hinge", ``Huber(threshold=...)`` or ``Tweedie(power=...)``. "auto" takes Poisson with
                     an exposure, logistic for two labels, {0, 1} or {−1, 1}, softmax for other text, else squared.
        l1, l2:      a strength, one for each column, or "auto" to choose by cross-validation. ``Auto`` has options.
        intercept:   whether there is one. It is never penalised.

    The descent
        tol:         the relative excess over the optimum that counts as converged.
        optimizer:   None needs no tuning. Or a textbook one: ``GD``, ``Momentum``, ``Adagrad``, ``RMSProp``, ``Adam``.
        seed:        for the default optimizer's samples, the folds and the holdout.
        callback:    called with a ``Progress`` now and then, or at every multiple of ``log_every`` steps.

    The statistics
        weight_kind: "frequency" counts a weight as repeated rows, and "precision" as an inverse variance.
        robust:      sandwich standard errors, which hold when the variance isn't what the loss assumes.
        holdout:     the fraction of the rows to keep from training, for ``model.test_metrics``.
        test:        other rows for the same purpose: a table, or a pair (X, y).

    The machine
        threads:     by default, one for each core.
        memory:      a limit for the whole process, such as "500MB". Files that don't fit are streamed.
        device:      "cuda" moves the rows to a GPU.
        scheduler:   the address of a Dask scheduler, whose workers read the files.

    A table's columns
        features, exclude: the columns to use, and those to leave out. By default all are used.
        categorical: columns of numbers that are codes.
        min_count:   levels with fewer rows than this are pooled.
        missing:     "mean" fills in missing numbers and adds an indicator. Otherwise their rows are dropped.
        na:          more markers for a missing value, such as -200.

    A file's spelling, where it can't be worked out
        sep, decimal, skip, header, date_format, encoding, sheet: the separator, the decimal mark, the lines above the
        table, whether a row names the columns, a ``strptime`` pattern, the text encoding and the worksheet.
    """
    # Each argument goes by its name to the settings, to the dataset, or to both.
    given = dict(locals())
    settings = Settings(**_take(given, Settings))
    batch_size = optimizer.batch_size if optimizer else None
    with open_dataset(**given, loss=loss, intercept=intercept, seed=seed, batch_size=batch_size) as dataset:
        model = replace(solve(dataset, settings), offset=offset is not None)
    if model.status != "converged":
        warnings.warn(model.message, ConvergenceWarning, stacklevel=2)
    return model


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
    **table_options: Any,
) -> Iterator[Dataset]:
    """Read the rows once, for any number of calls to ``solve``. The arguments are those of ``fit``.

    ``loss`` and ``intercept`` change how a table is encoded. An optimizer's ``batch_size`` lets a cluster refuse it
    before any reading. ``threads`` holds throughout the block.
    """
    if not (threads is None or (isinstance(threads, Integral) and threads > 0)):
        raise InputError(f"threads must be a whole number, 1 or more, not {threads!r}.")
    target_kind = _target_kind(loss, exposure)
    table_options = {name: value for name, value in table_options.items() if value is not None}
    columns = dict(table_options)
    options = ReadOptions(**_take(columns, ReadOptions))
    amounts = {"weights": weights, "offset": offset, "exposure": exposure}
    roles = Roles(target, **amounts, **columns, target_kind=target_kind, intercept=bool(intercept))
    sides: dict[str, Any] = {"holdout": holdout, "test": test, "seed": seed, "memory": memory}
    distributed = scheduler is not None or is_dask(data)
    if device is not None and device != "cpu" and distributed:
        raise InputError("device can't be combined with a Dask cluster.")
    if device is not None:
        check_device(device)

    with using_threads(threads), ExitStack() as reading:
        if distributed:
            from gradfit.cluster import cluster_dataset

            yield cluster_dataset(
                data, roles, options, loss=loss, names=names, scheduler=scheduler, batch_size=batch_size, **sides
            )
            return
        if not is_table(data):
            if table_options:
                raise InputError(f"{next(iter(table_options))} is for files and data frames, but the data is an array.")
            read = gpu_dataset if is_gpu_array(data) else array_dataset
            dataset = with_held_out(read(data, target, **amounts, names=names), loss, holdout, test, seed, read)
            if memory is not None:
                dataset.source.spare_bytes = Budget(memory).shares.solver
        elif names is None:
            dataset = reading.enter_context(read_dataset(data, roles, options, **sides))
        else:
            raise InputError("names is for arrays. A table's columns have their own: choose them with features.")
        yield dataset if device is None else on_device(dataset, device)


def _take(options: dict[str, Any], kind: type) -> dict[str, Any]:
    """Remove and return the options that are fields of a dataclass."""
    return {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}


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
