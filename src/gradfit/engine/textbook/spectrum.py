"""The Hessian's extreme eigenvalues in a textbook run's coordinates, which decide the rates that are stable."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.tile import Scaling, Tile
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian, LossCurvature, RowCurvature
from gradfit.engine.objective.problem import Problem

_MATRIX_PARAMETERS = 600


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The Hessian with respect to the parameters of the columns under ``scaling``."""

    hessian: Hessian
    scaling: Scaling

    @property
    def _objective(self) -> Objective:
        return self.hessian.objective

    @cached_property
    def steepest(self) -> tuple[float, Array]:
        """The largest curvature, and its direction."""
        shape = self._objective.shape
        size = shape[0] * shape[1]
        if size <= _MATRIX_PARAMETERS:
            axes = self._to_theta(np.eye(size).reshape(size, *shape)).reshape(size, size)
            values, vectors = np.linalg.eigh(axes @ self._factor.matrix @ axes.T)
            return float(values[-1]), vectors[:, -1].reshape(shape)
        direction, value = np.random.default_rng(0).standard_normal(shape), 0.0
        for _ in range(100):
            direction = self._from_gradient(self.hessian.times(self._to_theta(direction / np.linalg.norm(direction))))
            value, previous = float(np.linalg.norm(direction)), value
            if value - previous <= 1e-3 * value:
                break
        return value, direction

    @cached_property
    def flattest(self) -> tuple[float, Array] | None:
        """The least curvature that isn't 0, and its direction. None where there are too many parameters to tell."""
        objective = self._objective
        if objective.shape[0] * objective.shape[1] > _MATRIX_PARAMETERS or not len(self._factor.basis):
            return None
        # From the inverse's side, where it is the largest value and so keeps its digits.
        unit = self._from_theta(self._factor.basis.reshape(-1, *objective.shape))
        if objective.shape[0] > 1:
            unit = unit - unit.mean(axis=1, keepdims=True)
        unit = unit.reshape(len(unit), -1)
        if len(self._factor.null):
            null = self._from_theta(self._factor.null.reshape(-1, *objective.shape))
            null = np.linalg.qr(null.reshape(len(null), -1).T)[0]
            unit = unit - unit @ null @ null.T
        _, lengths, directions = np.linalg.svd(unit, full_matrices=False)
        return float(lengths[0] ** -2), directions[0].reshape(objective.shape)

    @property
    def condition(self) -> float | None:
        return None if self.flattest is None else self.steepest[0] / self.flattest[0]

    @cached_property
    def steepest_row(self) -> float:
        """The largest curvature of a single row, weighted as a mini-batch would weight it."""
        objective = self._objective
        shift, stretch = self._map
        found = objective.over_tiles(_steepest_row, self.hessian.curvature, shift, stretch * objective.free[1:])
        return max(found) * objective.source.rows / objective.total_weight

    @cached_property
    def _factor(self) -> CholeskyFactor:
        return CholeskyFactor(self.hessian, self._objective.free)

    @cached_property
    def _map(self) -> tuple[Array, Array]:
        """A column under ``scaling`` is (the objective's own column − shift) × stretch."""
        base = self._objective.scaling
        return (self.scaling.centre - base.centre) * base.inverse_scale, base.scale * self.scaling.inverse_scale

    @cached_property
    def _relative(self) -> Scaling:
        return Scaling(self._map[0], 1 / self._map[1])

    def _to_theta(self, directions: Array) -> Array:
        return self._relative.to_data_units(directions * self._objective.free)

    def _from_theta(self, directions: Array) -> Array:
        return self._relative.from_data_units(directions)

    def _from_gradient(self, gradient: Array) -> Array:
        shift, stretch = self._map
        return (
            np.hstack([gradient[:, :1], (gradient[:, 1:] - gradient[:, :1] * shift) * stretch]) * self._objective.free
        )


def spectrum_at(problem: Problem, scaling: Scaling, parameters: Array) -> Spectrum:
    """The spectrum at these parameters, given in the data's units."""
    objective = problem.objective
    curvature = LossCurvature(objective.loss, objective.scaling.from_data_units(parameters))
    return Spectrum(Hessian(objective, curvature), scaling)


def _steepest_row(tile: Tile, curvature: RowCurvature, shift: Array, stretch: Array) -> list[float]:
    squared = stretch**2
    linear = np.concatenate([[1 + squared @ shift**2], -2 * squared * shift])
    norms = tile.row_squares(np.concatenate([[0.0], squared])) + tile.dot(linear)
    return [float(to_host(curvature.at(tile).max(axis=0) * norms).max())]
