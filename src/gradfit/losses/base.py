"""What a loss defines. It sees scores and targets, never X."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gradfit.arrays import Array, namespace

Terms = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Loss:
    """A convex function of a row's score. Scores have the shape (outputs, rows).

    A new loss gives a name and a ``formula``, and overrides whatever else differs from squared loss.
    """

    name: ClassVar[str]
    domain: ClassVar[str] = "finite"  # completes "the target must be ..."
    classifies: ClassVar[bool] = False  # targets are then class codes: 0, 1, ...
    quadratic: ClassVar[bool] = False
    can_escape: ClassVar[bool] = False  # whether it can fall for ever; see margins
    goes_flat: ClassVar[bool] = False  # whether a well-fitted row has no curvature at all, until it passes a kink
    largest_curvature: ClassVar[float | None] = 1.0  # None if unbounded
    score_unit: ClassVar[float] = 1.0  # scores are rounded as if they were at least this large

    @staticmethod
    def formula(z: Array, y: Array, constant: float) -> Terms:
        """Value above the saturated loss, slope and curvature. Uses only operators and ``losses.elementary``."""
        raise NotImplementedError

    @property
    def constant(self) -> float:
        """The formula's own parameter, if it has one."""
        return 0.0

    @property
    def outputs(self) -> int:
        return 1

    def terms(self, z: Array, y: Array) -> Terms:
        """Each row's value (rows,), slope (outputs, rows) and curvature (outputs, rows)."""
        value, slope, curvature = self.formula(z[0], y, self.constant)
        return value, slope[None], curvature[None]

    def values(self, z: Array, y: Array) -> Array:
        """Each row's value under several sets of scores: (sets, outputs, rows) to (sets, rows)."""
        return self.formula(z[:, 0], y, self.constant)[0]

    def saturated(self, y: Array) -> Array | None:
        """Each row's least possible loss, or None where that is 0."""
        return None

    def information(self, z: Array, y: Array) -> Array:
        """The curvature expected under the model, which standard errors use."""
        return self.terms(z, y)[2]

    def invalid(self, y: Array) -> Array | None:
        """Which finite targets lie outside the domain, or None if none can."""
        return None

    def margins(self, moves: Array, y: Array) -> Array:
        """Linear forms (..., forms, rows) of score moves (..., outputs, rows).

        A row's loss never rises, however far it moves, if and only if all its forms are at least 0.
        """
        raise NotImplementedError

    def mean(self, z: Array) -> Array:
        """The prediction for each score."""
        return z

    def link(self, mean: Array) -> Array:
        """The score that predicts this mean."""
        return mean


@dataclass(frozen=True)
class LogLinkLoss(Loss):
    """A loss for targets that can't be negative, whose mean is exp(score)."""

    domain = "0 or more"
    can_escape = True
    largest_curvature = None

    def invalid(self, y: Array) -> Array:
        return y < 0

    def margins(self, moves: Array, y: Array) -> Array:
        return namespace(y).concatenate([-moves, moves * (y > 0)], axis=-2)

    def mean(self, z: Array) -> Array:
        return np.exp(z)

    def link(self, mean: Array) -> Array:
        return np.log(mean)
