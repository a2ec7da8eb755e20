"""The last digits of a small least-squares fit, by iterative refinement in twice the working precision."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor

_MAX_CELLS = 200_000


def refined(objective: Objective, factor: CholeskyFactor, raw: Array) -> Array:
    """Improve (1, 1 + columns) in the data's units, where collinearity or a cancelling intercept has cost digits."""
    source, scaling = objective.source, objective.scaling
    if not objective.loss.quadratic or source.rows * source.columns > _MAX_CELLS:
        return raw
    inflation = (np.vecdot(factor.basis.T, factor.basis.T) * factor.diagonal).max(initial=0)
    if inflation < 1e3 and abs(raw[0, 1:]) @ abs(scaling.centre) <= 30 * abs(raw[0, 0]):
        return raw
    block = source.take(np.arange(source.rows))
    for _ in range(2):
        gradient = _centred_gradient(block, raw[0], scaling.centre) / objective.total_weight
        gradient[1:] = (gradient[1:] + objective.l2 * raw[0, 1:]) * scaling.inverse_scale
        if not np.isfinite(gradient).all():
            break
        raw = raw - scaling.to_data_units(factor.solve(gradient[None]))
    return raw


def _centred_gradient(block: Block, row: Array, centre: Array) -> Array:
    """Σ weight · residual · [1, x − centre], with every product and sum carried in two floats."""
    columns = np.vstack([np.ones(block.rows), block.to_dense().T])
    known = [-block.y] if block.offset is None else [-block.y, block.offset]
    high, low = _sum(np.vstack([*_product(columns, row[:, None]), *known]), axis=0)
    if block.weights is not None:
        high, error = _product(high, block.weights)
        low = low * block.weights + error
    high, low = _sum(np.hstack([*_product(columns, high), columns * low]), axis=1)
    centre = np.concatenate([[0.0], centre])
    shift, error = _product(centre, high[0])
    return (high - shift) + (low - error - centre * low[0])


def _product(a: Array, b: Array) -> tuple[Array, Array]:
    """a · b as its rounded value and the exact remainder (Dekker, 1971)."""
    a_high, b_high = _upper_half(a), _upper_half(b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _upper_half(x: Array) -> Array:
    spread = x * (2.0**27 + 1)
    return spread - (spread - x)


def _sum(terms: Array, axis: int) -> tuple[Array, Array]:
    """A sum as two floats. The terms' leading bits are cut on one grid, so that they add without error."""
    grid = 2.0 ** np.frexp(abs(terms).max(axis=axis, keepdims=True) * (terms.shape[axis] + 2))[1]
    leading = (terms + grid) - grid
    exact, rest = leading.sum(axis=axis), (terms - leading).sum(axis=axis)
    total = exact + rest
    return total, (exact - total) + rest
