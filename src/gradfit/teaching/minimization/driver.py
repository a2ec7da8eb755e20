"""``minimize`` itself: its options, its automatic rate, and when it tries a smaller one."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.engine.outcome import Callback
from gradfit.engine.rules import Adam, Rule
from gradfit.engine.textbook.advice import is_bouncing
from gradfit.errors import ConvergenceWarning, InputError
from gradfit.options import Settings, refuse_unknown
from gradfit.teaching.minimization.ending import conclude
from gradfit.teaching.minimization.local import look_downhill, place_at
from gradfit.teaching.minimization.loop import descend
from gradfit.teaching.minimization.result import Minimization
from gradfit.teaching.minimization.user_function import UserFunction

_OPTIONS = "start", "optimizer", "gradient", "tol", "callback", "log_every"
_MAX_HALVINGS = 12


def minimize(
    f: Callable[..., Any],
    start: Any = None,
    optimizer: Rule | str | None = None,
    gradient: Callable[..., Any] | None = None,
    *,
    tol: float = 1e-8,
    callback: Callback | None = None,
    log_every: int | None = None,
    **unknown: Any,
) -> Minimization:
    """Run a textbook optimizer on any function of a vector.

    >>> run = gradfit.minimize(lambda v: (v[0] - 1) ** 2 + 3 * v[1] ** 2, [4, 2], gradfit.GD(lr=0.1))
    >>> run.x, run.status, run.history.path

    f:          takes a NumPy vector and returns a number.
    start:      the first point. Each of ``gradfit.functions`` has one of its own.
    optimizer:  by default ``Adam()``. Its ``epochs`` is the most steps to take.
    gradient:   takes the same vector and returns the partial derivatives. By default they are found numerically.
    tol:        a run has converged within √tol of a local minimum. With 0 it never stops early.
    callback:   called with a ``Progress`` now and then, or at every multiple of ``log_every`` steps.
    log_every:  without a callback, print the value every so many steps.

    A status other than "converged" warns with ``ConvergenceWarning``, unless the run ended very near a minimum.
    """
    refuse_unknown({"optimizer": optimizer, **unknown}, _OPTIONS, "minimize")
    settings = Settings(tol=tol, optimizer=optimizer, callback=callback, log_every=log_every)  # type: ignore[arg-type]
    rule = settings.optimizer or Adam()
    function = UserFunction(f, gradient, rule.start if start is None else start)
    run = run_on(function, rule, tol, settings.listener, log_every)
    if run.status != "converged" and not run.is_close:
        warnings.warn(run.message, ConvergenceWarning, stacklevel=2)
    return run


@np.errstate(all="ignore")
def run_on(
    function: UserFunction, rule: Rule, tol: float, callback: Callback | None = None, every: int | None = None
) -> Minimization:
    if rule.batch_size is not None:
        raise InputError(f"{rule.label} takes batches of rows, and a function has none. Use gradfit.GD() or the like.")
    if rule.lr != "auto":
        return conclude(function, rule, descend(function, rule, tol, callback, every), tol)
    lr = automatic_rate(function, rule)
    for halvings in range(_MAX_HALVINGS):
        run = run_on(function, replace(rule, lr=lr / 2**halvings), tol, callback, every)
        bounces = rule.linear and run.status == "unfinished" and is_bouncing(run.history.path)
        if run.status != "diverged" and not bounces:
            break
    return run


@np.errstate(all="ignore")
def automatic_rate(function: UserFunction, rule: Rule) -> float:
    """From the curvature at both ends of the way, or from its length for a rule whose rate is the length of a step."""
    start = place_at(function, function.start)
    kind, bottom = look_downhill(function, start, 1e-4 * start.size)
    length = (float(np.linalg.norm(bottom.x - start.x)) if kind == "minimum" else 0.0) or start.size
    gain, share = rule.response()
    if share is not None:
        return share * length
    # Where there is little curvature, the last term keeps the first step within the way's length.
    steepest = max(start.steepest, bottom.steepest if kind == "minimum" else 0, np.linalg.norm(start.gradient) / length)
    return float(0.5 / (np.sqrt(gain) * steepest)) if steepest > 1e-300 else 1.0
