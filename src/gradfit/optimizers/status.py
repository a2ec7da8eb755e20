"""The four statuses, and the words that go with each: the cause, then the remedy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gradfit.arrays import Array
from gradfit.objective.problem import Problem
from gradfit.optimizers.default.separation import Escape
from gradfit.optimizers.rules import Rule
from gradfit.optimizers.textbook.frame import Landscape
from gradfit.optimizers.textbook.rates import batch_noise
from gradfit.wording import option

Status = Literal["converged", "unfinished", "diverged", "no_optimum"]
_CLOSE = 1e-4  # a gap that changes no prediction noticeably


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = [repr(name) for name in names[:most]]
    if len(names) > most:
        return f"{', '.join(shown)} and {len(names) - most:,} more"
    return " and ".join([", ".join(shown[:-1]), shown[-1]] if len(shown) > 1 else shown)


def converged_message(gap: float) -> str:
    if gap < 1e-15:
        return "Converged: the objective is at its optimum, to rounding error."
    return f"Converged: the objective is within about {gap:.1e} of its optimum, in relative terms."


def escaping_columns(problem: Problem, escape: Escape) -> list[str]:
    """The columns that run off, the largest part first."""
    direction = escape.direction[:, 1:]
    size = abs(direction[0]) if len(direction) == 1 else np.ptp(direction, axis=0)
    order = np.argsort(-size, kind="stable")
    return [problem.names[column] for column in order[size[order] > 1e-9 * size.max(initial=0)]]


def no_optimum_message(problem: Problem, escape: Escape) -> str:
    columns = escaping_columns(problem, escape)
    subject = listed(columns) if columns else "The intercept"
    verb = "s" if len(columns) <= 1 else ""
    rows = f"{escape.rows:,} row{'s' * (escape.rows != 1)}"
    if not problem.objective.loss.classifies:
        cause = f"single{verb} out {rows} whose target is always 0"
    elif escape.rows >= problem.targets.weighted_rows and len(escape.direction) == 1:
        cause = f"separate{verb} the classes completely"
    else:
        cause = f"separate{verb} the classes in {rows}"
    return (
        f"No optimum exists: {subject} {cause}, so the loss falls for ever as the coefficients grow. "
        "The model still predicts, but those coefficients' sizes mean nothing. Add a small penalty such as "
        f"{option('l2', '1e-4')}, pool rare levels with {option('min_count')}, or leave out a column that gives the "
        "answer away."
    )


def stalled_message(gap: float, steps: int) -> str:
    return (
        f"Stopped after {steps:,} steps without proof of the optimum. The gap is estimated at {gap:.1e}, and may be "
        "more. The columns may be too nearly dependent, or there may be no optimum. Add a small penalty "
        f"such as {option('l2', '1e-6')}, remove redundant columns, or raise tol."
    )


def swamped_message(columns: Sequence[str]) -> str:
    return (
        f"Stopped short of the optimum: a few rows are so much larger than the rest that {listed(columns)} can't be "
        "told from the other columns. Look for a missing-value code or a fill value, and remove those rows."
    )


def diverged_message(problem: Problem, rule: Rule, lr: float, step: int, landscape: Landscape) -> str:
    scaling = "" if rule.scale else f", or scale the columns with {option('scale', True)}"
    remedy = f"Use a smaller lr or {option('lr', 'auto')}{scaling}."
    opening = f"Diverged: at {option('lr', f'{lr:.3g}')} the objective had blown up by step {max(step, 1):,}."
    return f"{opening} {_shape(problem, rule, landscape)} {remedy}"


def unfinished_message(
    problem: Problem,
    rule: Rule,
    lr: float,
    step: int,
    gap: float,
    settled: bool,
    noisy: bool,
    landscape: Landscape | None,
) -> str:
    reason = f"when a step was under {option('step_tol')}" if settled else "at the last epoch"
    opening = f"Stopped {reason}, after {step:,} steps, with the objective a relative {gap:.1e} above its optimum."
    if settled:
        remedy = f"lower {option('step_tol')}"
    elif noisy:
        opening += f" It is at the noise floor of {option('lr', f'{lr:.3g}')}."
        larger = f" or a larger {option('batch_size')}" if rule.batch_size else ""
        remedy = f"use a smaller lr, {option('schedule', 'sqrt')}{larger}"
    else:
        remedy = "run more epochs" + ("" if rule.scale else f", scale the columns with {option('scale', True)}")
    closeness = " That is very close, and fine for most uses." if gap <= _CLOSE else ""
    shape = "" if landscape is None else f" {_shape(problem, rule, landscape)}"
    return f"{opening}{closeness}{shape} To go further, {remedy}, or use the default optimizer."


def _shape(problem: Problem, rule: Rule, landscape: Landscape) -> str:
    """The largest stable rate, the condition number, and the column responsible."""
    curvature, steep = landscape.steepest
    if not 0 < curvature < np.inf:
        return "The objective has no usable curvature."
    where = "" if problem.objective.loss.quadratic else " near the optimum"
    noise = batch_noise(rule, landscape)
    stable = rule.stable_rate(curvature, noise)
    if stable is None:
        text = f"The largest stable rate for plain gradient descent{where} would be {2 / curvature:.3g}."
    elif noise:
        text = (
            f"The largest stable rate{where} is about {stable:.3g} ({rule.stable_rate(curvature):.3g} with all rows)."
        )
    else:
        text = f"The largest stable rate{where} is {stable:.3g}."
    if not problem.names:
        return text
    if landscape.flattest is None or (condition := landscape.condition) is None:
        return f"{text} The steepest column is {_leading(problem, steep, 1)}."
    text += f" The condition number is {condition:.3g}"
    flat = landscape.flattest[1]
    if condition < 30 or (rule.scale and len(problem.names) < 2):
        return f"{text}, and the steepest column is {_leading(problem, steep, 1)}."
    if rule.scale:
        return f"{text}, mostly from the overlap of {_leading(problem, flat, 2)}."
    culprit = flat if abs(steep[:, 0]).max() > 0.9 else steep  # a tiny column leaves the intercept the steepest
    return f"{text}, mostly from the scale of {_leading(problem, culprit, 1)}."


def _leading(problem: Problem, direction: Array, count: int) -> str:
    return listed([problem.names[column] for column in np.argsort(-abs(direction[:, 1:]).max(axis=0))[:count]])
