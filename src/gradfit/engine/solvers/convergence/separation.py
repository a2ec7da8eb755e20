"""Separation: finds a direction along which the loss falls for ever, and checks it on every row."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gradfit.engine.arrays import EPSILON, Array, to_host
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.losses import Loss
from gradfit.engine.objective import Objective
from gradfit.engine.objective.cholesky import CholeskyFactor
from gradfit.engine.objective.curvature import Hessian
from gradfit.engine.solvers.curvature.newton_system import NewtonSystem
from gradfit.engine.solvers.curvature.partition import largest_category
from gradfit.engine.solvers.state import Gram, Step

_CARRIED = 0.05  # a row whose margin the Newton step raises this much is running off; the others have stopped
_WELL_FITTED = 1e-3  # a row with a smaller slope may be running off whatever the step does to it
_SPECKS = 1e-6, 1e-10  # of a direction's largest entry: errors left by conjugate gradients, and by rounding
_CLEAR_GAIN = 100  # times the rounding error in a margin
# The linear program's rows at first, its rounds, and its largest size. Past these it would take minutes.
_PROGRAM_ROWS, _PROGRAM_ROUNDS, _PROGRAM_CELLS = 500, 30, 20_000_000


@dataclass(frozen=True, eq=False)
class Separation:
    """A direction of theta that fits ``rows`` rows ever better and no row worse."""

    direction: Array
    rows: int


@dataclass(frozen=True, eq=False)
class _Anchored:
    """Unit curvature for the rows that have more than ``least_slope`` and that the step leaves. They can't move."""

    loss: Loss
    theta: Array
    step: Array
    least_slope: float = _WELL_FITTED

    def at(self, tile: Tile) -> Array:
        z = tile.scores(self.theta)
        _, slope, _ = self.loss.terms(z, tile.y)
        margins = self.loss.margins(tile.dot(self.step), tile.y)
        ones = tile.xp.ones_like(z)
        if len(z) > 1:
            anchored = (slope <= 0) & (margins == 0) | (slope > self.least_slope) & (margins < _CARRIED)
        else:
            can_rise, can_fall = _free_sides(tile, self.loss)
            anchored = ~(can_rise | can_fall) | (abs(slope) > self.least_slope) & (margins.max(axis=0) < _CARRIED)
        return ones * anchored if tile.weights is None else ones * (anchored & (tile.weights > 0))


def find_separation(objective: Objective, evidence: object, theta: Array, step: Step) -> Separation | None:
    """Looks among the directions that leave the anchored rows alone, given the Newton step from theta."""
    if found := separating_iterate(objective, theta):
        return found
    if isinstance(evidence, Gram):
        return _in_null_space(objective, evidence.sample.objective, theta, step.direction) or separating_columns(
            objective
        )
    found = _by_projection(objective, theta, step.direction)
    # If a category's reference level runs off, every other level moves against the intercept. Naming them all would
    # explain nothing, so single columns then come first.
    return (separating_columns(objective) if not found or found.direction[:, 0].any() else None) or found


def separating_iterate(objective: Objective, theta: Array) -> Separation | None:
    """An iterate that puts every row on the right side is its own proof."""
    return _best(objective, (theta * objective.unpenalised)[None], exact=True)


def separating_columns(objective: Objective) -> Separation | None:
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
    can_rise, can_fall = (loss.margins(sign * ones, tile.y).min(axis=0, keepdims=True) >= 0 for sign in (1, -1))
    return can_rise, can_fall


def _by_projection(objective: Objective, theta: Array, step: Array) -> Separation | None:
    """With too many columns for a null space, takes from the step, or from theta, whatever moves an anchored row."""
    unpenalised = replace(objective, free=objective.unpenalised)
    levels = largest_category(unpenalised)
    for guess, least_slope in ((step, -1.0), (theta, _WELL_FITTED)):
        system = NewtonSystem(Hessian(unpenalised, _Anchored(objective.loss, theta, step, least_slope)), levels)
        direction = guess = guess * unpenalised.free
        for _ in range(2):  # the second solve removes the first one's error
            direction = direction - system.solve(system.hessian.times(direction) * unpenalised.free)
        if len(direction) > 1:
            direction -= np.median(direction, axis=0)
        if abs(direction).max() > _SPECKS[0] * abs(guess).max():
            candidates = np.concatenate([_cleaned(direction[None], speck) for speck in _SPECKS])
            if found := _best(objective, candidates):
                return found
    return None


def _in_null_space(objective: Objective, sampled: Objective, theta: Array, step: Array) -> Separation | None:
    factor = CholeskyFactor(Hessian(sampled, _Anchored(objective.loss, theta, step)), objective.unpenalised)
    if not len(factor.null):
        return None
    null = _cleaned(factor.null.reshape(-1, *theta.shape))
    if len(theta) > 1:
        still = factor.diagonal.reshape(theta.shape)[:, 0].argmax()  # the class that the factor holds at 0
        theta, step = theta - theta[still], step - step[still]
    guesses = np.stack([np.tensordot(guess.ravel()[factor.dropped], null, 1) for guess in (theta, step)])
    return _best(objective, _cleaned(guesses)) or _by_linear_program(objective, null, guesses)


def _by_linear_program(objective: Objective, null: Array, guesses: Array) -> Separation | None:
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
        # Maximise Σ t, with 0 ≤ t ≤ 1 and t ≤ margin: every row that can run off then does.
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


def _cleaned(directions: Array, speck: float = _SPECKS[1]) -> Array:
    """Without the specks of rounding error, which an outlier would magnify."""
    return np.where(abs(directions) > speck * abs(directions).max(axis=(1, 2), keepdims=True), directions, 0.0)


def _slack(objective: Objective, directions: Array) -> Array:
    """The largest margin along each direction that could be rounding error."""
    return (abs(directions) @ (_SPECKS[1] + 4 * EPSILON * objective.scaling.remoteness)).sum(axis=1)


def _best(objective: Objective, directions: Array, exact: bool = False) -> Separation | None:
    slack = _slack(objective, directions)
    harm = slack * (not exact)
    worse, better = objective.over_tiles(
        _count, objective.loss, directions, harm, slack, vectors=directions[..., 0].size
    )
    better = np.where(worse == 0, better, 0)
    return Separation(directions[better.argmax()], int(better.max())) if better.any() else None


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
    return (least < -harm[:, None]).sum(axis=1), (most > _CLEAR_GAIN * slack[:, None]).sum(axis=1)


def _harmed(tile: Tile, loss: Loss, directions: Array, slack: Array, count: int) -> list[tuple[Array, Array]]:
    found = []
    for margins, limit in zip(to_host(_margins(tile, loss, directions).min(axis=1)), slack, strict=True):
        rows = np.flatnonzero(margins < -limit)
        rows = rows[np.argsort(margins[rows])[:count]]
        found.append((tile.block.first + rows, margins[rows]))
    return found
