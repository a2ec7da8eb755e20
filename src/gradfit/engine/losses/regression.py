"""Losses for numeric targets."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from gradfit.engine.arrays import Array, namespace
from gradfit.engine.losses.base import LogLinkLoss, Loss, Terms, relative_entropy
from gradfit.engine.losses.elementary import exp, expm1, log, where
from gradfit.engine.losses.special import stirling_error
from gradfit.errors import InputError

_EFFICIENT = 1.345  # standard deviations; this keeps 95% of least squares' efficiency on normal noise
_NORMAL_MEDIAN = 0.6744897501960817  # of |r|, for a standard deviation of 1


@dataclass(frozen=True)
class Squared(Loss):
    """½(z − y)²"""

    name = "squared"
    quadratic = True
    dispersion = "free"
    score_unit = 0.0

    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        residual = z - y
        return 0.5 * residual * residual, residual, 0.0 * y + 1.0

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        return 0.5 * change[0] ** 2

    def peak_log_density(self, y: Array, dispersion: Array | float) -> Array:
        return np.zeros(len(y)) - 0.5 * np.log(2 * math.pi * dispersion)


@dataclass(frozen=True)
class Huber(Loss):
    """½r² where |r| ≤ threshold, and threshold · (|r| − ½ threshold) beyond, with r = z − y.

    The threshold is in the target's units. By default it is 1.345 robust standard deviations of the residuals.
    """

    name = "huber"
    has_linear_tails = True
    score_unit = 0.0
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not (isinstance(self.threshold, Real) and 0 < self.threshold < math.inf):
            raise InputError(f"Huber's threshold must be a positive number, not {self.threshold!r}.")

    @property
    def constant(self) -> float:
        assert self.threshold is not None
        return float(self.threshold)

    @staticmethod
    def formula(z: Array, y: Array, threshold: float) -> Terms:
        residual = z - y
        slope = where(residual > threshold, threshold, where(residual < -threshold, -threshold, residual))
        return slope * (residual - 0.5 * slope), slope, where(abs(residual) > threshold, 0.0, 1.0)

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        residual = z[0] - y
        slope = residual.clip(-self.constant, self.constant)
        feasible = abs(slope + change[0]) <= self.constant
        return np.where(feasible, change[0] * (0.5 * change[0] + (slope - residual)), np.inf)

    @property
    def pilot(self) -> Loss | None:
        return Squared() if self.threshold is None else None

    def fitted_to(self, z: Array, y: Array, weights: Array | None) -> Loss:
        distances = abs(z[0] - y)
        median = float(np.quantile(distances, 0.5, weights=weights, method="inverted_cdf"))
        # Where most rows can be fitted exactly, the spread would shrink for ever.
        least = float(np.average(1e-6 * distances + 1e-10 * abs(y), weights=weights)) or 1.0
        return Huber(max(_EFFICIENT * median / _NORMAL_MEDIAN, least))

    def with_constant(self, constant: float) -> Loss:
        return Huber(constant)


@dataclass(frozen=True)
class Poisson(LogLinkLoss):
    """exp(z) − y·z"""

    name = "poisson"
    dispersion = "count"

    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        # Written about log y, so that large counts lose no digits.
        count = where(y > 0, y, 1.0)
        miss = z - log(count)
        mean, surplus = count * exp(miss), count * expm1(miss)
        return where(y > 0, surplus - y * miss, mean), where(y > 0, surplus, mean), mean

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        return relative_entropy(np.exp(z[0]), z[0], change[0])

    def saturated(self, y: Array) -> Array:
        return y - y * log(y + (y == 0))

    def peak_log_density(self, y: Array, dispersion: Array | float) -> Array:
        return -stirling_error(y / dispersion)


@dataclass(frozen=True)
class Gamma(LogLinkLoss):
    """z + y·exp(−z)"""

    name = "gamma"
    domain = "positive"
    can_escape = False
    dispersion = "free"

    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        miss = log(y) - z
        return expm1(miss) - miss, -expm1(miss), exp(miss)

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        miss = np.log(y) - z[0]
        return relative_entropy(np.exp(miss), miss, -change[0])

    def saturated(self, y: Array) -> Array:
        return log(y) + 1

    def peak_log_density(self, y: Array, dispersion: Array | float) -> Array:
        return -np.log(y * dispersion) - stirling_error(1 / dispersion)

    def information(self, z: Array, y: Array) -> Array:
        return namespace(z).ones_like(z)

    def invalid(self, y: Array) -> Array:
        return y <= 0


@dataclass(frozen=True)
class Tweedie(LogLinkLoss):
    """μ^(2−p) / (2 − p) + y·μ^(1−p) / (p − 1), with μ = exp(z) and the power p between 1 and 2."""

    name = "tweedie"
    dispersion = "free"
    weighs_by_exposure = True
    power: float = 1.5

    def __post_init__(self) -> None:
        if not (isinstance(self.power, Real) and 1 < self.power < 2):
            raise InputError(
                f'Tweedie\'s power must lie between 1 and 2, not {self.power!r}. For 1 use "poisson", for 2 "gamma".'
            )

    @property
    def constant(self) -> float:
        return float(self.power)

    @staticmethod
    def formula(z: Array, y: Array, power: float) -> Terms:
        a, b = 2.0 - power, power - 1.0
        log_y = log(where(y > 0, y, 1.0))
        size, miss = exp(a * log_y), z - log_y
        rising = where(y > 0, expm1(a * miss), exp(a * miss))
        falling = where(y > 0, expm1(-b * miss), 0.0)
        curvature = a * exp(a * miss) + where(y > 0, b * exp(-b * miss), 0.0)
        return size * (rising / a + falling / b), size * (rising - falling), size * curvature

    def saturated(self, y: Array) -> Array:
        return y ** (2 - self.power) / ((2 - self.power) * (self.power - 1))

    def information(self, z: Array, y: Array) -> Array:
        return np.exp((2 - self.power) * z)
