"""Losses for class labels, held as the codes 0, 1, ..., other than the binomial ones."""

from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array, namespace
from gradfit.engine.losses.base import Loss, Terms, relative_entropy
from gradfit.engine.losses.elementary import where


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """max(0, 1 − m)², where the margin m is z for the positive class and −z for the other."""

    name = "squared_hinge"
    classifies = True
    goes_flat = True
    metrics = ("auc", "accuracy")
    largest_curvature = 2.0

    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        sign = 2.0 * y - 1.0
        shortfall = where(sign * z > 1.0, 0.0, 1.0 - sign * z)
        return shortfall * shortfall, -2.0 * sign * shortfall, where(shortfall > 0, 2.0, 0.0)

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        sign = 2.0 * y - 1.0
        shortfall, rise = 1.0 - sign * z[0], -sign * change[0]
        feasible = 2.0 * np.maximum(shortfall, 0.0) + rise >= 0
        return np.where(feasible, 0.25 * rise * rise - rise * np.minimum(shortfall, 0.0), np.inf)

    def link(self, mean: Array) -> Array:
        return 2.0 * mean - 1.0


@dataclass(frozen=True)
class Softmax(Loss):
    """log Σ exp(z) − z[y], with one score for each class.

    Its "curvature" is the class probabilities h, which stand for the matrix diag(h) − hhᵀ / Σh.
    """

    name = link_name = "softmax"
    classifies = True
    can_escape = True
    is_multiclass = True
    gives_probabilities = True
    dispersion = "unit"
    metrics = ("log_loss", "auc", "accuracy")
    largest_curvature = 0.5
    classes: int = 2

    def with_classes(self, count: int) -> Loss:
        return Softmax(count)

    @property
    def outputs(self) -> int:
        return self.classes

    def terms(self, z: Array, y: Array) -> Terms:
        xp = namespace(z)
        own = y.astype(np.intp), xp.arange(len(y))
        shifted = z - z.max(axis=0)
        odds = np.exp(shifted)
        # The other classes are summed apart, so a well-fitted row keeps its tiny loss and slope.
        own_odds = odds[own]
        odds[own] = 0.0
        others = odds.sum(axis=0)
        total = others + own_odds
        slope = odds / total
        probability = slope.copy()
        probability[own] = own_odds / total
        slope[own] = -others / total
        return np.log1p(others + (own_odds - 1.0)) - shifted[own], slope, probability

    def values(self, z: Array, y: Array) -> Array:
        xp = namespace(z)
        return self.terms(xp.moveaxis(z, 1, 0).reshape(self.classes, -1), xp.tile(y, len(z)))[0].reshape(len(z), -1)

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        logs = self.log_probabilities(z)
        return relative_entropy(np.exp(logs), logs, change).sum(axis=0)

    def margins(self, moves: Array, y: Array) -> Array:
        return moves[..., y.astype(np.intp), namespace(y).arange(len(y))][..., None, :] - moves

    def mean(self, z: Array) -> Array:
        top = z.max(axis=0)
        odds = np.exp(np.where(z == top, 0.0, z - top))  # the test keeps infinite scores finite
        return odds / odds.sum(axis=0)

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log(mean).mean()

    def log_probabilities(self, z: Array) -> Array:
        shifted = z - z.max(axis=0)
        return shifted - np.log(np.exp(shifted).sum(axis=0))

    def probabilities(self, z: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return self.mean(z)
