"""The logistic and probit losses, for two classes and for proportions.

Proportions have formulas of their own, which cost several more logarithms than a target of 0 or 1 needs.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gradfit.engine.arrays import Array, namespace
from gradfit.engine.losses.base import Dispersion, Loss, Terms, relative_entropy
from gradfit.engine.losses.elementary import divergence, exp, log1p, log_normal_cdf, where
from gradfit.engine.losses.special import stirling_error


@dataclass(frozen=True)
class _TwoClasses(Loss):
    """−log F(m) for a symmetric distribution F, where the margin m is z for the positive class and −z for the other."""

    classifies = True
    can_escape = True
    gives_probabilities = True
    dispersion: ClassVar[Dispersion] = "unit"
    metrics: ClassVar[tuple[str, ...]] = ("log_loss", "auc", "accuracy")

    def margins(self, moves: Array, y: Array) -> Array:
        return (2.0 * y - 1.0) * moves

    def log_probabilities(self, z: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return -np.stack([self.formula(z[0], np.full(1, code), 0.0)[0] for code in (0.0, 1.0)])


@dataclass(frozen=True)
class _Proportions(_TwoClasses):
    """−y·log F(z) − (1 − y)·log F(−z), for the share y of a row's trials that succeeded."""

    domain = "between 0 and 1"
    classifies = False
    dispersion = "proportion"
    metrics = ("deviance_explained", "mean_deviance", "rmse", "mae")

    @property
    def on_proportions(self) -> Loss:
        return self

    def invalid(self, y: Array) -> Array:
        return (y < 0) | (y > 1)

    def margins(self, moves: Array, y: Array) -> Array:
        return namespace(y).concatenate([moves * (y > 0), -moves * (y < 1)], axis=-2)

    def saturated(self, y: Array) -> Array:
        return -y * np.log(y + (y == 0)) - (1 - y) * np.log1p((y == 1) - y)

    def peak_log_density(self, y: Array, dispersion: Array | float) -> Array:
        trials = 1 / dispersion
        return stirling_error(trials) - stirling_error(trials * y) - stirling_error(trials * (1 - y))


@dataclass(frozen=True)
class Logistic(_TwoClasses):
    """log(1 + exp(−m))"""

    name = "logistic"
    link_name = "logit"
    largest_curvature = 0.25

    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        sign = 2.0 * y - 1.0
        margin = sign * z
        small = exp(-abs(margin))
        larger = 1.0 / (1.0 + small)  # the larger of the two probabilities
        value = log1p(small) + where(margin > 0, 0.0, -margin)
        return value, -sign * where(margin > 0, small, 1.0) * larger, small * larger * larger

    @property
    def on_proportions(self) -> Loss:
        return LogisticProportions()

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        log_one = np.minimum(z[0], 0.0) - np.log1p(np.exp(-abs(z[0])))
        log_zero = log_one - z[0]
        return relative_entropy(np.exp(log_one), log_one, change[0]) + relative_entropy(
            np.exp(log_zero), log_zero, -change[0]
        )

    def mean(self, z: Array) -> Array:
        small = np.exp(-abs(z))
        return np.where(z > 0, 1.0, small) / (1.0 + small)

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log1p(-mean)

    def probabilities(self, z: Array) -> Array:
        # Each class gets its own exponential, so that a tiny chance keeps its digits.
        with np.errstate(over="ignore"):
            odds = np.exp(np.concatenate([z, -z]))
        odds += 1.0
        return np.reciprocal(odds, out=odds)


@dataclass(frozen=True)
class LogisticProportions(_Proportions, Logistic):
    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        small = exp(-abs(z))
        larger, log_larger = 1.0 / (1.0 + small), -log1p(small)
        value = divergence(y, log_larger + where(z > 0, 0.0, z))
        value = value + divergence(1.0 - y, log_larger - where(z > 0, z, 0.0))
        slope = where(z > 0, (1.0 - y) - y * small, (1.0 - y) * small - y) * larger
        return value, slope, small * larger * larger


@dataclass(frozen=True)
class Probit(_TwoClasses):
    """−log Φ(m), where Φ is the normal distribution function."""

    name = link_name = "probit"

    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        sign = 2.0 * y - 1.0
        log_chance, rise, curvature = log_normal_cdf(sign * z)
        return -log_chance, -sign * rise, curvature

    @property
    def on_proportions(self) -> Loss:
        return ProbitProportions()

    def information(self, z: Array, y: Array) -> Array:
        return log_normal_cdf(z)[1] * log_normal_cdf(-z)[1]

    def mean(self, z: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.exp(log_normal_cdf(z)[0])

    def link(self, mean: Array) -> Array:
        from statistics import NormalDist

        return np.vectorize(NormalDist().inv_cdf, otypes=[float])(np.clip(mean, 1e-300, 1 - 1e-16))


@dataclass(frozen=True)
class ProbitProportions(_Proportions, Probit):
    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        log_one, rise, curvature_one = log_normal_cdf(z)
        log_zero, fall, curvature_zero = log_normal_cdf(-z)
        value = divergence(y, log_one) + divergence(1.0 - y, log_zero)
        return value, (1.0 - y) * fall - y * rise, y * curvature_one + (1.0 - y) * curvature_zero
