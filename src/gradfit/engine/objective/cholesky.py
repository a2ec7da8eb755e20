"""A rank-revealing Cholesky factor of the Hessian: coordinates in which every direction has the same curvature."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import EPSILON, Array
from gradfit.engine.objective.core import Objective
from gradfit.engine.objective.curvature import Hessian
from gradfit.errors import InputError

_WEAK = 1e-10  # a Gram matrix has few digits left for a curvature this far under its diagonal
_RANK_CUT = 2e-14  # of the columns' spread
_PRINTED = 5e-15  # of their values, which R and Excel write with 15 digits
_LEAST_PENALTY = 1e-24  # of the diagonal. With only this to curve it, a gradient's rounding error would drive the step
_NOISE_MARGIN = 100  # the noise is only typical, and rows without curvature add to it
_ROUNDS = 5  # each round sees ten more orders of magnitude


class CholeskyFactor:
    """Splits the free parameters into directions of unit curvature, and directions with none.

    basis:    (rank, parameters), with basis · H · basisᵀ = I.
    null:     (nullity, parameters). Row i is 1 at ``dropped[i]``, and cancels that column with earlier ones.
    dropped:  the parameters that ``basis`` never moves, being aliased with earlier ones.

    A Cholesky factor of the Gram matrix gives most directions. Those it can't resolve are measured again on the
    rows themselves, which reaches the accuracy of a QR factorisation and needs only sums.

    The ``matrix`` may be known already. If it is a difference, ``diagonal`` is that of the larger term, which sets its
    rounding error.
    """

    def __init__(
        self, hessian: Hessian, free: Array, matrix: Array | None = None, diagonal: Array | None = None
    ) -> None:
        self.hessian = hessian
        objective = hessian.objective
        self.matrix = matrix = hessian.matrix() if matrix is None else matrix
        self.diagonal = diagonal = matrix.diagonal().copy() if diagonal is None else diagonal
        if not np.isfinite(diagonal).all():
            objective.require_finite()
            raise InputError("A column mixes values more than 1e150 apart in size, and their squares overflow.")
        # The squared moves that rounding alone puts in each column: in its spread, and in its stored values.
        mass = diagonal.reshape(objective.shape)[:, :1]
        size = (mass * objective.scaling.remoteness**2).ravel()
        # Printing may explain what is left between columns, but not most of a column's own spread.
        printed = np.minimum(_PRINTED**2 * size, 0.01 * diagonal)
        self.noise = noise = _RANK_CUT**2 * diagonal + np.maximum(printed, (2 * EPSILON) ** 2 * size)

        free = _without_common_shift(free, diagonal.reshape(objective.shape), hessian.penalty_curvature).ravel()
        usable = _in_order(free & (diagonal > noise + 1e-300), objective)
        whole = len(usable) == len(matrix) and objective.precedence is None
        kept, root = _factor(matrix if whole else matrix[np.ix_(usable, usable)], (_WEAK * diagonal + noise)[usable])
        strong = usable[kept]
        if whole and len(strong) == len(matrix):
            self.basis = root
        else:
            self.basis = np.zeros((len(strong), len(matrix)))
            self.basis[:, strong] = root

        free[strong] = False
        self.dropped = _in_order(free, objective)
        self.null = np.zeros((len(self.dropped), len(matrix)))
        if len(self.dropped):
            self.null[np.arange(len(self.dropped)), self.dropped] = 1.0
            self.null -= (matrix[self.dropped] @ self.basis.T) @ self.basis
            self._resolve_weak_directions(np.isin(self.dropped, usable))

    def solve(self, gradient: Array) -> Array:
        """H⁻¹g, within the basis."""
        return self.basis.dot(gradient.ravel()).dot(self.basis).reshape(gradient.shape)

    def null_noise(self, value: float) -> Array:
        """The largest slope along each of ``null`` that rounding can explain, where the objective has this value."""
        return _NOISE_MARGIN * np.sqrt(abs(value) * (self.null**2 @ self.noise))

    def misses(self, gradient: Array, value: float, share: float = 1.0) -> bool:
        """Whether the gradient has more than this share of the noise along a direction without curvature here."""
        return bool(len(self.null)) and bool((abs(self.null @ gradient.ravel()) > share * self.null_noise(value)).any())

    def probes(self, count: int, rng: np.random.Generator | int) -> Array:
        """Directions along which a row's squared moves, times its curvature, sum to about its leverage."""
        if len(self.basis) <= count:
            return self.basis.reshape(-1, *self.hessian.objective.shape)
        mixed = np.random.default_rng(rng).standard_normal((count, len(self.basis))) @ self.basis
        return mixed.reshape(count, *self.hessian.objective.shape) / np.sqrt(count)

    def _resolve_weak_directions(self, open_question: Array) -> None:
        """Move the rows of ``null`` that have curvature after all into ``basis``."""
        resolved = np.zeros(len(self.dropped), dtype=bool)
        penalty = np.broadcast_to(self.hessian.penalty_curvature, self.hessian.objective.shape).ravel()
        for _ in range(_ROUNDS):
            which = np.flatnonzero(open_question)
            if not len(which):
                break
            form, product = self.hessian.along(self.null[which])
            overlap = product @ self.basis.T
            directions = self.null[which] = self.null[which] - overlap @ self.basis
            squares = directions**2
            noise = squares @ self.noise + np.minimum(2 * squares @ penalty, _LEAST_PENALTY * squares @ self.diagonal)
            real = form.diagonal() > noise
            open_question[which[~real]] = False
            which, directions, overlap = which[real], directions[real], overlap[real]
            form = form[np.ix_(real, real)]
            floor = _WEAK * form.diagonal() + 1e-3 * (overlap**2).sum(axis=1) + noise[real]
            form -= overlap @ overlap.T
            kept, root = _factor(form, floor)
            found = root @ directions[kept]
            self.null[which] -= (form[:, kept] @ root.T) @ found
            self.basis = np.vstack([self.basis, found])
            open_question[which[kept]], resolved[which[kept]] = False, True
        self.null, self.dropped = self.null[~resolved], self.dropped[~resolved]


