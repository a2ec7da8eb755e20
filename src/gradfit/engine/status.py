"""The four statuses, and the words that go with each: the cause, then the remedy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective.problem import Problem
from gradfit.output.wording import counted, named, option, option_name

Status = Literal["converged", "unfinished", "diverged", "no_optimum"]

_SMALL_PRIOR = 0.1  # l2 times the number of rows. It then weighs less than one row, however rare a level is


def converged_message(gap: float) -> str:
    if gap < 1e-15:
        return "Converged: the loss is the lowest possible, to rounding error."
    return f"Converged: the loss is within {gap:.1e} of the lowest possible, in relative terms."


def escaping_columns(problem: Problem, direction: Array) -> tuple[str, ...]:
    """The columns that run off along a separating direction, the largest part first."""
    size = abs(direction[0, 1:]) if len(direction) == 1 else np.ptp(direction[:, 1:], axis=0)
    order = np.argsort(-size, kind="stable")
    return tuple(problem.names[column] for column in order[size[order] > 1e-9 * size.max(initial=0)])


def no_optimum_message(problem: Problem, columns: Sequence[str], rows: int) -> str:
    loss, verb = problem.objective.loss, "s" if len(columns) <= 1 else ""
    if not loss.classifies:
        targets = "always 0 or always 1" if loss.gives_probabilities else "always 0"
        cause = f"single{verb} out {counted(rows, 'row')} whose target is {targets}"
    elif rows >= problem.targets.weighted_rows and loss.outputs == 1:
        cause = f"separate{verb} the classes completely"
    else:
        cause = f"separate{verb} the classes in {counted(rows, 'row')}"
    return (
        f"No optimum exists: {named(columns) if columns else 'the intercept'} {cause}, so the loss falls for ever as "
        "the coefficients grow. The model still predicts, but the sizes of those coefficients mean nothing. Add a "
        f"small penalty such as {_small_penalty(problem)}, or leave out a column that gives the answer away."
    )


def stalled_message(problem: Problem, gap: float, steps: int) -> str:
    known = f"The gap is at most {gap:.1e}" if gap < 1 else "The gap could not be bounded"
    remedy = f"Add a small penalty such as {_small_penalty(problem)}"
    if not problem.objective.unpenalised[1:].any():
        remedy = "Use a stronger penalty"
    doubt = ", or there may be no optimum" * problem.objective.may_lack_optimum
    return (
        f"Stopped after {steps:,} steps without proof of the optimum. {known}. The columns may be too nearly "
        f"dependent{doubt}. {remedy}, remove redundant columns, or raise {option_name('tol')}."
    )


def _small_penalty(problem: Problem) -> str:
    return option("l2", f"{_SMALL_PRIOR / problem.targets.weighted_rows:.0e}".replace("e-0", "e-"))


def swamped_message(columns: Sequence[str]) -> str:
    return (
        f"Stopped short of the optimum: a few rows are so much larger than the rest that {named(columns)} can't be "
        "told from the other columns. Look for a missing-value code or a fill value, and remove those rows."
    )
