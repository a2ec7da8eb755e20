"""What the regressor and the classifier share: arguments, input checks, and the calls that fit."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from gradfit import errors
from gradfit.data.inputs import matrix_parts
from gradfit.data.inputs.extras import with_extras
from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.cross_validation import is_auto
from gradfit.engine.dataset import Dataset, NumberedNames
from gradfit.engine.losses import Loss
from gradfit.engine.objective.used_columns import UsedColumns, stored_columns
from gradfit.engine.rules import Rule
from gradfit.engine.sources.memory import MemorySource
from gradfit.engine.sources.threads import using_threads
from gradfit.errors import DataWarning, DivergedError, InputError, WarningNote
from gradfit.estimators.fitting import fitted_models
from gradfit.estimators.formulas import FormulaTable, require_frame, table_and_target
from gradfit.estimators.incremental import PastRows
from gradfit.estimators.validation import is_plain_matrix, is_plain_target, require_finite
from gradfit.model.prediction import predictions
from gradfit.model.result import Model
from gradfit.model.scores import Finish, predicted
from gradfit.model.solve import needs_warning
from gradfit.model.wide import WideModel, used_columns
from gradfit.options import Settings, checked_switch

_FITTED = "coef_", "intercept_", "model_", "status_", "message_", "n_iter_", "_narrow", "_past", "_table_model"
_GATHER_COST = 4  # looking up one coefficient, in copies of one


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter for either library's warning."""


