"""The model that ``fit`` returns."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.dataset import TermColumns
from gradfit.engine.history import History
from gradfit.engine.losses import Loss
from gradfit.engine.rules import Rule
from gradfit.engine.sources.cluster import is_dask
from gradfit.engine.status import Status
from gradfit.errors import InputError
from gradfit.model import scores
from gradfit.model.inference import Errors, Likelihood, errors_are_cheap, likelihood, standard_errors
from gradfit.model.intervals import interval_maker
from gradfit.model.metrics import Metrics, measure
from gradfit.model.prediction import predictions
from gradfit.model.statistics import Statistics
from gradfit.model.summary import headline, outline, summary
from gradfit.model.training import Training

if TYPE_CHECKING:
    from gradfit.engine.cross_validation.record import Validation
    from gradfit.model.explanation import Explanation

_NOTEBOOK_ROWS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted linear model. ``parameters`` is (outputs, 1 + columns): [intercept, *coef] in the data's units, and
    then the effects of any absorbed categories. ``column_names`` names all those columns.

    Standard errors and metrics are computed from the training rows when first asked for. ``offset`` and ``exposure``
    say whether the fit had one, and so whether predicting needs one. ``known_message`` and ``known_gap`` are what the
    fit itself found: a short textbook run on much data only bounds its gap from below.
    """

    parameters: Array
    column_names: Sequence[str]
    target: str
    classes: tuple[Any, ...] | None
    loss_function: Loss
    has_intercept: bool
    l1: float | Array
    l2: float | Array
    status: Status
    known_message: str
    objective: float
    known_gap: float
    passes: float
    rows: int
    history: History
    optimizer: Rule | None
    constant: Sequence[str]
    aliased: tuple[str, ...]
    escaping: tuple[str, ...]
    notes: tuple[str, ...]
    offset: bool
    exposure: bool
    weight_kind: str | None
    robust: bool
    encoding: Any
    training: Training | None
    validation: Validation | None = None
    statistics: Statistics | None = None

    def __post_init__(self) -> None:
        # A copy in one layout, so that a loaded model multiplies in the same order and predicts the same bits.
        given = self.parameters
        if given.flags.writeable or not given.flags.c_contiguous or given.dtype != np.float64:
            object.__setattr__(self, "parameters", np.array(given, np.float64, order="C"))
        history = self.history
        for array in (self.parameters, self.l1, self.l2, history.step, history.path, history.passes, history.seconds):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @cached_property
    def names(self) -> list[str]:
        """One for each of ``coef``."""
        return list(self.column_names[: self.coef.shape[-1]])

    @property
    def compact(self) -> Model:
        """The model of the columns that the rows use. It is this one, unless most are empty."""
        return self

    @property
    def terms(self) -> tuple[TermColumns, ...]:
        """Which columns each term of a table became. A model of an array has none."""
        return self.encoding.layout if self.encoding else ()

    @property
    def gap(self) -> float:
        """An estimate of the objective's relative excess over its optimum."""
        return self.training.beside_optimum.gap if self.training and self.training.outcome.complete else self.known_gap

    @property
    def message(self) -> str:
        """The status in words, with its cause and remedy."""
        if self.training and self.training.outcome.complete:
            with contextlib.suppress(InputError):  # the rows have changed, but what was known is still true
                return self.training.beside_optimum.message
        return self.known_message

    @property
    def loss(self) -> str:
        return self.loss_function.name

    @property
    def coef(self) -> Array:
        """(columns,), or (classes, columns) for softmax."""
        return self.estimates[..., 1:]

    @property
    def intercept(self) -> float | Array:
        return float(self.parameters[0, 0]) if len(self.parameters) == 1 else self.parameters[:, 0]

    @property
    def positive_class(self) -> Any:
        """The class that a high score stands for. None unless the model has one score and two classes."""
        return self.classes[1] if self.classes and len(self.parameters) == 1 else None

    @property
    def estimates(self) -> Array:
        """[intercept, *coef], or such a row for each class of softmax."""
        end = next((1 + term.columns.start for term in self.terms if term.absorbed), None)
        return self.parameters[0, :end] if len(self.parameters) == 1 else self.parameters[:, :end]

    @property
    def fixed_effects(self) -> dict[str, dict[str, float]]:
        """For each absorbed term, its levels' effects. Only the differences within a term mean anything."""
        return {
            term.name: {
                name.removeprefix(f"{term.name}="): effect
                for name, effect in zip(
                    self.column_names[term.columns], self.parameters[0, 1:][term.columns].tolist(), strict=True
                )
            }
            for term in self.terms
            if term.absorbed
        }

    @property
    def is_penalised(self) -> bool:
        return bool(np.any(self.l1) or np.any(self.l2))

    def predict(self, data: Any, *, offset: Any = None, exposure: Any = None, **read_options: Any) -> Array:
        """Labels for a classifier, and otherwise the mean.

        A table's columns are matched by name, and ``read_options`` are those of ``fit``: sep, decimal and so on.
        A row that lacks a number gets NaN, or None for its label, with a ``DataWarning``.
        """
        if is_dask(data):
            return self._lazily("predict", data, offset=offset, exposure=exposure)
        finish = partial(scores.means, self.loss_function) if self.classes is None else scores.known_codes
        found = predictions(self, finish, data, offset, exposure, read_options)
        return found if self.classes is None else scores.labels(self.classes, found)

    def predict_proba(self, data: Any, *, offset: Any = None, **read_options: Any) -> Array:
        """(rows, classes), in the order of ``classes``."""
        if not self.loss_function.gives_probabilities:
            raise InputError(
                f"The {self.loss} loss gives no probabilities. The logistic, probit and softmax losses do."
            )
        if is_dask(data):
            return self._lazily("predict_proba", data, offset=offset)
        return predictions(self, self.loss_function.probabilities, data, offset, None, read_options).T

    def decision_function(self, data: Any, *, offset: Any = None, exposure: Any = None, **read_options: Any) -> Array:
        """The scores, intercept + X·coef + offset: (rows,), or (rows, classes) for softmax."""
        if is_dask(data):
            return self._lazily("decision_function", data, offset=offset, exposure=exposure)
        return scores.by_row(predictions(self, scores.as_they_are, data, offset, exposure, read_options))

    def predict_interval(
        self,
        data: Any,
        kind: str = "mean",
        level: float = 0.95,
        *,
        offset: Any = None,
        exposure: Any = None,
        **read_options: Any,
    ) -> Array:
        """(rows, 2): a confidence interval for the "mean", or under squared loss one for a new "observation"."""
        ends = interval_maker(self, kind, level)
        if is_dask(data):
            return self.detached()._lazily(
                "predict_interval", data, kind=kind, level=level, offset=offset, exposure=exposure
            )
        return predictions(self, scores.as_they_are, data, offset, exposure, read_options, ends).T

    def contributions(self, data: Any, *, offset: Any = None, exposure: Any = None, **read_options: Any) -> Any:
        """A data frame with a column for the intercept and for each term. Each row sums to its score."""
        from gradfit.model.contributions import contributions

        return contributions(self, data, offset, exposure, read_options)

    def to_sql(self, table: str = "data", dialect: str = "sqlite", keep: Any = ()) -> str:
        """A SELECT that scores the rows of ``table`` without Python. ``keep`` names columns to copy, such as ids."""
        from gradfit.model.sql import to_sql

        return to_sql(self, table, dialect, keep)

    def _lazily(self, method: str, data: Any, **amounts: Any) -> Array:
        from gradfit.data.cluster import predict_lazily

        # The workers need no statistics, so pickling this copy computes none.
        return predict_lazily(getattr(replace(self, training=None), method), data, **amounts)

    @cached_property
    def errors(self) -> Errors:
        return self.statistics.errors if self.statistics else standard_errors(self)

    @property
    def stderr(self) -> Array | None:
        """Shaped like ``estimates``, with NaN for what wasn't estimated. If None, ``stderr_note`` says why."""
        return self.errors.stderr

    @property
    def stderr_note(self) -> str:
        """What kind the standard errors are, or why there are none."""
        return self.errors.note

    @property
    def pvalues(self) -> Array | None:
        """Two-sided, for each parameter being 0. Shaped like ``stderr``."""
        return self.errors.pvalues(self.estimates)

    def intervals(self, level: float = 0.95) -> Array | None:
        """Confidence intervals, shaped like ``stderr`` with a last axis of (low, high)."""
        return self.errors.intervals(self.estimates, level)

    @property
    def covariance(self) -> Array | None:
        """Of ``estimates``, flattened, with NaN for what wasn't estimated. If None, ``stderr_note`` says why."""
        return self.errors.matrix()

    def table(self, exponentiate: bool = False, level: float = 0.95) -> Any:
        """A data frame with a row for each coefficient and each reference level.

        ``exponentiate`` turns the estimates and intervals into odds ratios or relativities.
        """
        from gradfit.model.table import coefficient_columns, data_frame

        return data_frame(coefficient_columns(self, exponentiate, level))

    @cached_property
    def likelihood(self) -> Likelihood | None:
        """None if the loss isn't a likelihood, or if the run diverged."""
        return self.statistics.likelihood if self.statistics else likelihood(self)

    @property
    def deviance(self) -> float | None:
        """Twice the summed loss above that of a perfect fit. For squared loss, the residual sum of squares."""
        return self.likelihood.deviance if self.likelihood else None

    @property
    def dispersion(self) -> float | None:
        """The factor in a row's variance that classical standard errors use."""
        return self.likelihood.dispersion if self.likelihood else None

    @property
    def log_likelihood(self) -> float | None:
        return self.likelihood.log_likelihood if self.likelihood else None

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion. Of two models of the same rows, the one with less predicts better."""
        return self.likelihood.aic if self.likelihood else None

    @cached_property
    def measured(self) -> tuple[Metrics | None, Metrics | None]:
        """The metrics of the training rows and of the held-out rows."""
        return (self.statistics.training, self.statistics.held_out) if self.statistics else measure(self)

    @property
    def metrics(self) -> dict[str, float]:
        """On the training rows, by name. A diverged model has none."""
        return dict(self.measured[0].values) if self.measured[0] else {}

    @property
    def test_metrics(self) -> dict[str, float] | None:
        """The same on the rows of ``holdout`` or ``test``, if there were any."""
        return dict(self.measured[1].values) if self.measured[1] else None

    def explain_step(self, step: int = 1) -> Explanation:
        """One update of a textbook optimizer with its numbers: predictions, errors, gradient, state and step."""
        from gradfit.model.explanation import explain_step

        return explain_step(self, step)

    def summary(self, max_rows: int | None = 200) -> str:
        """The status, coefficients, metrics and notes as text. ``max_rows`` limits the table of coefficients."""
        return summary(self, max_rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON file, with the standard errors and metrics, which ``gradfit.load`` reads."""
        from gradfit.model.storage import save

        save(self, path)

    def detached(self, stderr: bool | None = True) -> Model:
        """A copy that holds its statistics and lets go of the training rows.

        ``stderr`` says whether to compute the standard errors first. None does so only if that is quick.
        """
        if self.training is None:
            return self
        if stderr is None:
            stderr = "errors" in vars(self) or errors_are_cheap(self.training.problem)
        # Rows that have changed or gone are no reason to lose the model too.
        notes = self.notes
        with self.training.checked_once():
            try:
                errors = self.errors if stderr else standard_errors(self, wanted=False)
            except InputError as error:
                errors = Errors(None, f"No standard errors. {error}")
            try:
                statistics = Statistics(errors, *self.measured, self.likelihood)
            except InputError as error:
                statistics, notes = Statistics(errors, None, None), (*notes, f"No metrics. {error}")
        return replace(self.without_rows(), statistics=statistics, notes=notes)

    def without_rows(self) -> Model:
        """A copy that lets go of the training rows, and has no statistics of them."""
        gap = self.known_gap
        with contextlib.suppress(InputError):  # the message then says that it is a lower bound
            gap = self.gap
        return replace(self, training=None, history=self.history.known(), known_gap=gap, known_message=self.message)

    def __reduce__(self) -> tuple[Any, ...]:
        parted = replace(self.detached(stderr=None), optimizer=self.optimizer and self.optimizer.without_code())
        return Model, tuple(getattr(parted, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return "\n  ".join([f"<gradfit.Model: {headline(self)}", *self.notes]) + ">"

    def _repr_html_(self) -> str:
        """Showing a model must be quick, so standard errors appear only if they are."""
        from gradfit.output.html import notebook_html

        parts = outline(self.detached(stderr=None), _NOTEBOOK_ROWS)
        return notebook_html(parts.facts, [parts.coefficients, parts.metrics], parts.notes)
