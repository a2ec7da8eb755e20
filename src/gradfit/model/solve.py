"""From a dataset and the settings to a model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data import term_penalties
from gradfit.engine.arrays import Array
from gradfit.engine.cross_validation import Tuned, is_auto, tune
from gradfit.engine.dataset import Dataset
from gradfit.engine.objective.problem import Problem, build_problem, limited_blas
from gradfit.engine.objective.used_columns import names_at
from gradfit.engine.outcome import Outcome
from gradfit.engine.solvers.driver import optimise
from gradfit.engine.solvers.loss_constant import with_fitted_constant
from gradfit.engine.textbook.driver import run_textbook
from gradfit.engine.textbook.messages import CLOSE_GAP
from gradfit.engine.textbook.reference import Solution
from gradfit.model.absorbed import LeftOut, left_out
from gradfit.model.inference.fixed_effects import Levels
from gradfit.model.rates import as_rates
from gradfit.model.result import Model
from gradfit.model.training import Training
from gradfit.options import Settings
from gradfit.output.wording import named


def solve(dataset: Dataset, settings: Settings) -> Model:
    """Fit, without warning of the status."""
    return model_and_solution(dataset, settings)[0]


def model_and_solution(
    dataset: Dataset, settings: Settings, like: Problem | None = None
) -> tuple[Model, Solution | None]:
    """If the default optimizer ran, also what it knew at its end: for a race or for online learning to build on."""
    # A trial step may overflow, which the optimizers see as an infinite value.
    with np.errstate(all="ignore"), limited_blas(dataset.source.entries + dataset.source.rows):
        dataset = as_rates(dataset, settings.loss)
        l1, l2, assumed = term_penalties(dataset, settings.l1, settings.l2)
        if assumed:
            dataset = replace(dataset, notes=dataset.notes + assumed)
        left = left_out(build_problem(dataset, settings.loss, settings.intercept, like), dataset.terms)
        problem, start, tuned = _with_choices(left.problem, l1, l2, settings)
        tol, seed, callback, every = settings.tol, settings.seed, settings.listener, settings.log_every
        if settings.optimizer is None:
            solution = optimise(problem, tol, seed, start, callback, every or 1)
            return _model(dataset, settings, problem, solution[0], tuned, left), solution
        outcome = run_textbook(problem, settings.optimizer, tol, seed, callback, every, settings.known)
        return _model(dataset, settings, problem, outcome, tuned, left), None


def needs_warning(model: Model) -> bool:
    """Any status but "converged" does, unless a textbook run stopped so near the optimum that no prediction changes."""
    if model.status == "unfinished" and model.optimizer is not None:
        is_lower_bound = model.training is not None and model.training.outcome.complete is not None
        return is_lower_bound or not model.known_gap <= CLOSE_GAP
    return model.status != "converged"


def _with_choices(problem: Problem, l1: Any, l2: Any, settings: Settings) -> tuple[Problem, Array | None, Tuned | None]:
    """The problem with its penalty and its loss's constant chosen, and the best start that choosing them left."""
    start, tuned = settings.start, None
    if is_auto(l1) or is_auto(l2):
        tuned = tune(problem, l1, l2, settings.seed)
        problem, start = tuned.problem, tuned.start
    else:
        problem = problem.with_penalty(l1, l2)
    if problem.objective.loss.pilot:
        problem, start = with_fitted_constant(problem, problem.objective.loss, settings.seed)
    return problem, start, tuned


def _model(
    dataset: Dataset, settings: Settings, problem: Problem, outcome: Outcome, tuned: Tuned | None, left: LeftOut
) -> Model:
    objective, targets = problem.objective, problem.targets
    notes = [*dataset.notes, *targets.notes, *left.notes]
    absorbed = Levels.among(dataset.terms)
    constant = names_at(problem.names, problem.constant[: absorbed.first if absorbed else None].nonzero()[0])
    if constant:
        notes.append(f"{'Constant' if problem.intercept else 'All zero'}, so given coefficient 0: {named(constant)}.")
    if aliased := (*left.aliased, *outcome.aliased):
        notes.append(f"Aliased with earlier columns, so not estimated: {named(aliased)}.")
    return Model(
        parameters=left.completed(outcome.parameters),
        column_names=dataset.names,
        target=dataset.target,
        classes=targets.classes,
        loss_function=objective.loss,
        has_intercept=problem.intercept,
        l1=_as_given(objective.l1),
        l2=_as_given(objective.l2),
        status=outcome.status,
        known_message=outcome.message,
        objective=outcome.objective,
        known_gap=outcome.gap,
        passes=float(outcome.history.passes[-1] if outcome.rule else objective.meter.passes),
        rows=targets.weighted_rows,
        history=outcome.history,
        optimizer=outcome.rule,
        constant=constant,
        aliased=aliased,
        escaping=outcome.escaping,
        notes=(*notes, *(tuned.notes if tuned else ())),
        offset=dataset.offset,
        exposure=dataset.exposure,
        weight_kind=settings.weight_kind,
        robust=settings.robust,
        encoding=dataset.encoding,
        training=Training(problem, outcome, dataset, settings),
        validation=tuned.validation if tuned else None,
    )


def _as_given(strengths: Array) -> float | Array:
    return float(strengths.max(initial=0.0)) if (strengths == strengths[:1]).all() else strengths