class LinearEstimator(BaseEstimator):
    """One linear model, or one for each class against the rest. Subclasses turn y into numbers or class codes."""

    n_features_in_: int
    intercept_: Array

    def __init__(
        self,
        loss: str | Loss = "squared",
        *,
        formula: str | None = None,
        alpha: Any = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        optimizer: Rule | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.formula = formula
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.optimizer = optimizer
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self) or "_narrow" in vars(self)

    @property
    def penalty(self) -> str:
        """scikit-learn's name for the kind of penalty. ``SelectFromModel`` reads it, and keeps a lasso's nonzeros."""
        return "l1" if self.l1_ratio == 1 else "l2" if self.l1_ratio == 0 else "elasticnet"

    @cached_property
    def coef_(self) -> Array:
        """For a hashed matrix it is made only when first read, as it may be far larger than the model."""
        if "_narrow" not in vars(self):
            raise AttributeError("coef_")
        used, coef = self.__dict__.pop("_narrow")
        return self._as_attribute(used.widened(coef, intercept=False))

    def _as_attribute(self, by_output: Array) -> Any:
        """Values with a first axis of outputs, in the shape that scikit-learn gives them."""
        return by_output

    def _keep(self, parameters: Array, used: UsedColumns | None = None) -> None:
        self.intercept_ = self._as_attribute(parameters[:, 0].copy())
        if used:
            self.__dict__.pop("coef_", None)
            self._narrow = used, parameters[:, 1:]
        else:
            self.coef_ = self._as_attribute(parameters[:, 1:].copy())

    def _coefficients(self) -> tuple[UsedColumns | None, Array]:
        """(outputs, columns), for only the used columns if there are such. People set ``coef_``, so it comes first."""
        return (None, np.atleast_2d(self.coef_)) if "coef_" in vars(self) else self._narrow

    def _with_intercept(self, coef: Array) -> Array:
        return np.column_stack([np.atleast_1d(self.intercept_), coef])

    @property
    def _names(self) -> Sequence[str]:
        names = getattr(self, "feature_names_in_", None)
        return NumberedNames(self.n_features_in_) if names is None else tuple(names)

    def _checked(self, *data: Any, reset: bool) -> Any:
        """X, or X and y. scikit-learn's validation takes as long as a small fit, so plain arrays skip it."""
        X, y = data[0], data[1:]
        plain = is_plain_matrix(X) and all(is_plain_target(each, X.shape[0]) for each in y)
        if plain and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == getattr(self, "n_features_in_", None):
                return data if y else X
        # The passes find NaN as they go and take any real dtype, so X needs no scan and no conversion.
        return validate_data(self, *data, reset=reset, accept_sparse="csr", ensure_all_finite=False)

    def _training_rows(self, X: Any, y: Any) -> tuple[Any, Array]:
        if self.formula is None:
            return self._checked(X, y, reset=True)
        table, y = table_and_target(self.formula, X, y)
        validate_data(self, X, skip_check_array=True)  # for feature_names_in_
        return table, y

    def _start(self) -> Array | None:
        """Where a warm start would begin. The last fit is forgotten, so that one that fails leaves nothing stale."""
        warm = checked_switch("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        start = self._with_intercept(np.atleast_2d(self.coef_)) if warm else None
        for name in _FITTED:
            self.__dict__.pop(name, None)
        return start

    def _fit(self, X: Any, y: Array, weights: Array | None, loss: Loss, start: Array | None, count: int = 1) -> None:
        """With a ``count`` above 1, y holds that many classes, and each is fitted against the rest."""
        l1, l2 = self._penalties(_total_weight(y, weights))
        given = {"intercept": self._intercept(), "tol": self.tol, "optimizer": self.optimizer, "seed": self._seed()}
        settings = Settings.of(given, loss=loss, l1=l1, l2=l2)
        with using_threads(self._threads()), self._opened(X, y, weights, settings) as dataset:
            if dataset.source.rows < len(y):  # a formula drops incomplete rows, and perhaps a whole class with them
                l1, l2 = self._penalties(dataset.source.reduce(lambda block: _total_weight(block.y, block.weights)))
                settings = replace(settings, l1=l1, l2=l2, loss="cross_entropy" if loss.is_multiclass else loss)
                start = None
            if start is not None and start.shape != (count * loss.outputs, 1 + dataset.source.columns):
                start = None
            rows = dataset
            if used := used_columns(dataset, settings):
                rows, start = (
                    used.narrowed_dataset(dataset),
                    None if start is None else start[:, np.r_[0, 1 + used.indices]],
                )
            try:
                fits = fitted_models(rows, settings, count, start, used is not None)
            except InputError:
                require_finite(dataset.source, dataset.names)
                raise

        models = [model for model, _ in fits]
        worst = max(models, key=lambda model: (model.status == "diverged", model.status != "converged"))
        parameters = np.concatenate([model.parameters for model in models]) if count > 1 else worst.parameters
        if isinstance(X, FormulaTable):
            self._table_model = replace(worst, parameters=parameters)
            self._keep(parameters[:, : 1 + len(worst.names)])  # absorbed effects are not coefficients
        else:
            self._keep(parameters, used)
            self._past = PastRows([record for _, record in fits if record], [(m.l1, m.l2) for m in models], used)
        shown = [WideModel(model, used) if used else model for model in map(self._labelled, models)]
        self.model_: Model | list[Model] = shown if count > 1 else shown[0]
        self.status_, self.message_ = str(worst.status), worst.message
        self.n_iter_ = max(1, *(int(model.history.step[-1]) for model in models))
        for note in worst.notes:
            if isinstance(note, WarningNote):
                warnings.warn(str(note), DataWarning, stacklevel=3)
        if needs_warning(worst):
            warnings.warn(worst.message, ConvergenceWarning, stacklevel=3)

    def _opened(self, X: Any, y: Array, weights: Array | None, settings: Settings) -> AbstractContextManager[Dataset]:
        if isinstance(X, FormulaTable):
            return X.opened(y, weights, settings)
        dataset = Dataset(MemorySource([Block(*matrix_parts(X), y, weights)]), self._names)
        return nullcontext(with_extras(dataset, settings.with_split_columns({})) if settings.automatic else dataset)

    def _labelled(self, model: Model) -> Model:
        """The model with the user's labels, if it has classes."""
        return model

    def _next_chunk(self, X: Any, y: Any) -> tuple[Any, Array]:
        if self.formula is not None:
            raise InputError("A formula learns its knots and levels from all the rows, so partial_fit can't use one.")
        return self._checked(X, y, reset=not hasattr(self, "_past"))

    def _partial_fit(self, X: Any, y: Array, weights: Array | None, loss: Loss, count: int = 1) -> None:
        block, intercept = Block(*matrix_parts(X), y, weights), self._intercept()
        past = getattr(self, "_past", None) or PastRows.none(block, loss, intercept, count)
        before = past.summaries[0]
        if (before.loss.name, before.intercept) != (loss.name, intercept):
            raise InputError("loss and fit_intercept can't change between calls of partial_fit. Use a fresh clone.")
        strengths = past.strengths
        if not is_auto(self.alpha):
            strengths = [self._penalties(before.weight + _total_weight(y, weights))] * count
        elif not strengths:
            raise InputError('alpha="auto" needs all the rows at once. Give a number, or call fit on the first chunk.')

        try:
            with using_threads(self._threads()):
                self._past = past = past.with_chunk(block, loss, strengths)
        except InputError:
            require_finite(MemorySource([block]), self._names)
            raise
        self._keep(past.parameters, past.used)
        self.__dict__.pop("model_", None)
        self.status_, self.n_iter_ = "unfinished", 1
        self.message_ = (
            f"Learned from {past.summaries[0].rows:,} rows, seen once each. Only fit can confirm an optimum."
        )

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's own test is slow beside one row's prediction
            check_is_fitted(self)

    def _predicted(self, X: Any, finish: Finish) -> Array:
        self._require_fitted()
        if getattr(self, "status_", None) == "diverged":
            raise DivergedError(f"This model can't predict. {self.message_}")
        if hasattr(self, "_table_model"):
            require_frame(X)
            with using_threads(self._threads()):
                return predictions(self._table_model, finish, X, None, None, {})
        dense, sparse = matrix_parts(self._checked(X, reset=False))
        block = scored = Block(dense, sparse, np.empty(len(dense)))
        used, coef = self._coefficients()
        if used:
            require_finite(MemorySource([block]), self._names)
            scored = used.narrowed_block(block)
        if scored.sparse is not None and _GATHER_COST * scored.entries < scored.columns:
            narrow, columns = stored_columns(scored.sparse)
            scored, coef = Block(dense, narrow, block.y), coef[:, columns]
        parameters = self._with_intercept(coef)
        try:
            with using_threads(self._threads()):
                return predicted(scored, parameters, NumberedNames(scored.columns), finish)
        except InputError:
            require_finite(MemorySource([block]), self._names)
            raise

    def _intercept(self) -> bool:
        return checked_switch("fit_intercept", self.fit_intercept)

    def _penalties(self, total_weight: float) -> tuple[Any, Any]:
        """(l1, l2). The default is a strength of 1 on the summed loss, as in LogisticRegression() and Ridge()."""
        alpha = 1 / (total_weight or 1.0) if self.alpha is None else self.alpha
        ratio = self.l1_ratio
        if not (isinstance(ratio, Real) and 0 <= ratio <= 1):
            raise InputError(f"l1_ratio must be a number from 0 to 1, not {ratio!r}.")
        if is_auto(alpha):
            return alpha if ratio > 0 else 0.0, alpha if ratio < 1 else 0.0
        if not (isinstance(alpha, Real) and 0 <= float(alpha) < math.inf):
            raise InputError(f'alpha must be None, "auto" or a finite number, 0 or more, not {alpha!r}.')
        return float(alpha * ratio), float(alpha * (1 - ratio))

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        if not isinstance(self.random_state, np.random.RandomState):
            raise InputError(f"random_state must be None, a whole number or a RandomState, not {self.random_state!r}.")
        return int(self.random_state.randint(1 << 31))

    def _threads(self) -> int | None:
        if self.n_jobs is None:
            return None
        if not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise InputError(f"n_jobs must be None or a whole number other than 0, not {self.n_jobs!r}.")
        from joblib import cpu_count

        return int(self.n_jobs if self.n_jobs > 0 else max(1, cpu_count() + 1 + self.n_jobs))


def _total_weight(y: Array, weights: Array | None) -> float:
    return float(len(y) if weights is None else weights.sum())
