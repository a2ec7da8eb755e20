"""All that is remembered of the rows already seen: their summed loss, as a quadratic in the parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.losses import Loss

MAX_GRAM_PARAMETERS = 1024  # every chunk factors the matrix, so it must be smaller than a full fit's


@dataclass(frozen=True, eq=False)
class Summary:
    """The quadratic's expansion at ``theta``, over the columns less ``centre``. Its terms are sums, with no penalty.

    theta, gradient:  (outputs, 1 + columns).
    curvature:        (parameters, parameters). Past the limit, the Hessian's two margins as (2, outputs, 1 + columns):
                      the diagonal then stands for the matrix, and the intercept's row serves only to move the centre.
    distances:        (2, columns) Σ weight · |x − centre| and Σ weight · (x − centre)², for each column's typical size.
    target:           Σ weight · y.
    factor:           for squared loss on few columns, R from the QR factorisation of [1, x − centre, y].
    """

    loss: Loss
    intercept: bool
    centre: Array
    theta: Array
    value: float
    gradient: Array
    curvature: Array
    distances: Array
    target: float = 0.0
    weight: float = 0.0
    rows: int = 0
    factor: Array | None = None

    @classmethod
    def empty(cls, loss: Loss, intercept: bool, columns: int, growing: bool = False) -> Summary:
        """A ``growing`` summary will gain columns, so it is diagonal from the start."""
        theta = np.zeros((loss.outputs, 1 + columns))
        curvature = np.zeros((2, *theta.shape) if growing or theta.size > MAX_GRAM_PARAMETERS else (theta.size,) * 2)
        return cls(loss, intercept, np.zeros(columns), theta, 0.0, theta, curvature, np.zeros((2, columns)))

    @property
    def is_diagonal(self) -> bool:
        return self.curvature.ndim == 3

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.centre, np.ones_like(self.centre))

    @property
    def parameters(self) -> Array:
        """(outputs, 1 + columns) in the data's units."""
        raw = self.scaling.to_data_units(self.theta)
        if len(raw) > 1:
            raw[:, 0] -= raw[:, 0].mean()
        return raw

    def at(self, theta: Array) -> Summary:
        """The same quadratic, expanded at another point."""
        move = theta - self.theta
        change = self.curvature[1] * move if self.is_diagonal else (self.curvature @ move.ravel()).reshape(move.shape)
        value = self.value + float(np.vdot(move, self.gradient + 0.5 * change))
        return replace(self, theta=theta, value=value, gradient=self.gradient + change)

    def about(self, centre: Array) -> Summary:
        """The same quadratic, over the columns less another centre."""
        shift = np.concatenate([[0.0], self.centre - centre])
        theta = self.theta.copy()
        theta[:, 0] -= theta @ shift
        if self.is_diagonal:
            sums, squares = self.curvature
            moved = _shifted(sums, shift)
            curvature = np.stack([moved, np.maximum(squares + (sums + moved) * shift, 0.0)])
        else:
            half = _shifted(self.curvature.reshape(-1, len(shift)), shift).reshape(theta.size, -1)
            curvature = _shifted(half.T.reshape(-1, len(shift)), shift).reshape(theta.size, -1)
        factor = None if self.factor is None else _shifted(self.factor, np.append(shift, 0.0))
        gradient = _shifted(self.gradient, shift)
        return replace(self, centre=centre, theta=theta, gradient=gradient, curvature=curvature, factor=factor)

    def restricted(self, columns: Array) -> Summary:
        """A diagonal summary's part for these columns."""
        kept = np.concatenate([[0], columns + 1])
        return replace(
            self,
            centre=self.centre[columns],
            theta=self.theta[:, kept],
            gradient=self.gradient[:, kept],
            curvature=self.curvature[..., kept],
            distances=self.distances[:, columns],
        )

    def within(self, whole: Summary, columns: Array) -> Summary:
        """This part, put back among the ``whole``'s other columns."""
        kept = np.concatenate([[0], columns + 1])
        places = {"centre": columns, "distances": columns, "theta": kept, "gradient": kept, "curvature": kept}
        arrays = {name: getattr(whole, name).copy() for name in places}
        for name, place in places.items():
            arrays[name][..., place] = getattr(self, name)
        return replace(self, **arrays)


def _shifted(sums: Array, shift: Array) -> Array:
    """Rows of Σ r · [1, x], restated for x + shift."""
    return sums + sums[:, :1] * shift
