"""The four statuses, and the words that go with each: the cause, then the remedy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gradfit.engine.objective.problem import Problem
from gradfit.engine.solvers.proof.separation import Escape
from gradfit.output.wording import named, option

Status = Literal["converged", "unfinished", "diverged", "no_optimum"]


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
    subject = named(columns) if columns else "The intercept"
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
        f"Stopped short of the optimum: a few rows are so much larger than the rest that {named(columns)} can't be "
        "told from the other columns. Look for a missing-value code or a fill value, and remove those rows."
    )
