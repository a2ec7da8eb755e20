"""Tests of whole terms, and of one model against a larger one."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.dataset import TermColumns
from gradfit.engine.solvers.driver import optimise
from gradfit.errors import InputError
from gradfit.model.inference import Likelihood
from gradfit.model.nesting import require_same_rows, restrictions
from gradfit.model.result import Model
from gradfit.model.table import Columns, data_frame
from gradfit.output.wording import listed

_REFIT_TOL = 1e-12  # a test is a small difference between two large deviances
_RANK_CUT = 3e-6  # of a combination's standard error, beside those of its parts
MAX_TERMS = 1_000


@dataclass(frozen=True)
class _Test:
    """``statistic`` is chi-squared, or F if ``residual_freedom`` is finite."""

    term: str
    freedom: int
    deviance: float
    statistic: float
    residual_freedom: float
    method: str

    @classmethod
    def of(cls, term: str, freedom: int, deviance: float, chi_squared: float, residual: float, wald: bool) -> _Test:
        if residual == math.inf:
            method = "Wald chi-squared" if wald else "likelihood ratio"
        else:
            method, chi_squared = "Wald F" if wald else "F", chi_squared / max(freedom, 1)
        return cls(term, freedom, deviance, max(chi_squared, 0.0) if freedom else math.nan, residual, method)

    @property
    def p_value(self) -> float:
        from scipy.special import chdtrc, fdtrc

        if self.residual_freedom == math.inf:
            return float(chdtrc(self.freedom, self.statistic))
        return float(fdtrc(self.freedom, self.residual_freedom, self.statistic))


def anova(model: Model, larger: Model | None = None, *, sequential: bool = False) -> Any:
    """Test each term of a model, or a model against a larger one that contains it. Gives a data frame.

    A term is tested beside all the others, except the interactions that contain it. With ``sequential`` it is tested
    beside the earlier terms only, as R's ``anova`` does.

    The test is by the likelihood ratio, or F where the dispersion is estimated. Robust or clustered errors give Wald's.
    """
    return data_frame(anova_columns(model, larger, sequential))


def anova_columns(model: Model, larger: Model | None = None, sequential: bool = False) -> Columns:
    for given in (model,) if larger is None else (model, larger):
        if not isinstance(given, Model):
            raise InputError(f"anova takes one or two models from gradfit.fit, not {type(given).__name__}.")
    tests = _of_terms(model.compact, sequential) if larger is None else [_of_models(model.compact, larger.compact)]
    return {
        "term": [test.term for test in tests],
        "df": np.array([test.freedom for test in tests], np.int64),
        **{key: np.array([getattr(test, key) for test in tests]) for key in ("deviance", "statistic", "p_value")},
        "test": [test.method for test in tests],
    }


def _tested(model: Model) -> Likelihood:
    if model.stderr is None:
        raise InputError(f"This model can't be tested. {model.stderr_note}")
    if not (model.stderr > 0).any():
        raise InputError("This model fits every row exactly, so there is no noise to test against.")
    if model.likelihood is None:
        raise InputError("This model was saved without its deviance. Fit it again.")
    return model.likelihood


def _of_terms(model: Model, sequential: bool) -> list[_Test]:
    fit, errors = _tested(model), model.errors
    terms = [term for term in model.terms if not term.absorbed] or [
        TermColumns(name, slice(column, column + 1), frozenset([name])) for column, name in enumerate(model.names)
    ]
    if len(terms) > MAX_TERMS:
        raise InputError(f"The model has {len(terms):,} terms, and anova's limit is {MAX_TERMS:,}.")
    # For least squares, Wald's statistic is exactly the rise in the deviance, in units of the classical dispersion.
    exact = model.loss_function.quadratic and not errors.sandwich and not (errors.covariance is None and model.training)
    wald = not exact and (errors.sandwich or model.training is None)
    unit = fit.dispersion or math.nan

    @cache
    def without(dropped: tuple[int, ...]) -> tuple[float, int]:
        """The chi-squared statistic for these terms together, and its degrees of freedom."""
        mask = np.zeros(model.coef.shape[-1], bool)
        for index in dropped:
            mask[terms[index].columns] = True
        if not dropped:
            return 0.0, 0
        if not (wald or exact):
            return _refitted(model, fit, mask)
        errors.required_covariance()
        return _wald(model, np.eye(1 + len(mask))[1:][mask])

    tests = []
    for index, term in enumerate(terms):
        later = tuple(
            place
            for place, other in enumerate(terms)
            if (place > index if sequential else term.factors < other.factors)
        )
        (outer, outer_freedom), (inner, inner_freedom) = without(tuple(sorted((index, *later)))), without(later)
        deviance = math.nan if wald else (outer - inner) * unit
        tests.append(_Test.of(term.name, outer_freedom - inner_freedom, deviance, outer - inner, errors.freedom, wald))
    return tests


def _refitted(model: Model, fit: Likelihood, dropped: Array) -> tuple[float, int]:
    """The rise in the scaled deviance without the columns in this mask. The loss keeps its constant."""
    assert model.training and fit.dispersion
    training = model.training
    training.require_unchanged()
    problem, objective = training.problem, training.problem.objective
    kept = np.flatnonzero(np.pad(~dropped, (0, len(problem.names) - len(dropped)), constant_values=True))
    smaller = replace(
        problem,
        objective=objective.restricted(kept),
        names=[problem.names[column] for column in kept.tolist()],
        constant=problem.constant[kept],
    )
    with np.errstate(all="ignore"):
        outcome = optimise(smaller, _REFIT_TOL, training.settings.seed)[0]
    if outcome.status == "unfinished" and outcome.gap > training.settings.tol:
        raise InputError(f"The model could not be fitted without one of its terms. {outcome.message}")
    rise = 2 * objective.total_weight * (outcome.objective - training.optimum_objective)
    remaining = int(smaller.objective.free.sum()) - len(outcome.aliased)
    return rise / fit.dispersion, (int(training.estimated.sum()) - remaining) * max(1, objective.loss.outputs - 1)


def _wald(model: Model, constraints: Array) -> tuple[float, int]:
    """The statistic for constraints · estimates = 0 in every output, and its degrees of freedom."""
    covariance = model.errors.required_covariance()
    estimates, root = np.atleast_2d(model.estimates), covariance.at_zero(covariance.root)
    if (covariance.at_zero(covariance.separating) @ constraints.T).any():
        return math.nan, len(constraints)
    values, root = (estimates @ constraints.T).ravel(), (root @ constraints.T).reshape(len(root), -1)
    sizes = np.hypot.reduce(root, axis=0, initial=0.0)
    values, root = values[sizes > 0] / sizes[sizes > 0], root[:, sizes > 0] / sizes[sizes > 0]
    expected = len(values) - (len(values) // len(estimates) if len(estimates) > 1 else 0)
    if not expected:
        return 0.0, 0
    left, spread, right = np.linalg.svd(root, full_matrices=False)
    # With fewer clusters than constraints, or with negative eigenvalues, there is no test.
    signs = (left[:, :expected].T * covariance.signs) @ left[:, :expected]
    if len(spread) < expected or (model.errors.sandwich and spread[expected - 1] < _RANK_CUT):
        return math.nan, expected
    if np.linalg.eigvalsh(signs)[0] <= 0:
        return math.nan, expected
    whitened = right[:expected] @ values / spread[:expected]
    return float(whitened @ np.linalg.solve(signs, whitened)), expected


def _of_models(first: Model, second: Model) -> _Test:
    (small, small_fit), (large, large_fit) = sorted(
        ((model, _tested(model)) for model in (first, second)), key=lambda pair: pair[1].parameters
    )
    require_same_rows(small, large)
    constraints, freedom = restrictions(small, large), large_fit.parameters - small_fit.parameters
    names = [term.name for term in small.terms] or small.names
    added = [name for name in [term.name for term in large.terms] or large.names if name not in names]
    label, errors = listed(added, 4) or "larger model", large.errors
    if errors.sandwich or small.errors.sandwich:
        if not errors.sandwich:
            raise InputError("Only the smaller model has robust or clustered errors. Fit the larger one with them too.")
        if constraints is None or len(constraints) * max(1, len(large.parameters) - 1) != freedom:
            raise InputError(
                "A Wald test needs the same fixed effects in both models, and each of the smaller one's columns among "
                "those that the larger one has standard errors for."
            )
        statistic, freedom = _wald(large, constraints)
        return _Test.of(label, freedom, math.nan, statistic, errors.freedom, wald=True)
    drop = small_fit.deviance - large_fit.deviance
    if small.loss_function != large.loss_function:  # deviances under two shapes can't be compared, but likelihoods can
        assert small_fit.log_likelihood is not None and large_fit.log_likelihood is not None
        drop = 2 * (large_fit.log_likelihood - small_fit.log_likelihood)
    if drop < -1e-6 * max(1.0, large_fit.deviance):
        raise InputError("The models aren't nested: the larger one fits worse. Compare their aic instead.")
    return _Test.of(label, freedom, drop, drop / (large_fit.dispersion or math.nan), errors.freedom, wald=False)
