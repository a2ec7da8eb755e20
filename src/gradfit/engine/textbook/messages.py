"""What is said of a textbook run that diverged or stopped short: the cause, then the remedy."""

from __future__ import annotations

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.objective.problem import Problem
from gradfit.engine.rules import Rule
from gradfit.engine.textbook.advice import TAIL, VERY_CLOSE, advice, rate_text, told_apart
from gradfit.engine.textbook.monitor import Ending
from gradfit.engine.textbook.rates import batch_noise
from gradfit.engine.textbook.spectrum import Spectrum
from gradfit.output.wording import counted, named, option, option_name

CLOSE_GAP = 1e-4  # a gap that changes no prediction noticeably
_ILL_CONDITIONED = 30  # from this condition number, the columns are named as a cause


def diverged(problem: Problem, rule: Rule, ending: Ending, lowest: float, spectrum: Spectrum) -> str:
    """``lowest`` is the optimum's objective."""
    first, last = ending.values[0] + problem.targets.saturated, ending.value + problem.targets.saturated
    rise = f"rose from {' to '.join(told_apart(first, last))}" if first < last < np.inf else "blew up"
    scaling = "" if rule.scale else f", or scale the columns with {option('scale', True)}"
    return (
        f"Diverged: at {rate_text(rule.lr)} the loss {rise} by step {max(ending.step, 1):,}. The lowest possible is "
        f"{told_apart(lowest, first)[0]}. {_shape(problem, rule, spectrum)} "
        f"Use a smaller lr or {option('lr', 'auto')}{scaling}."
    )


def unfinished(
    problem: Problem,
    rule: Rule,
    ending: Ending,
    lowest: float,
    gap: float | None,
    scaling: Scaling,
    spectrum: Spectrum | None,
) -> str:
    """Without a ``gap``, the optimum hasn't been found, and ``lowest`` only bounds its objective from above."""
    reason = f"when a step was under {option_name('step_tol')}" if ending.step_is_small else "at the last epoch"
    loss, least = told_apart(ending.value + problem.targets.saturated, lowest)
    penalised = " with its penalty" * bool(problem.objective.l1.any() or problem.objective.l2.any())
    sentences = [
        f"Stopped {reason}, after {counted(ending.step, 'step')}. The loss{penalised} is {loss}.",
        f"The lowest possible is {'at most ' * (gap is None)}{least}.",
        VERY_CLOSE * (gap is not None and gap <= CLOSE_GAP),
    ]
    stable = None
    if spectrum is not None and 0 < spectrum.steepest[0] < np.inf:
        stable = rule.stable_rate(spectrum.steepest[0], batch_noise(rule, spectrum))
    path = scaling.from_data_units(ending.recorder.tail(TAIL).path)
    noisy = (rule.batch_size or np.inf) < problem.objective.source.rows
    cause, remedy = advice(rule, ending.step, path, ending.values, stable, noisy)
    if ending.step_is_small:
        remedy = f"lower {option_name('step_tol')}" + f", {remedy}" * bool(cause and (gap or 1) > CLOSE_GAP)
        cause *= (gap or 1) > CLOSE_GAP
    if not rule.scale and (spectrum is None or (spectrum.condition or np.inf) > _ILL_CONDITIONED):
        remedy += f", scale the columns with {option('scale', True)}"
    sentences += [cause, "" if spectrum is None else _shape(problem, rule, spectrum)]
    return " ".join(filter(None, [*sentences, f"To go further, {remedy}, or use the default optimizer."]))


def _shape(problem: Problem, rule: Rule, spectrum: Spectrum) -> str:
    """The largest stable rate, the condition number, and the column responsible."""
    curvature, steep = spectrum.steepest
    if not 0 < curvature < np.inf:
        return "The loss has no usable curvature."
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
    if condition < _ILL_CONDITIONED or (rule.scale and len(problem.names) < 2):
        return f"{text}."
    if rule.scale:
        return f"{text}, mostly because {_leading(problem, flat, 2)} are correlated."
    culprit = flat if abs(steep[:, 0]).max() > 0.9 else steep  # a tiny column leaves the intercept the steepest
    return f"{text}, mostly from the scale of {_leading(problem, culprit, 1)}."


def _leading(problem: Problem, direction: Array, count: int) -> str:
    return named([problem.names[column] for column in np.argsort(-abs(direction[:, 1:]).max(axis=0))[:count]])
