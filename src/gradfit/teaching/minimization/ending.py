"""How a run on a function ended: its status, and the cause and remedy in words."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gradfit.engine.history import History
from gradfit.engine.rules import Rule
from gradfit.engine.textbook.advice import TAIL, VERY_CLOSE, advice, rate_text, told_apart
from gradfit.output.wording import counted
from gradfit.teaching.minimization.local import Kind, Place, kind_of, look_downhill, place_at
from gradfit.teaching.minimization.loop import Descent, radius_for
from gradfit.teaching.minimization.result import Minimization, point_text
from gradfit.teaching.minimization.user_function import UserFunction

_NEAR = 100  # times the radius that counts as converged
_PLATEAU = 1e-3  # slope × distance over the drop that is left; a convex function never has less than 1


def conclude(function: UserFunction, rule: Rule, descent: Descent, tol: float) -> Minimization:
    steps, path, values, passes, seconds = descent.recorder.record()
    history = History(steps, path, values, passes, seconds, function.values)
    run = Minimization(path[-1].copy(), float(values[-1]), "unfinished", None, "", history, rule, function, None, None)
    radius = radius_for(function, run.x, tol or 1e-8)
    if descent.escape is None and not _is_growing(run):
        run = _classified(run, place_at(function, run.x), radius, descent.step_is_small)
    elif descent.escape is not None and descent.escape < run.value <= function.start_value:
        run = _falling(run)
    else:
        run = _diverged(run, descent.escape, radius_for(function, function.start, 1e-8))
    if run.status != "converged" and (warning := _wrong_gradient(function)):
        return replace(run, ended_at=None, message=f"{warning} The run ended at the value {run.value:.4g}.")
    return run


def _is_growing(run: Minimization) -> bool:
    """Whether the run has climbed at each of its last steps, ever faster, to above its start."""
    rises = np.diff(run.history.objective_at(np.arange(len(run.history))[-TAIL:]))
    return len(rises) > 1 and run.value > run.function.start_value and bool((np.diff(rises, prepend=0) > 0).all())


def _falling(run: Minimization) -> Minimization:
    message = (
        f"No minimum lies this way: the function falls without end. It went from {run.function.start_value:.4g} to "
        f"{run.value:.4g} in {counted(run.steps, 'step')}. If it has a local minimum, start nearer to that."
    )
    return replace(run, status="no_optimum", message=message)


def _diverged(run: Minimization, escape: float | None, radius: float) -> Minimization:
    function, rule = run.function, run.optimizer
    start = place_at(function, function.start)
    if escape is not None and math.isnan(escape) and run.value <= function.start_value:
        event = f"the run left the region where the function and its gradient are defined, at step {run.steps + 1:,}"
    elif run.value > function.start_value:
        event = f"the value rose from {' to '.join(told_apart(function.start_value, run.value))} by step {run.steps:,}"
    else:
        event = f"the value blew up at step {run.steps + 1:,}"
    stable = rule.stable_rate(start.steepest) if start.steepest else None
    limit = f" The largest stable rate at the start is {stable:.3g}." if stable and stable < float(rule.lr) else ""
    message = f'Diverged: at {rate_text(rule.lr)} {event}.{limit} Use a smaller lr or lr="auto".'
    return replace(_beside(run, *look_downhill(function, start, 1e3 * radius)), status="diverged", message=message)


def _classified(run: Minimization, end: Place, radius: float, step_is_small: bool) -> Minimization:
    function = run.function
    stopped = f"Stopped after {counted(run.steps, 'step')}"
    kind, bottom = look_downhill(function, end, radius)
    distance = float(np.linalg.norm(bottom.x - end.x))
    run = _beside(run, kind, bottom)
    if kind == "minimum" and distance <= radius:
        return replace(run, status="converged", ended_at=kind, message=_arrival(run))

    # Newton's method runs away from a saddle, so one that the run is stuck on is sought where the run ended.
    if end.curvatures[0] < 0 and np.linalg.norm(end.newton_step(end.size)) <= _NEAR * radius:
        kind, bottom, distance = kind_of(function, end, 10 * _NEAR * radius), end, 0.0
    if kind in ("saddle point", "maximum"):
        arrived = distance <= _NEAR * radius
        message = (
            f"{stopped} {'at' if arrived else 'on the way to'} a {kind}, ({point_text(bottom.x, radius)}). "
            "The gradient is 0 there, but it is no minimum: the function is lower nearby. Start a little to one side."
        )
        return replace(run, ended_at=kind if arrived else None, message=message)
    if kind == "endless fall":
        return _falling(run)
    slope = float(np.linalg.norm(end.gradient))
    if kind == "plateau" or slope * distance < _PLATEAU * (end.value - bottom.value):
        beyond = "No minimum was found near it." if run.lowest is None else f"Further on it falls to {run.lowest:.4g}."
        message = (
            f"{stopped} where the function levels out into a plateau. The value is {run.value:.4g} and the slope is "
            f"{slope:.3g}. {beyond} Start somewhere else."
        )
        return replace(run, ended_at="plateau", message=message)
    run = replace(run, is_close=kind == "minimum" and distance <= _NEAR * radius)
    return replace(run, message=f"{stopped}. {_shortfall(run, end, step_is_small)}")


def _beside(run: Minimization, kind: Kind, bottom: Place) -> Minimization:
    return replace(run, minimum=bottom.x, lowest=bottom.value) if kind == "minimum" else run


def _arrival(run: Minimization) -> str:
    text = f"Converged after {counted(run.steps, 'step')} to a local minimum, where the value is {run.value:.6g}."
    values = run.function.values(run.function.minima)
    if len(values) and values[0] < run.value - 1e-3 * abs(run.value) - 1e-3:
        text += f" The global minimum is {values[0]:.6g}, at ({point_text(run.function.minima[0])})."
    return text


def _shortfall(run: Minimization, end: Place, step_is_small: bool) -> str:
    rule, rows = run.optimizer, np.arange(len(run.history))[-TAIL:]
    text = f"The value is {run.value:.4g}."
    if run.lowest is not None:
        value, lowest = told_apart(run.value, run.lowest if abs(run.lowest) > 1e-6 * abs(run.value) else 0.0)
        text = f"The value is {value}. At the nearest local minimum it is {lowest}." + f" {VERY_CLOSE}" * run.is_close
    stable = rule.stable_rate(end.steepest) if end.steepest else None
    if stable and (at_start := rule.stable_rate(place_at(run.function, run.function.start).steepest or end.steepest)):
        stable = min(stable, max(at_start, 2 * float(rule.lr)))  # a larger rate must get past the start too
    cause, remedy = advice(rule, run.steps, run.history.path[rows], run.history.objective_at(rows), stable, False)
    return " ".join(filter(None, [text, cause, f"To go further, {'lower step_tol' if step_is_small else remedy}."]))


def _wrong_gradient(function: UserFunction) -> str:
    """A sentence, if the given gradient doesn't match the function's own slope at the start."""
    if not function.has_gradient:
        return ""
    x, given = function.start, np.asarray(function.gradient(function.start.copy()), np.float64)
    direction = np.random.default_rng(0).uniform(0.5, 1, len(x)) * np.where(given < 0, -1, 1)
    sizes = 1e-5 * max(abs(x).max(), 1.0) * np.array([1, -1, 0.5, -0.5])
    slopes = (function.values(x + sizes[:, None] * direction) - function.start_value) / sizes
    # The four estimates differ by as much as rounding, curvature or a kink can explain.
    if not abs(slopes.mean() - given @ direction) > 0.01 * abs(given @ direction) + 10 * np.ptp(slopes) + 1e-8:
        return ""
    return (
        f"The gradient doesn't match the function. At the start it gives ({point_text(given)}), but the function's "
        f"slopes are ({point_text(function.numerical_gradient(x))})."
    )
