"""``gradfit.fit``: reads the rows, solves, and warns of the status."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from gradfit.data.reading import open_dataset
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import Loss
from gradfit.engine.outcome import Callback
from gradfit.engine.rules import Rule
from gradfit.errors import ConvergenceWarning, DataWarning, WarningNote
from gradfit.model.result import Model
from gradfit.model.solve import needs_warning, solve
from gradfit.model.wide import solve_on_used, used_columns
from gradfit.options import OPTIONS, Settings, refuse_unknown

Columns = str | int | Sequence[str | int] | None
_ARGUMENTS = {"data": None} | {name: declared.default for name, declared in OPTIONS.items()}


# The signature is written out for editors, which can't read the declarations. A test keeps the two the same.
def fit(
    data: Any = None,
    target: Any = None,
    *,
    formula: str | None = None,
    loss: str | Loss = "auto",
    l1: Any = None,
    l2: Any = None,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    trials: Any = None,
    intercept: bool = True,
    tol: float = 1e-8,
    optimizer: Rule | str | None = None,
    seed: int = 0,
    threads: int | None = None,
    callback: Callback | None = None,
    log_every: int | None = None,
    names: Sequence[str] | None = None,
    weight_kind: Literal["frequency", "precision", "sampling"] | None = None,
    robust: bool = False,
    dispersion: float | Literal["pearson"] | None = None,
    cluster: Any = None,
    positive: Any = None,
    holdout: float | None = None,
    test: Any = None,
    groups: Any = None,
    time: Any = None,
    memory: str | float | None = None,
    device: str | None = None,
    scheduler: Any = None,
    features: Columns = None,
    exclude: Columns = None,
    categorical: Columns = None,
    reference: Mapping[str | int, Any] | None = None,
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
    bad_rows: Literal["refuse", "drop"] | None = None,
    **unknown: Any,
) -> Model:
    """Fit a linear model: minimise the weighted mean loss + l1·‖w‖₁ + ½·l2·‖w‖², with w in the data's own units.

    >>> model = gradfit.fit(X, y)
    >>> model = gradfit.fit("examples/diabetes.csv", "Y")

    Bad input raises ``InputError``. A status other than "converged" warns with ``ConvergenceWarning``.

    ``data`` is an array (NumPy, SciPy sparse, CuPy, Dask), a data frame, or a file, glob or list of files. For a
    table, the target and the like are columns. Beside an array or a data frame, they can be arrays too.

    ``l1`` and ``l2`` also take one strength for each column, or a ``gradfit.Auto``. ``loss`` also takes
    ``gradfit.Huber(threshold=...)`` or ``gradfit.Tweedie(power=...)``. The learning rate and the epochs belong to the
    optimizer, as in ``optimizer=gradfit.GD(lr=0.01, epochs=100)``.

    """
    arguments = locals()
    given = {name: arguments[name] for name, default in _ARGUMENTS.items() if arguments[name] is not default}
    if unknown:
        refuse_unknown(given | unknown, _ARGUMENTS, "fit")
    model = fit_by_name(given)
    for note in model.notes:
        if isinstance(note, WarningNote):
            warnings.warn(str(note), DataWarning, stacklevel=2)
    if needs_warning(model):
        warnings.warn(model.known_message, ConvergenceWarning, stacklevel=2)
    return model


fit.__doc__ = (fit.__doc__ or "") + "\n    ".join(f"{name}: {declared.help}" for name, declared in OPTIONS.items())


def fit_by_name(given: Mapping[str, Any], on_read: Callable[[Dataset], object] | None = None) -> Model:
    """``fit`` without the warning. ``on_read`` may refuse the dataset before it is fitted."""
    settings = Settings.of(given)
    with open_dataset(**settings.for_reading(given), on_read=on_read) as dataset:
        if used := used_columns(dataset, settings):
            return solve_on_used(dataset, settings, used)
        return solve(dataset, settings)
