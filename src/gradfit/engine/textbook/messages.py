"""What is said of a textbook run that diverged or stopped short: the cause, then the remedy."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.objective.problem import Problem
from gradfit.engine.rules import Rule
from gradfit.engine.textbook.monitor import Ending
from gradfit.engine.textbook.rates import batch_noise
from gradfit.engine.textbook.spectrum import Spectrum
from gradfit.output.wording import named, option

CLOSE_GAP = 1e-4  # a gap that changes no prediction noticeably


def diverged(problem: Problem, rule: Rule, ending: Ending, spectrum: Spectrum) -> str:
    scaling = "" if rule.scale else f", or scale the columns with {option('scale', True)}"
    remedy = f"Use a smaller lr or {option('lr', 'auto')}{scaling}."
    opening = f"Diverged: at {_rate(rule)} the objective had blown up by step {max(ending.step, 1):,}."
    return f"{opening} {_shape(problem, rule, spectrum)} {remedy}"


def unfinished(
    problem: Problem, rule: Rule, ending: Ending, gap: float, spectrum: Spectrum | None, at_least: bool = False
) -> str:
    reason = f"when a step was under {option('step_tol')}" if ending.step_is_small else "at the last epoch"
    excess = f"{'at least ' * at_least}a relative {gap:.1e} above its optimum"
    opening = f"Stopped {reason}, after {ending.step:,} steps, with the objective {excess}."
    opening += " The gap may be far more, and is measured when it is first read." * at_least
    if ending.step_is_small:
        remedy = f"lower {option('step_tol')}"
    elif (np.diff(ending.values[-20:]) > 0).sum() > 4:
        opening += f" It is at the noise floor of {_rate(rule)}."
        larger = f" or a larger {option('batch_size')}" if rule.batch_size else ""
        remedy = f"use a smaller lr, {option('schedule', 'sqrt')}{larger}"
    else:
        remedy = "run more epochs" + ("" if rule.scale else f", scale the columns with {option('scale', True)}")
    closeness = " That is very close, and fine for most uses." if gap <= CLOSE_GAP and not at_least else ""
    shape = "" if spectrum is None else f" {_shape(problem, rule, spectrum)}"
    return f"{opening}{closeness}{shape} To go further, {remedy}, or use the default optimizer."


def _rate(rule: Rule) -> str:
    return option("lr", f"{rule.lr:.3g}")


def _shape(problem: Problem, rule: Rule, spectrum: Spectrum) -> str:
    """The largest stable rate, the condition number, and the column responsible."""
    curvature, steep = spectrum.steepest
    if not 0 < curvature < np.inf:
        return "The objective has no usable curvature."
    where = "" if problem.objective.loss.quadratic else " near the optimum"
    noise = batch_noise(rule, spectrum)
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
    if spectrum.flattest is None or (condition := spectrum.condition) is None:
        return f"{text} The steepest column is {_leading(problem, steep, 1)}."
    text += f" The condition number is {condition:.3g}"
    flat = spectrum.flattest[1]
    if condition < 30 or (rule.scale and len(problem.names) < 2):
        return f"{text}, and the steepest column is {_leading(problem, steep, 1)}."
    if rule.scale:
        return f"{text}, mostly from the overlap of {_leading(problem, flat, 2)}."
    culprit = flat if abs(steep[:, 0]).max() > 0.9 else steep  # a tiny column leaves the intercept the steepest
    return f"{text}, mostly from the scale of {_leading(problem, culprit, 1)}."


def _leading(problem: Problem, direction: Array, count: int) -> str:
    return named([problem.names[column] for column in np.argsort(-abs(direction[:, 1:]).max(axis=0))[:count]])
