"""Finds a direction along which the loss falls for ever, and checks it on every row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradfit.engine.arrays import EPSILON, Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import Loss
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian

_PROGRAM_ROWS = 500
_PROGRAM_ROUNDS = 30
_PROGRAM_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Escape:
    """A direction of theta that fits ``rows`` rows ever better and no row worse."""

    direction: Array
    rows: int


@dataclass(frozen=True, eq=False)
class _Anchored:
    """Unit curvature for the rows that are neither well fitted nor carried off by the step. They can't move."""

    loss: Loss
    theta: Array
    step: Array

    def at(self, tile: Tile) -> Array:
        z = tile.scores(self.theta)
        _, slope, _ = self.loss.terms(z, tile.y)
        margins = self.loss.margins(tile.dot(self.step), tile.y)
        ones = tile.xp.ones_like(z)
        if len(z) > 1:
            anchored = (slope <= 0) & (margins == 0) | (slope > 1e-3) & (margins < 0.05)
        else:
            can_rise, can_fall = _free_sides(tile, self.loss)
            anchored = ~(can_rise | can_fall) | (abs(slope) > 1e-3) & (margins.max(axis=0) < 0.05)
        return ones * anchored if tile.weights is None else ones * (anchored & (tile.weights > 0))


def separating_iterate(objective: Objective, theta: Array) -> Escape | None:
    """An iterate that puts every row on the right side is its own proof."""
    return _best(objective, (theta * objective.unpenalised)[None], exact=True)


def separating_columns(objective: Objective) -> Escape | None:
    """The columns that can each run off alone, such as the words of one class. It needs no iterate."""
    rising_harms, falling_harms = objective.over_tiles(
        _column_harms, objective.loss, vectors=3 * objective.loss.outputs
    )
    direction = (1.0 * (rising_harms == 0) - (falling_harms == 0)) * objective.unpenalised
    return _best(objective, direction[None]) if direction.any() else None


def _column_harms(tile: Tile, loss: Loss) -> tuple[Array, Array]:
    """How many rows would be fitted worse if each parameter rose, and if it fell."""
    rise, fall = (tile.weighted(1.0 * ~can) > 0 for can in _free_sides(tile, loss))
    net, total = tile.signs().moments(tile.xp.stack([1.0 * rise - fall, 1.0 * rise + fall]).reshape(-1, tile.rows))
    net, total = net[: loss.outputs], total[loss.outputs :]
    return total + net, total - net


def _free_sides(tile: Tile, loss: Loss) -> tuple[Array, Array]:
    """Whether each score, (outputs, rows), can rise for ever at no cost to its row, and whether it can fall."""
    if loss.outputs > 1:
        own = tile.y == tile.xp.arange(loss.outputs)[:, None]
        return own, ~own
    ones = tile.xp.ones((1, tile.rows))
    can_rise, can_fall = ((loss.margins(sign * ones, tile.y) >= 0).all(axis=0)[None] for sign in (1, -1))
    return can_rise, can_fall


def find_escape(objective: Objective, sampled: Objective, theta: Array, step: Array, wide: bool) -> Escape | None:
    """Look among the directions that leave the anchored rows of ``sampled`` alone, given the Newton step from theta."""
    free = objective.unpenalised
    if escape := separating_iterate(objective, theta):
        return escape
    anchored = Hessian(sampled, _Anchored(objective.loss, theta, step))
    if wide:
        # Too many columns for a null space, except for those that touch no anchored row at all.
        loose = free & (anchored.margins()[1] == 0)
        steady = loose * np.where(np.sign(step) == np.sign(theta), theta, 0.0)
        return _best(objective, np.stack([loose * step, loose * theta, steady])) if loose.any() else None

    factor = CholeskyFactor(anchored, free)
    if not len(factor.null):
        return None
    null = _cleaned(factor.null.reshape(-1, *theta.shape))
    if len(theta) > 1:
        still = factor.diagonal.reshape(theta.shape)[:, 0].argmax()  # the class that the factor holds at 0
        theta, step = theta - theta[still], step - step[still]
    guesses = np.stack([np.tensordot(guess.ravel()[factor.dropped], null, 1) for guess in (theta, step)])
    return _best(objective, _cleaned(guesses)) or _by_linear_program(objective, null, guesses)


