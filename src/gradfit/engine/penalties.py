"""The penalties, as functions of theta. Their strengths are (1 + columns,), with 0 for the intercept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gradfit.engine.arrays import Array

STRICT_NOISE = 1e-3  # of the usual allowance for rounding error, which is that generous
_NEGLIGIBLE = 3e-9  # of the objective, and so under the default tolerance
_ROUNDING = 1e-15  # what scaling a slope onto the constraint can leave outside it


@dataclass(frozen=True, eq=False)
class Ridge:
    """½ Σ l2·θ². It is smooth, so an objective's gradient includes it. With strengths of 0 it is no penalty."""

    is_smooth: ClassVar[bool] = True
    l2: Array

    def __call__(self, theta: Array) -> Array:
        """The value, for each of (..., outputs, 1 + columns)."""
        return 0.5 * np.vecdot(theta, theta * self.l2).sum(axis=-1)

    def proximal(self, linear: Array, curvature: Array) -> Array:
        """The x that minimises ½·curvature·x² − linear·x + the penalty, in each coordinate."""
        return linear / (curvature + self.l2 + 1e-300)

    def least_subgradient(self, theta: Array, gradient: Array) -> Array:
        """The objective's subgradient nearest to 0, given its smooth part's gradient. It is 0 at the optimum."""
        return gradient

    def conjugate_gap(self, theta: Array, dual_gradient: Array, noise: Array, value: float) -> tuple[float, float]:
        """The penalty's part of the duality gap, and the factor on the dual point for which it holds.

        ``dual_gradient`` is Xᵀm for the dual point m. An error of up to ``noise`` in each entry is rounding.
        The gap is huge if an unpenalised entry is not 0. ``value`` is the objective's.
        """
        residual = abs(dual_gradient + self.l2 * theta) - self._forgiven(theta, noise, value, self.l2)
        return self._ridge_gap(np.maximum(residual, 0.0)), 1.0

    def _forgiven(self, theta: Array, noise: Array, value: float, strengths: Array) -> Array:
        """A slope as small as the noise can still save much of the penalty, along a direction as long as that between
        two timestamps. So unless the whole penalty is negligible, a penalised entry is forgiven only its last digit.
        """
        if not noise.any() or self(theta) <= _NEGLIGIBLE * value:
            return noise
        return np.where(strengths > 0, STRICT_NOISE * noise, noise)

    def _ridge_gap(self, residual: Array) -> float:
        return 0.5 * float(((residual * residual) @ (1 / (self.l2 + 1e-300))).sum())


@dataclass(frozen=True, eq=False)
class ElasticNet(Ridge):
    """Σ l1·|θ| + ½ Σ l2·θ². An objective's gradient leaves out the first term, which has a kink at 0."""

    is_smooth = False
    l1: Array

    def __call__(self, theta: Array) -> Array:
        return super().__call__(theta) + (abs(theta) @ self.l1).sum(axis=-1)

    def proximal(self, linear: Array, curvature: Array) -> Array:
        return super().proximal(linear - linear.clip(-self.l1, self.l1), curvature)

    def least_subgradient(self, theta: Array, gradient: Array) -> Array:
        return least_subgradient(theta, gradient, self.l1)

    def conjugate_gap(self, theta: Array, dual_gradient: Array, noise: Array, value: float) -> tuple[float, float]:
        """A dual point that breaks the L1 constraint is scaled into it, unless the L2 term can pay for less."""
        noise = self._forgiven(theta, noise, value, self.l1 + self.l2)
        dual_gradient = dual_gradient - self.least_subgradient(theta, dual_gradient + self.l2 * theta).clip(
            -noise, noise
        )
        reach = (abs(dual_gradient) * np.divide(1, self.l1, where=self.l1 > 0, out=np.zeros_like(self.l1))).max()

        def gap(scale: float) -> tuple[float, float]:
            slopes = -scale * dual_gradient
            within = slopes.clip(-self.l1, self.l1)
            residual = np.maximum(abs(self.l2 * theta - (slopes - within)) - _ROUNDING * abs(slopes), 0.0)
            return float((self.l1 * abs(theta) - within * theta).sum()) + self._ridge_gap(residual), scale

        if not reach > 1:
            return gap(1.0)
        scaled = gap(1 / reach)
        unscaled = gap(1.0) if self.l2.any() else (np.inf, 1.0)
        return unscaled if unscaled[0] < scaled[0] + (1 - 1 / reach) * value else scaled


def least_subgradient(theta: Array, gradient: Array, l1: Array) -> Array:
    return gradient + np.where(theta == 0, np.minimum(np.maximum(-gradient, -l1), l1), l1 * np.sign(theta))


Penalty = Ridge


def penalty_of(l1: Array, l2: Array) -> Penalty:
    return ElasticNet(l2, l1) if l1.any() else Ridge(l2)
