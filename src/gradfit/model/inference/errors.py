"""What is known of the coefficients' uncertainty, and the tests and intervals that follow from it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.tile import Scaling, tiles
from gradfit.errors import InputError
from gradfit.model.inference.distributions import critical_value, two_sided_tail

ROUNDING = 1e-7  # a direction of unit size that moves a score by less is taken not to move it


@dataclass(frozen=True, eq=False)
class Covariance:
    """The matrix rootᵀ · diag(signs) · root. A variance is then a sum of squares, and keeps its digits.

    root:       (rank, outputs, 1 + columns) in the data's units, but with the intercept taken at ``centre``.
    signs:      (rank,). Only clustering by two columns, which subtracts one covariance from others, gives any −1.
    separating: directions, shaped like ``root``, along which there is no optimum. What they move has no variance.
    """

    root: Array
    signs: Array
    centre: Array
    separating: Array

    def at_zero(self, directions: Array) -> Array:
        """The directions with the usual intercept, which is the score where every column is 0."""
        return Scaling(self.centre, np.ones(len(self.centre))).to_data_units(directions)

    def matrix(self) -> Array:
        root = self.at_zero(self.root).reshape(len(self.root), -1)
        with np.errstate(over="ignore"):
            return (root.T * self.signs) @ root

    def stderr(self) -> Array:
        """(outputs, 1 + columns), with NaN for a parameter that has none."""
        moves = abs(self.at_zero(self.separating))
        moves[..., 0] *= moves[..., 0] > ROUNDING * (1 + moves[..., 1:] @ abs(self.centre))
        return np.where(moves.any(axis=0), np.nan, self._norm(self.at_zero(self.root)))

    @property
    def is_indefinite(self) -> bool:
        return bool((self.signs < 0).any())

    @property
    def has_negative_variance(self) -> bool:
        return bool(np.isnan(self._norm(self.at_zero(self.root))).any())

    def without_negative_eigenvalues(self) -> Covariance:
        """The remedy of Cameron, Gelbach and Miller (2011)."""
        sizes, axes = np.linalg.eigh(self.matrix())
        root = (axes * np.sqrt(sizes.clip(0))).T.reshape(-1, *self.root.shape[1:])
        root[..., 0] += root[..., 1:] @ self.centre
        return replace(self, root=root, signs=np.ones(len(root)))

    def of_scores(self, block: Block) -> Array:
        """The standard error of each row's score, for a model with one output."""
        # A sparse column can't be centred, so it keeps its own origin.
        centre = np.where(np.arange(len(self.centre)) < block.dense.shape[1], self.centre, 0.0)
        scaling = Scaling(centre, np.ones(len(centre)))
        directions = np.concatenate([self.root, self.separating])[:, 0]
        directions[:, 0] -= directions[:, 1:] @ (self.centre - centre)
        parts = [np.empty(0)]
        for tile in tiles(block, scaling, False, len(directions)) if block.rows else ():
            moves = to_host(tile.dot(directions))
            unbounded = (abs(moves[len(self.root) :]) > ROUNDING).any(axis=0)
            parts.append(np.where(unbounded, np.nan, self._norm(moves[: len(self.root)])))
        return np.concatenate(parts)

    def _norm(self, parts: Array) -> Array:
        """√Σ sign · part² over the first axis, without overflow."""
        size = abs(parts).max(axis=0, initial=0.0)
        with np.errstate(invalid="ignore"):
            return size * np.sqrt(np.tensordot(self.signs, (parts / (size + (size == 0))) ** 2, 1))


@dataclass(frozen=True, eq=False)
class Errors:
    """``note`` says what kind they are or, where ``stderr`` is None, why there are none.

    freedom:  the degrees of freedom of the t distribution for tests and intervals. Infinite for the normal one.
    sandwich: whether they are robust or clustered, and so don't rest on the likelihood.
    """

    stderr: Array | None
    note: str
    freedom: float = math.inf
    covariance: Covariance | None = None
    sandwich: bool = False

    def __post_init__(self) -> None:
        if self.stderr is not None:
            self.stderr.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Errors, (self.stderr, self.note, self.freedom, self.covariance, self.sandwich)

    def matrix(self) -> Array | None:
        if self.covariance is None or self.stderr is None:
            return None
        unknown = np.isnan(self.stderr.ravel())
        return np.where(unknown | unknown[:, None], np.nan, self.covariance.matrix())

    def required_covariance(self) -> Covariance:
        if self.covariance is None:
            lacking = "This model has no covariance: it has too many coefficients, or was saved by an older gradfit."
            raise InputError(self.note if self.stderr is None else lacking)
        return self.covariance

    def pvalues(self, estimates: Array) -> Array | None:
        if self.stderr is None:
            return None
        with np.errstate(all="ignore"):
            ratios = np.where(self.stderr > 0, estimates / self.stderr, np.nan)
        return np.reshape([two_sided_tail(ratio, self.freedom) for ratio in ratios.ravel().tolist()], ratios.shape)

    def critical_value(self, level: float) -> float:
        """How many standard errors an interval reaches to each side."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        return critical_value(float(level), self.freedom)

    def intervals(self, estimates: Array, level: float) -> Array | None:
        critical = self.critical_value(level)
        if self.stderr is None:
            return None
        with np.errstate(over="ignore"):
            return np.stack([estimates - critical * self.stderr, estimates + critical * self.stderr], axis=-1)
