"""The rate that ``lr="auto"`` starts from."""

from __future__ import annotations

import math
from dataclasses import replace

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.tile import Scaling
from gradfit.engine.losses import Squared
from gradfit.engine.objective.curvature import Hessian, UnitCurvature
from gradfit.engine.objective.problem import Problem
from gradfit.engine.rules import Rule
from gradfit.engine.textbook.reference import ReferenceOptimum
from gradfit.engine.textbook.spectrum import Spectrum, spectrum_at


def automatic_rate(
    problem: Problem, rule: Rule, scaling: Scaling, start: Array, value: float, reference: ReferenceOptimum
) -> float:
    """For a run from ``start``, where the objective has this value."""
    objective, bound = problem.objective, problem.objective.loss.largest_curvature
    drop = 0.0 if rule.linear else max(value - reference.solution()[1].point.value, 0.0)
    if bound is None:
        # No bound holds everywhere, so allow for more than either end of the way shows.
        ends = start, reference.solution()[0].parameters
        return min(_rate(rule, spectrum_at(problem, scaling, end), drop, boost=1.5) for end in ends)
    # The bound is the same for every class, so one score shows its shape.
    bounding = Hessian(replace(objective, loss=Squared()), UnitCurvature(1, bound))
    return _rate(rule, Spectrum(bounding, scaling), drop, boost=1.0)


def batch_noise(rule: Rule, spectrum: Spectrum) -> float:
    """The further curvature that a mini-batch has when it holds the steepest row."""
    rows = spectrum.hessian.objective.source.rows
    if rule.batch_size is None or rule.batch_size >= rows:
        return 0.0
    # The last batch of an epoch may be short, and gives each of its rows more say.
    smallest = math.sqrt(rule.batch_size * (rows % rule.batch_size or rule.batch_size))
    return spectrum.steepest_row / smallest


def _rate(rule: Rule, spectrum: Spectrum, drop: float, boost: float) -> float:
    """The objective has ``drop`` to fall, and the curvature on the way may be ``boost`` times the spectrum's."""
    steepest = spectrum.steepest[0]
    if not steepest > 0:
        return 1.0
    noise = batch_noise(rule, spectrum)
    batches = -(-spectrum.hessian.objective.source.rows // rule.batch_size) if rule.batch_size else 1
    updates = max(1, batches * rule.epochs)
    gain, share = rule.response()
    if share is not None:
        # The rate is the length of a step, so it follows the least distance that can give such a drop.
        length = math.sqrt(2 * drop / steepest) * share or 1e-300
        if rule.idle_without_gradient:
            return length
        return length * 10 if rule.schedule == "sqrt" else length / math.sqrt(batches)

    rate = (rule.stable_rate(boost * steepest, boost * noise) or 2 / (gain * boost * (steepest + noise))) / 2
    if noise and rule.schedule == "constant" and spectrum.flattest is not None:
        # Noise leaves an excess in proportion to the rate, so go no faster than the run's length requires.
        rate = min(rate, math.log(updates + 1) / (updates * spectrum.flattest[0] * gain))
    return rate
