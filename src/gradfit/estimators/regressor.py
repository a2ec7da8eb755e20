"""``gradfit.Regressor``."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from gradfit.data.inputs import require_rows, row_values
from gradfit.engine.arrays import Array
from gradfit.engine.losses import LOSSES, Loss
from gradfit.errors import InputError
from gradfit.estimators.base import LinearEstimator
from gradfit.estimators.validation import checked_weights
from gradfit.model.scores import as_they_are, means

_LOSSES = {name: loss for name, loss in LOSSES.items() if not loss.classifies} | dict.fromkeys(
    ("squared_error", "mse"), LOSSES["squared"]
)


class Regressor(RegressorMixin, LinearEstimator):
    """Minimises the weighted mean loss + alpha · (l1_ratio · ‖w‖₁ + ½ (1 − l1_ratio) · ‖w‖²). X needs no scaling.

    loss:           "squared", "huber", "poisson", "gamma", "tweedie", or a gradfit.Huber or gradfit.Tweedie.
    formula:        such as "~ ns(age, df=5) + C(region)". X is then a data frame.
    alpha:          the penalty's strength, or "auto" or a gradfit.Auto to cross-validate it. None is 1 / n, where n
                    is the total weight of the rows: the same model as Ridge() or LogisticRegression().
    l1_ratio:       0 for ridge, 1 for lasso, and elastic net between.
    tol:            the relative excess over the optimum that counts as converged.
    optimizer:      None, or a textbook one such as gradfit.Adam(), for ``fit``.
    warm_start:     start ``fit`` from the last coefficients.
    n_jobs:         threads. None takes all the cores, or a joblib worker's share.
    random_state:   for the sampled rows and the folds. None is the same as 0.

    Fitting sets ``coef_`` (columns,), ``intercept_``, ``n_iter_``, ``status_``, ``message_`` and ``model_``.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        kind = _LOSSES.get(self.loss, Loss) if isinstance(self.loss, str) else type(self.loss)
        tags.target_tags.positive_only = getattr(kind, "has_log_link", False)
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        start, loss = self._start(), self._loss()
        X, y = self._training_rows(X, y)
        self._fit(
            X, _target(y, loss, len(y)), checked_weights(sample_weight, len(y), allow_all_zero=False), loss, start
        )
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add these rows to all those learned so far, by ``fit`` or ``partial_fit``."""
        loss = self._loss()
        X, y = self._next_chunk(X, y)
        self._partial_fit(
            X, _target(y, loss, len(y)), checked_weights(sample_weight, len(y), allow_all_zero=True), loss
        )
        return self

    def predict(self, X: Any) -> Array:
        """The mean of the target."""
        return self._predicted(X, partial(means, self._fitted_loss()))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². For a loss with a log link it is D², the share of the deviance that is explained, as in scikit-learn."""
        loss = self._fitted_loss()
        if not loss.has_log_link:
            return float(super().score(X, y, sample_weight))
        z = self._predicted(X, as_they_are)
        y, weights = _target(y, loss, z.shape[1]), checked_weights(sample_weight, z.shape[1], allow_all_zero=False)
        with np.errstate(all="ignore"):
            null = np.full_like(z, loss.link(np.average(y, weights=weights)))
            deviance, null_deviance = np.average(loss.values(np.stack([z, null]), y), axis=1, weights=weights)
            return float(1 - deviance / null_deviance)

    def _fitted_loss(self) -> Loss:
        return self._past.summaries[0].loss if hasattr(self, "_past") else self._loss()

    def _as_attribute(self, by_output: Array) -> Any:
        return by_output[0]

    def _loss(self) -> Loss:
        if isinstance(self.loss, Loss) and not self.loss.classifies:
            return self.loss
        if not (isinstance(self.loss, str) and self.loss in _LOSSES):
            raise InputError(f"Regressor's loss must be one of {', '.join(_LOSSES)}, not {self.loss!r}.")
        return _LOSSES[self.loss]()


def _target(given: Any, loss: Loss, rows: int) -> Array:
    y = row_values("y", given, rows)
    assert y is not None
    outside = loss.invalid(y)
    valid = np.isfinite(y) if outside is None else np.isfinite(y) & ~outside
    require_rows(valid, y, f"For the {loss.name} loss, y must be {loss.domain}")
    return y
