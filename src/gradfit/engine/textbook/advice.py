"""Why a textbook run is still short of its optimum, and what to try. ``fit`` and ``minimize`` share it."""

from __future__ import annotations

import math

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.rules import Rule
from gradfit.output.wording import option, option_name

VERY_CLOSE = "That is very close, and fine for most uses."
TAIL = 20  # the last steps, or the last epochs, that show how a run ended
_SMALL_RATE = 0.1  # of the largest stable rate; below this a larger rate would gain a factor of five


def advice(rule: Rule, steps: int, path: Array, values: Array, stable: float | None, noisy: bool) -> tuple[str, str]:
    """The cause as a sentence, which may be empty, and the remedy as a clause.

    ``path`` holds the last steps, in the coordinates that were descended, and ``values`` the loss at the last epochs'
    ends. ``stable`` is the largest stable rate if it is known. A ``noisy`` run took mini-batches.
    """
    lr, rate = float(rule.lr), rate_text(rule.lr)
    last_lr = lr * float(rule.factors(max(steps - 1, 0), 1)[0])
    rises = int((np.diff(values[-TAIL:]) > 0).sum())
    decay = f" or {option('schedule', 'sqrt')}" * (rule.schedule == "constant")
    if noisy and rises > min(4, len(values) // 4):
        cause = f"It is at the noise floor of {rate}: each batch points a different way."
        return cause, f"use a larger {option_name('batch_size')}, a smaller lr{decay}"
    if not noisy and (is_bouncing(path) or (stable is not None and last_lr >= stable)):
        smaller = f", such as {rate_text(rounded(stable / 3))}" if stable and stable / 3 < last_lr else decay
        return f"The learning rate is too large: at {rate} it bounces from side to side.", f"use a smaller lr{smaller}"
    if not noisy and rises:
        if rule.linear:
            return "Its momentum carries it past the optimum and back.", "run more epochs or use a smaller beta"
        return f"At {rate} it overshoots the optimum and comes back.", f"run more epochs, or use a smaller lr{decay}"
    if last_lr < _SMALL_RATE * min(lr, stable or lr):
        return f"The schedule has cut the learning rate to {last_lr:.3g}.", "use a larger lr or a slower schedule"
    if stable is not None and lr < _SMALL_RATE * stable:
        return f"The learning rate is too small: {rate} crawls.", f"raise it to about {rate_text(rounded(stable / 3))}"
    return "", "run more epochs" if stable is not None or rule.linear else "use a larger lr or run more epochs"


def is_bouncing(path: Array) -> bool:
    """Whether most of the last steps turned back on the step before."""
    steps = np.diff(path[-TAIL:].reshape(min(len(path), TAIL), -1), axis=0)
    turns = (steps[1:] * steps[:-1]).sum(axis=1) < 0
    return len(turns) > 0 and bool(turns.mean() > 0.6)


def rate_text(lr: float | str) -> str:
    return option("lr", f"{lr:.4g}")


def rounded(rate: float) -> float:
    """Down to one digit, as a person would choose it."""
    digit, exponent = f"{rate:.6e}".split("e")
    return float(f"{digit[0]}e{exponent}")


def told_apart(value: float, other: float) -> tuple[str, str]:
    """Both numbers with four digits, or with as many as show their difference."""
    share = abs(value - other) / (max(abs(value), abs(other)) or 1.0)
    digits = min(max(4, 2 - math.floor(math.log10(share))), 16) if 0 < share < math.inf else 4
    first, second = (
        f"{each:.0f}" if 10**digits <= abs(each) < 1e9 else f"{each:.{digits}g}" for each in (value, other)
    )
    return first, second
