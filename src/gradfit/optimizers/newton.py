"""The default optimizer's steps, for callers that solve many near-identical problems and keep their own curvature."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradfit.arrays import Array
from gradfit.objective import Point
from gradfit.objective.curvature import Hessian
from gradfit.optimizers.default.diagonal import Diagonal
from gradfit.optimizers.default.metric import preconditioned_step
from gradfit.optimizers.default.steps import Memory, Step
from gradfit.optimizers.default.whitening import Whitening

_RESOLVED = 1e-14  # of the diagonal; under this, a stored matrix holds only rounding error


@dataclass(frozen=True, eq=False)
class KnownHessian(Hessian):
    """A Hessian whose loss term was measured earlier, so that a change of penalty needs no pass.

    ``known`` is (parameters, parameters), or the two ``margins`` stacked as (2, outputs, 1 + columns).
    """

    known: Array

    def matrix(self) -> Array:
        return self.known + np.diag(np.tile(self.objective.ridge, self.objective.shape[0]))

    def margins(self) -> tuple[Array, Array]:
        return self.known[0], self.known[1]

    def along(self, directions: Array) -> tuple[Array, Array]:
        product = directions @ self.matrix()
        form = product @ directions.T
        real = form.diagonal() > _RESOLVED * (directions**2 @ self.known.diagonal())
        return form * np.outer(real, real), product

    def step(self, point: Point, memory: Memory) -> Step:
        wide = self.known.ndim != 2
        return preconditioned_step(self.objective, point, self._diagonal if wide else self._whitening, memory, wide)

    # Each preconditioner holds a copy of this object: a cycle would keep the rows alive until the next collection.
    @cached_property
    def _whitening(self) -> Whitening:
        return Whitening(replace(self), self.objective.free)

    @cached_property
    def _diagonal(self) -> Diagonal:
        return Diagonal(replace(self))
