"""What a loss defines. It sees scores and targets, never X."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from gradfit.engine.arrays import Array, namespace
from gradfit.engine.keywords import CheckedKeywords

Terms = tuple[Array, Array, Array]
# "free": always estimated.  "unit": 1 by definition.  "count": 1, unless the rows show that it is more.
# "proportion": 1 if the weights give the numbers of trials, and otherwise estimated.
Dispersion = Literal["free", "unit", "count", "proportion"]

_OVERSHOOT = 1.1  # times Newton's move, so that the first try usually passes the slope that is sought
_SHORT_MOVE = 1e-6  # of a score; no smooth loss loses a tenth of its curvature within it
_DOUBLINGS = 10  # from a move of 1, these reach the score at which exp overflows


def relative_entropy(mass: Array, log_mass: Array, change: Array) -> Array:
    """q·log(q / mass) − q + mass for q = mass + change: the conjugate gap of exp. It is infinite where q < 0.

    ``log_mass`` is given apart, as the mass may have underflowed.
    """
    ratio, moved = change / (mass + 1e-300), mass + change
    direct = moved * (np.log(np.maximum(moved, 1e-300)) - log_mass) - change
    # Where the direct form would cancel, change² / (2·min(mass, q)) is a close upper bound.
    close = 0.5 * change * ratio / (1 + ratio.clip(-0.5, 0))
    return np.where(abs(ratio) < 1e-3, close, np.where(moved < 0, np.inf, direct))


class Summation(Protocol):
    def __call__(self, task: Callable[..., Array], *args: Any) -> Array:
        """The sum of ``task(z, y, weights, *args)`` over all the parts of a set of scored rows."""


@dataclass(frozen=True)
class Loss(CheckedKeywords):
    """A convex function of a row's score. Scores have the shape (outputs, rows).

    A new loss gives a name and a ``formula``, and overrides whatever else differs from squared loss.
    """

    name: ClassVar[str]
    domain: ClassVar[str] = "finite"  # completes "the target must be ..."
    classifies: ClassVar[bool] = False  # targets are then class codes: 0, 1, ...
    quadratic: ClassVar[bool] = False
    can_escape: ClassVar[bool] = False  # whether it can fall for ever; see margins
    goes_flat: ClassVar[bool] = False  # whether a well-fitted row has no curvature at all, until it passes a kink
    has_linear_tails: ClassVar[bool] = False  # whether a badly fitted row has a slope but no curvature at all
    has_log_link: ClassVar[bool] = False  # whether the mean is exp(score)
    link_name: ClassVar[str] = "identity"  # what statistics calls the function ``link``
    is_multiclass: ClassVar[bool] = False  # whether it has a score for each class; see with_classes
    gives_probabilities: ClassVar[bool] = False
    weighs_by_exposure: ClassVar[bool] = False  # whether an exposure makes the target a rate, weighted by it
    dispersion: ClassVar[Dispersion | None] = None  # None if it isn't a likelihood, and so has no standard errors
    metrics: ClassVar[tuple[str, ...]] = ("r2", "rmse", "mae")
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
    def pilot(self) -> Loss | None:
        """If the constant is still to be estimated from the rows, the loss that gives a first fit to do it from."""
        return None

    def fitted_to(self, z: Array, y: Array, weights: Array | None) -> Loss:
        """This loss with the constant that suits these scores. Only a loss that has a ``pilot`` is asked."""
        raise NotImplementedError

    def refined(self, total: Summation) -> Loss | None:
        """This loss with the constant that suits all the rows, or None if ``fitted_to`` a sample is exact enough."""
        return None

    def with_constant(self, constant: float) -> Loss:
        raise NotImplementedError

    def with_classes(self, count: int) -> Loss:
        """Only a loss that ``is_multiclass`` depends on their number."""
        return self

    @property
    def on_proportions(self) -> Loss | None:
        """For a loss of two classes, its twin for targets between 0 and 1, if it has one."""
        return None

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

    def conjugate_gap(self, z: Array, y: Array, change: Array) -> Array:
        """Each row's part of the duality gap, or a bound on it, for the dual point m = slope(z) + change.

        That is the Fenchel-Young gap loss(z) + conjugate(m) − m·z, and is infinite where no score has the slope m.
        Without a formula for the conjugate, convexity gives a bound: |change| times any move that passes that slope.
        """
        _, slope, curvature = self.formula(z[0], y, self.constant)
        size, sign = abs(change[0]), np.sign(change[0])
        move = np.minimum(_OVERSHOOT * size / (curvature + 1e-300), 1.0)
        gap = size * move
        # A change within the slope's own rounding error can't be confirmed, and a short move needs no confirming.
        rows = np.flatnonzero(move > _SHORT_MOVE)
        for _ in range(_DOUBLINGS):
            reached = sign[rows] * (
                self.formula(z[0, rows] + (sign * move)[rows], y[rows], self.constant)[1] - slope[rows]
            )
            rows = rows[~(reached >= size[rows])]
            if not len(rows):
                return gap
            move[rows] *= 2
            gap[rows] *= 2
        gap[rows] = np.inf
        return gap

    def saturated(self, y: Array) -> Array | None:
        """Each row's least possible loss, or None where that is 0."""
        return None

    def peak_log_density(self, y: Array, dispersion: Array | float) -> Array | None:
        """Each row's log-likelihood under a mean of y. Any other mean has this minus value / dispersion.

        None if the density has no closed form. A proportion's dispersion is 1 / trials.
        """
        return np.zeros(len(y)) if self.classifies and self.dispersion else None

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

    def log_probabilities(self, z: Array) -> Array:
        """(classes, rows), for a loss that ``gives_probabilities``."""
        raise NotImplementedError

    def probabilities(self, z: Array) -> Array:
        return np.exp(self.log_probabilities(z))


@dataclass(frozen=True)
class LogLinkLoss(Loss):
    """A loss for targets that can't be negative, whose mean is exp(score)."""

    domain = "0 or more"
    can_escape = True
    has_log_link = True
    link_name = "log"
    metrics = ("deviance_explained", "mean_deviance", "rmse", "mae")
    largest_curvature = None

    def invalid(self, y: Array) -> Array:
        return y < 0

    def margins(self, moves: Array, y: Array) -> Array:
        return namespace(y).concatenate([-moves, moves * (y > 0)], axis=-2)

    def mean(self, z: Array) -> Array:
        return np.exp(z)

    def link(self, mean: Array) -> Array:
        return np.log(mean)
