"""``gradfit.fit``: reads the rows, solves, and warns of the status."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal

from gradfit.data.reading import open_dataset
from gradfit.engine.losses import Loss
from gradfit.engine.outcome import Callback
from gradfit.engine.rules import Rule
from gradfit.errors import ConvergenceWarning
from gradfit.model.result import Model
from gradfit.model.solve import Settings, solve

Columns = str | int | Sequence[str | int] | None
_SETTINGS = tuple(field.name for field in fields(Settings))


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
    model = fit_by_name(locals())
    if model.status != "converged":
        warnings.warn(model.known_message, ConvergenceWarning, stacklevel=2)
    return model


def fit_by_name(arguments: Mapping[str, Any]) -> Model:
    """``fit`` without the warning. Each argument goes to the settings, to ``open_dataset``, or to both."""
    reading = dict(arguments)
    settings = Settings(**{name: reading.pop(name) for name in _SETTINGS if name in reading})
    batch_size = settings.optimizer.batch_size if settings.optimizer else None
    with open_dataset(
        **reading, loss=settings.loss, intercept=settings.intercept, seed=settings.seed, batch_size=batch_size
    ) as dataset:
        return solve(dataset, settings)