def _in_order(mask: Array, objective: Objective) -> Array:
    """The indices of these parameters, those that are to be kept first."""
    [indices] = mask.nonzero()
    if objective.precedence is None:
        return indices
    precedence = np.concatenate([[-np.inf], objective.precedence])
    return indices[np.argsort(precedence[indices % len(precedence)], kind="stable")]


def _without_common_shift(free: Array, diagonal: Array, penalty: Array) -> Array:
    """Softmax can't see a change made to every class alike, so one class stays put in each unpenalised column."""
    if len(diagonal) == 1:
        return free.copy()
    free = np.broadcast_to(free, diagonal.shape).copy()
    free[diagonal[:, 0].argmax()] &= ~(free.all(axis=0) & ~np.atleast_2d(penalty).any(axis=0))
    return free


def _factor(gram: Array, floor: Array) -> tuple[Array, Array]:
    """The indices, earliest first, on which the Gram matrix stands clear of its errors, and L⁻¹ for those.

    ``floor`` is the curvature along each axis that can't be told from error.
    """
    kept = np.arange(len(gram))
    jitter = 0.0
    while True:
        part = gram if len(kept) == len(gram) else gram[np.ix_(kept, kept)]
        try:
            inverse = inverse_root(part + np.diag(jitter * floor[kept]) if jitter else part)
        except np.linalg.LinAlgError:
            floor, jitter = floor * (100 if jitter else 1), 1e-3
            continue
        strong = np.einsum("ij,ij,j->i", inverse, inverse, floor[kept]) < 1
        if strong.all():
            return kept, inverse
        if not jitter:
            jitter = 1e-3  # without it, one weak column spoils the test of those after it
        else:
            kept, jitter = kept[strong], 0.0


def inverse_root(gram: Array) -> Array:
    """L⁻¹, where LLᵀ is the matrix."""
    return _invert_lower(np.linalg.cholesky(gram))


def _invert_lower(lower: Array) -> Array:
    """In place, by halves. NumPy has no triangular inverse, and importing SciPy's costs more than a small fit."""
    if len(lower) <= 48:
        # Transposed, so that no pivoting mixes columns of very different scales.
        lower[:] = np.linalg.inv(lower.T).T
        return lower
    half = len(lower) // 2
    top, bottom = _invert_lower(lower[:half, :half]), _invert_lower(lower[half:, half:])
    lower[half:, :half] = -(bottom @ (lower[half:, :half] @ top))
    return lower
