"""The negative binomial loss, for counts that vary more than Poisson's, and the estimate of its shape."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.losses.base import LogLinkLoss, Loss, Summation, Terms, relative_entropy
from gradfit.engine.losses.elementary import exp, log, log1p, where
from gradfit.engine.losses.regression import Poisson
from gradfit.engine.losses.special import digamma_rise, stirling_error
from gradfit.errors import InputError

# Counts that vary no more than Poisson's have an infinite shape. At this many times their size, it can't be told apart.
_LARGEST_SHAPE = 1e7
_LONGEST_STEP = 2.0  # in the shape's logarithm, whose likelihood is concave only near its peak
_LAST_STEP = 3e-4  # Newton's method leaves about its square
_MAX_STEPS = 60


@dataclass(frozen=True)
class NegativeBinomial(LogLinkLoss):
    """Half the deviance of a count whose variance is μ + μ² / shape, with μ = exp(z).

    By default the shape, which R calls theta, is estimated by maximum likelihood.
    """

    name = "negative_binomial"
    dispersion = "unit"
    shape: float | None = None

    def __post_init__(self) -> None:
        if self.shape is not None and not (isinstance(self.shape, Real) and 0 < self.shape < math.inf):
            raise InputError(f"The negative binomial's shape must be a positive number, not {self.shape!r}.")

    @property
    def constant(self) -> float:
        assert self.shape is not None
        return float(self.shape)

    @staticmethod
    def formula(z: Array, y: Array, shape: float) -> Terms:
        mean, count = exp(z), where(y > 0, y, 1.0)
        share = shape / (mean + shape)
        slope, miss = share * (mean - y), z - log(count)
        # The value is −y·up − shape·down. The two logarithms differ by the miss, which serves where one nears log 0.
        rise, fall = where(y > 0, slope / count, mean / shape), -slope / shape
        up, down = log1p(where(rise > -0.5, rise, 0.0)), log1p(where(fall > -0.5, fall, 0.0))
        value = -y * where(rise > -0.5, up, down + miss) - shape * where(fall > -0.5, down, up - miss)
        return where(y > 0, value, shape * up), slope, (y + shape) * share * (mean / (mean + shape))

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        # But for a term linear in z, it is the logistic loss of y + shape trials at the score z − log(shape).
        odds = z[0] - math.log(self.constant)
        log_failures = np.log(y + self.constant) - np.logaddexp(0.0, odds)
        return relative_entropy(np.exp(log_failures + odds), log_failures + odds, change[0]) + relative_entropy(
            np.exp(log_failures), log_failures, -change[0]
        )

    def saturated(self, y: Array) -> Array:
        return 0.0 * y

    def peak_log_density(self, y: Array, dispersion: Array | float) -> Array:
        shape = self.constant
        return stirling_error(y + shape) - stirling_error(y) - stirling_error(shape) - np.log1p(y / shape)

    def information(self, z: Array, y: Array) -> Array:
        return 1 / (np.exp(-z) + 1 / self.constant)

    @property
    def pilot(self) -> Loss | None:
        return Poisson() if self.shape is None else None

    def with_constant(self, constant: float) -> Loss:
        return NegativeBinomial(constant)

    def fitted_to(self, z: Array, y: Array, weights: Array | None) -> Loss:
        return self.refined(lambda task, *args: task(z, y, weights, *args))

    def refined(self, total: Summation) -> Loss:
        """The shape of greatest likelihood for these means, by Newton's method on its logarithm."""
        log_shape, low, high = math.log(self.shape or 1.0), -math.inf, math.inf
        for _ in range(_MAX_STEPS):
            slope, curvature, counts, squares = total(_shape_sums, math.exp(log_shape)).tolist()
            largest = math.log(_LARGEST_SHAPE * max(1.0, squares / (counts or 1.0)))
            low, high = (log_shape, high) if slope > 0 else (low, log_shape)
            step = slope / max(-curvature, abs(slope) / _LONGEST_STEP, 1e-300)
            previous, log_shape = log_shape, min(log_shape + step, largest)
            if abs(log_shape - previous) < _LAST_STEP:
                break
            if not low < log_shape < high:
                log_shape = (max(low, previous - _LONGEST_STEP) + min(high, previous + _LONGEST_STEP)) / 2
        return NegativeBinomial(math.exp(log_shape))


def _shape_sums(z: Array, y: Array, weights: Array | None, shape: float) -> Array:
    """The log-likelihood's first two derivatives in the shape's logarithm, then Σ y and Σ y²."""
    weights = np.ones(len(y)) if weights is None else weights
    [positive] = (y > 0).nonzero()
    counts, places = np.unique(y[positive], return_inverse=True)
    totals = np.bincount(places, weights[positive], len(counts))
    digamma, trigamma = digamma_rise(shape, counts)
    mean = np.exp(z[0])
    surplus = (mean - y) / (mean + shape)
    slope = totals @ digamma + weights @ (surplus - np.log1p(mean / shape))
    curvature = totals @ trigamma + weights @ ((mean / shape - surplus) / (mean + shape))
    return np.array([shape * slope, shape * (slope + shape * curvature), totals @ counts, totals @ counts**2])
