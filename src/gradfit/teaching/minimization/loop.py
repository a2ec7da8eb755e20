"""One run of a rule on a function. The steps go in stretches, so that checking them costs little."""

from __future__ import annotations

import math
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.history import Recorder
from gradfit.engine.outcome import Callback, Progress
from gradfit.engine.rule_base import Update, checked_update
from gradfit.engine.rules import Rule
from gradfit.teaching.minimization.local import look_downhill, place_at
from gradfit.teaching.minimization.user_function import UNDEFINED, UserFunction

_FIRST_STRETCH, _LONGEST_STRETCH = 16, 2048  # steps
_MOST_NUMBERS = 200_000  # in one stretch
_FAR = 1e30  # times the start's size; no run comes back from there


@dataclass(frozen=True, eq=False)
class Descent:
    """``escape`` is the value that ended a run by being NaN or infinite, or by lying too far away."""

    recorder: Recorder
    step_is_small: bool
    escape: float | None


def radius_for(function: UserFunction, x: Array, tol: float) -> float:
    """How near a minimum counts as on it: √tol, or that share of a way that was shorter than 1."""
    way, size = float(np.linalg.norm(x - function.start)), max(abs(x).max(), abs(function.start).max())
    return float(max(math.sqrt(tol) * min(way, 1.0), 1e-8 * size) or 1e-8)


def descend(function: UserFunction, rule: Rule, tol: float, callback: Callback | None, every: int | None) -> Descent:
    """``rule`` has a number for its rate. A run stops early on a minimum, unless ``tol`` is 0."""
    x, t, seconds = function.start, 0, 0.0
    state: Update = (np.zeros(len(x)), np.zeros(len(x)))
    recorder, stop = Recorder(len(x)), _StoppingTest(function, tol)
    recorder.expect(0, rule.epochs, x.shape)
    recorder.add(np.zeros(1, np.int64), x[None], np.array([function.start_value]), np.zeros(1), np.zeros(1))
    if callback:
        callback(Progress(0, rule.epochs, function.start_value, 0.0))
    small, escape, arrived = False, None, False
    while t < rule.epochs and not (small or arrived) and escape is None:
        count = min(max(t, _FIRST_STRETCH), _LONGEST_STRETCH, max(2, _MOST_NUMBERS // len(x)), rule.epochs - t)
        began = perf_counter()
        path, state = _steps(function, rule, x, state, t, count)
        pace = (perf_counter() - began) / len(path)
        under = np.flatnonzero(abs(np.diff(path, axis=0)).sum(axis=1) < (rule.step_tol or 0))
        small = len(under) > 0
        path, value, escape = _defined_part(function, path[: under[0] + 2] if small else path)
        if escape is None and tol and (first := stop.arrival(path, t)) is not None:
            path, value, arrived = path[: first + 1], function.value(path[first]), True
        if len(path) > 1:
            steps, values = np.arange(t + 1, t + len(path)), np.full(len(path) - 1, np.nan)
            values[-1] = value
            recorder.add(steps, path[1:], values, steps.astype(np.float64), seconds + pace * (steps - t))
            if callback:
                for step in (steps[steps % every == 0] if every else steps[-1:]).tolist():
                    callback(Progress(step, rule.epochs, function.value(path[step - t]), float(step)))
            x, t, seconds = path[-1], int(steps[-1]), seconds + pace * len(steps)
    return Descent(recorder, small, escape)


def _steps(function: UserFunction, rule: Rule, x: Array, state: Update, t: int, count: int) -> tuple[Array, Update]:
    """x and the next ``count`` points, or fewer if they end in NaN. This is the loop that a student would write."""
    gradient, update, asarray, path, (m, v) = function.gradient, rule.update, np.asarray, [x], state
    if rule.is_custom:
        update = lambda *arguments: checked_update(rule, *arguments)  # type: ignore[misc]  # noqa: E731
    for lr in (float(rule.lr) * rule.factors(t, count)).tolist():
        try:
            g = asarray(gradient(x), float)
        except UNDEFINED:
            path.append(np.full(len(x), np.nan))
            break
        t += 1
        result = update(g, m, v, lr, t)
        x, m, v = x + result[0], result[1], result[2]
        path.append(x)
    return np.concatenate(path).reshape(len(path), -1), (m, v)


def _defined_part(function: UserFunction, path: Array) -> tuple[Array, float, float | None]:
    """The path as far as it and its values are usable, the last value, and the value that came next if it was cut."""
    near = abs(path).max(axis=1) < _FAR * max(abs(function.start).max(), 1.0)
    rows = int(np.logical_and.accumulate(near).sum())
    while not math.isfinite(value := function.value(path[rows - 1])) and rows > 1:
        rows -= 1
    return path[:rows], value, None if rows == len(path) else function.value(path[rows])


class _StoppingTest:
    """Looks for a minimum only once the steps are short, and then less and less often."""

    def __init__(self, function: UserFunction, tol: float) -> None:
        self._function, self._tol = function, tol
        self._minimum: Array | None = None
        self._next_search = 0

    def arrival(self, path: Array, t: int) -> int | None:
        """The row from which this stretch stays on a minimum, if it ends on one."""
        radius = radius_for(self._function, path[-1], self._tol)
        if np.linalg.norm(path[-1] - path[-2]) > radius:
            return None
        if t >= self._next_search:
            kind, place = look_downhill(self._function, place_at(self._function, path[-1]), radius)
            self._minimum, self._next_search = place.x if kind == "minimum" else None, 4 * (t + len(path))
        if self._minimum is None:
            return None
        # With a margin, as the final check finds the minimum again from another point.
        outside = np.flatnonzero(np.linalg.norm(path - self._minimum, axis=1) > radius / 2)
        first = int(outside.max(initial=-1)) + 1
        return first if first < len(path) else None
