"""``gradfit.Classifier``."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from gradfit.engine.arrays import Array
from gradfit.engine.losses import Logistic, Loss, Softmax, SquaredHinge
from gradfit.engine.rules import Rule
from gradfit.errors import InputError
from gradfit.estimators.base import LinearEstimator
from gradfit.estimators.validation import checked_weights
from gradfit.model import scores
from gradfit.model.result import Model

_LOSSES = "logistic", "softmax", "log_loss", "cross_entropy", "squared_hinge"
_SMALL_LABEL = 1 << 16


class Classifier(ClassifierMixin, LinearEstimator):
    """Minimises the weighted mean loss + alpha · (l1_ratio · ‖w‖₁ + ½ (1 − l1_ratio) · ‖w‖²). X needs no scaling.

    loss:           "logistic", which is softmax for more than two classes, or "squared_hinge", which then fits each
                    class against the rest. "softmax", "log_loss" and "cross_entropy" mean "logistic".
    class_weight:   None, "balanced", or a weight for each label. It multiplies ``sample_weight``.

    The other arguments are gradfit.Regressor's. Fitting sets ``classes_``, ``coef_`` (1 or classes, columns),
    ``intercept_``, ``n_iter_``, ``status_``, ``message_`` and ``model_``.
    """

    def __init__(
        self,
        loss: str = "logistic",
        *,
        formula: str | None = None,
        alpha: Any = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-8,
        optimizer: Rule | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            loss,
            formula=formula,
            alpha=alpha,
            l1_ratio=l1_ratio,
            fit_intercept=fit_intercept,
            tol=tol,
            optimizer=optimizer,
            warm_start=warm_start,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        start = self._start()
        X, y = self._training_rows(X, y)
        weights = checked_weights(sample_weight, len(y), allow_all_zero=False)
        classes, codes = _classes_and_codes(y)
        weights = self._with_class_weights(weights, classes, codes)
        if weights is not None and not (present := np.bincount(codes, weights) > 0).all():
            # A row without weight is as good as absent, and so is a class of such rows.
            classes, codes = classes[present], (np.cumsum(present) - 1).clip(min=0)[codes]
        loss, count = self._loss_and_models(classes)
        self.classes_ = classes
        self._fit(X, codes.astype(np.float64), weights, loss, start, count)
        if isinstance(self.model_, Model) and len(self.model_.classes or ()) < len(classes):
            self.classes_ = np.array(self.model_.classes, classes.dtype)  # a formula dropped all the rows of a class
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add these rows to all those learned so far. The first call must list all the ``classes`` that will come."""
        first = not hasattr(self, "_past")
        if first and classes is None:
            raise InputError("classes must be passed on the first call to partial_fit: list every label to come.")
        known = np.unique(classes) if first else self.classes_
        if classes is not None and not (np.array_equal(classes, known) or np.array_equal(np.unique(classes), known)):
            raise InputError(f"classes can't change between calls of partial_fit. They were {known.tolist()}.")
        if isinstance(self.class_weight, str):
            raise InputError('class_weight="balanced" needs all the rows at once. For partial_fit, give a dict.')
        X, y = self._next_chunk(X, y)
        codes = _places(y, known)
        weights = self._with_class_weights(checked_weights(sample_weight, len(y), allow_all_zero=True), known, codes)
        self._partial_fit(X, codes.astype(np.float64), weights, *self._loss_and_models(known))
        self.classes_ = known
        return self

    def decision_function(self, X: Any) -> Array:
        """The scores: (rows,) in favour of ``classes_[1]`` for two classes, and otherwise (rows, classes)."""
        return scores.by_row(self._predicted(X, scores.as_they_are))

    def predict(self, X: Any) -> Array:
        codes = self._predicted(X, scores.known_codes)
        if codes.min(initial=0) < 0:
            raise InputError(f"Row {codes.argmin()} of X (counting from 0) lacks a value, so it has no class.")
        return self.classes_[codes]

    def _labelled(self, model: Model) -> Model:
        if len(self.classes_) > 2 and not model.loss_function.gives_probabilities:
            return model  # one class against the rest
        return replace(model, classes=tuple(self.classes_[list(model.classes or ())].tolist()))

    def _gives_probabilities(self) -> bool:
        return self.loss != "squared_hinge"

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """(rows, classes), in the order of ``classes_``."""
        return self._predicted(X, self._probability_loss().probabilities).T

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        return self._predicted(X, self._probability_loss().log_probabilities).T

    def _probability_loss(self) -> Loss:
        self._require_fitted()
        outputs = len(self._coefficients()[1])
        return Logistic() if outputs == 1 else Softmax(outputs)

    def _loss_and_models(self, classes: Array) -> tuple[Loss, int]:
        """The loss, and how many models are fitted."""
        if not (isinstance(self.loss, str) and self.loss in _LOSSES):
            raise InputError(f"Classifier's loss must be one of {', '.join(_LOSSES)}, not {self.loss!r}.")
        if len(classes) < 2:
            raise InputError(f"A classifier needs two classes with weight, not one class or none: {classes.tolist()}.")
        if self._gives_probabilities():
            return Logistic() if len(classes) == 2 else Softmax(len(classes)), 1
        return SquaredHinge(), 1 if len(classes) == 2 else len(classes)

    def _with_class_weights(self, weights: Array | None, classes: Array, codes: Array) -> Array | None:
        if self.class_weight is None:
            return weights
        if isinstance(self.class_weight, Mapping):
            factors = compute_class_weight(dict(self.class_weight), classes=classes, y=classes)
        elif isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        else:
            raise InputError(f'class_weight must be None, "balanced" or a dict, not {self.class_weight!r}.')
        if not ((factors >= 0) & (factors < np.inf)).all():
            raise InputError(f"class_weight must be finite and 0 or more, not {self.class_weight!r}.")
        return factors[codes] if weights is None else factors[codes] * weights


def _classes_and_codes(y: Array) -> tuple[Array, Array]:
    """The sorted labels, and each row's place among them. Small whole numbers are counted, which saves a sort."""
    if y.dtype.kind in "biuf":
        low, high = float(y.min()), float(y.max())
        if -_SMALL_LABEL < low <= high < _SMALL_LABEL and (y.dtype.kind != "f" or (y == np.floor(y)).all()):
            shifted = y.astype(np.intp)
            shifted -= int(low)
            present = np.bincount(shifted) > 0
            if 2 * np.count_nonzero(present) <= len(y):  # scikit-learn warns of more, as y may be a quantity
                codes = shifted if present.all() else (np.cumsum(present) - 1)[shifted]
                return (np.flatnonzero(present) + int(low)).astype(y.dtype), codes
    classes = np.unique(y)
    check_classification_targets(y if 2 * len(classes) > len(y) else np.tile(classes, 2))
    return classes, np.searchsorted(classes, y)


def _places(y: Array, classes: Array) -> Array:
    """Each label's place among the sorted classes."""
    with suppress(TypeError):  # text can't be sorted among numbers
        codes = classes.searchsorted(y)
        if (classes.take(codes, mode="clip") == y).all():
            return codes
    unknown = y[~np.isin(y, classes)][:1].tolist()[0]
    raise InputError(f"y holds {unknown!r}, which is not in classes: {classes.tolist()}.")
