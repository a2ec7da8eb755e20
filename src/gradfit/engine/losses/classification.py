"""Losses for class labels, held as the codes 0, 1, ..."""

from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import Array, namespace
from gradfit.engine.losses.base import Loss, Terms, relative_entropy
from gradfit.engine.losses.elementary import exp, log1p, where


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + exp(−m)), where the margin m is z for the positive class and −z for the other."""

    name = "logistic"
    classifies = True
    can_escape = True
    largest_curvature = 0.25

    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        sign = 2.0 * y - 1.0
        margin = sign * z
        small = exp(-abs(margin))
        larger = 1.0 / (1.0 + small)  # the larger of the two probabilities
        value = log1p(small) + where(margin > 0, 0.0, -margin)
        return value, -sign * where(margin > 0, small, 1.0) * larger, small * larger * larger

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        log_one = np.minimum(z[0], 0.0) - np.log1p(np.exp(-abs(z[0])))
        log_zero = log_one - z[0]
        return relative_entropy(np.exp(log_one), log_one, change[0]) + relative_entropy(
            np.exp(log_zero), log_zero, -change[0]
        )

    def margins(self, moves: Array, y: Array) -> Array:
        return (2.0 * y - 1.0) * moves

    def mean(self, z: Array) -> Array:
        small = np.exp(-abs(z))
        return np.where(z > 0, 1.0, small) / (1.0 + small)

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log1p(-mean)


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """max(0, 1 − m)², where the margin m is z for the positive class and −z for the other."""

    name = "squared_hinge"
    classifies = True
    goes_flat = True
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

    name = "softmax"
    classifies = True
    can_escape = True
    largest_curvature = 0.5
    classes: int = 2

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
        shifted = z - z.max(axis=0)
        logs = shifted - np.log(np.exp(shifted).sum(axis=0))
        return relative_entropy(np.exp(logs), logs, change).sum(axis=0)

    def margins(self, moves: Array, y: Array) -> Array:
        return moves[..., y.astype(np.intp), namespace(y).arange(len(y))][..., None, :] - moves

    def mean(self, z: Array) -> Array:
        top = z.max(axis=0)
        odds = np.exp(np.where(z == top, 0.0, z - top))  # the test keeps infinite scores finite
        return odds / odds.sum(axis=0)

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log(mean).mean()