def _by_linear_program(objective: Objective, null: Array, guesses: Array) -> Escape | None:
    """Solve on a few rows, check on all, add the rows that object, and repeat."""
    import scipy.sparse
    from scipy.optimize import linprog

    size = max(_PROGRAM_ROWS, 4 * len(null))
    mixed = np.tensordot(np.random.default_rng(0).standard_normal(len(null)), null, 1)
    rows = _worst_rows(objective, np.stack([*-guesses, mixed, -mixed]), size)
    for _ in range(_PROGRAM_ROUNDS):
        if not 0 < len(rows) * len(null) * objective.loss.outputs <= _PROGRAM_CELLS:
            return None
        tile = Tile(objective.source.take(rows), objective.scaling, compiled=False)
        forms = objective.loss.margins(tile.dot(null), tile.y).reshape(len(null), -1).T
        forms[abs(forms) <= _slack(objective, null)] = 0.0
        forms = forms[forms.any(axis=1)]
        forms /= abs(forms).max(axis=1, keepdims=True)
        # Maximise Σ t, with 0 ≤ t ≤ 1 and t ≤ margin: every row that can escape then does.
        found = linprog(
            np.concatenate([np.zeros(len(null)), -np.ones(len(forms))]),
            A_ub=scipy.sparse.hstack([scipy.sparse.csr_array(-forms), scipy.sparse.eye_array(len(forms))]),
            b_ub=np.zeros(len(forms)),
            bounds=[(None, None)] * len(null) + [(0, 1)] * len(forms),
        )
        if not found.success or found.fun > -0.5:
            return None
        direction = _cleaned(np.tensordot(found.x[: len(null)], null, 1)[None])
        objecting = np.setdiff1d(_worst_rows(objective, direction, size), rows)
        if not len(objecting):
            return _best(objective, direction)
        rows = np.union1d(rows, objecting)
    return None


def _cleaned(directions: Array) -> Array:
    """Without the specks of rounding error, which an outlier would magnify."""
    return np.where(abs(directions) > 1e-10 * abs(directions).max(axis=(1, 2), keepdims=True), directions, 0.0)


def _slack(objective: Objective, directions: Array) -> Array:
    """The largest margin along each direction that could be rounding error."""
    return (abs(directions) @ (1e-10 + 4 * EPSILON * objective.scaling.remoteness)).sum(axis=1)


def _best(objective: Objective, directions: Array, exact: bool = False) -> Escape | None:
    slack = _slack(objective, directions)
    harm = slack * (not exact)
    worse, better = objective.over_tiles(
        _count, objective.loss, directions, harm, slack, vectors=directions[..., 0].size
    )
    better = np.where(worse == 0, better, 0)
    return Escape(directions[better.argmax()], int(better.max())) if better.any() else None


def _worst_rows(objective: Objective, directions: Array, count: int) -> Array:
    """For each direction, up to ``count`` of the rows that it harms most."""
    slack = _slack(objective, directions)
    found = objective.over_tiles(_harmed, objective.loss, directions, slack, count, vectors=directions[..., 0].size)
    chosen = []
    for which in range(len(directions)):
        rows, margins = (np.concatenate(part) for part in zip(*found[which :: len(directions)], strict=True))
        chosen.append(rows[np.argsort(margins)[:count]])
    return np.unique(np.concatenate(chosen))


def _margins(tile: Tile, loss: Loss, directions: Array) -> Array:
    margins = loss.margins(tile.dot(directions), tile.y)
    return margins if tile.weights is None else margins * (tile.weights > 0)


def _count(tile: Tile, loss: Loss, directions: Array, harm: Array, slack: Array) -> tuple[Array, Array]:
    margins = _margins(tile, loss, directions)
    least, most = to_host(margins.min(axis=1)), to_host(margins.max(axis=1))
    return (least < -harm[:, None]).sum(axis=1), (most > 100 * slack[:, None]).sum(axis=1)


def _harmed(tile: Tile, loss: Loss, directions: Array, slack: Array, count: int) -> list[tuple[Array, Array]]:
    found = []
    for margins, limit in zip(to_host(_margins(tile, loss, directions).min(axis=1)), slack, strict=True):
        rows = np.flatnonzero(margins < -limit)
        rows = rows[np.argsort(margins[rows])[:count]]
        found.append((tile.block.first + rows, margins[rows]))
    return found
