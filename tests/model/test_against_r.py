"""Real tables against R's lm, glm, MASS, sandwich and fixest. r/make_fixtures.py wrote R's numbers."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from model.r.cases import CASES, table
from numpy.testing import assert_allclose
from scipy import stats

import gradfit

R = json.loads((Path(__file__).parent / "r/fixtures.json").read_text())


def having(key):
    return pytest.mark.parametrize("name", [name for name in CASES if key in R[name]])


@cache
def fitted(name):
    """With R's reference levels, which are the first in sorted order."""
    case = CASES[name]
    rows, used = table(case.table), case.formula.partition("|")[0].split()
    reference = {column: rows[column].min() for column in rows.select_dtypes(exclude="number") if column in used}
    return gradfit.fit(rows, case.formula, reference=reference or None, **case.options)


def in_r_order(model, name):
    own = ["(Intercept)", *(":".join(part.replace("=", "", 1) for part in each.split(":")) for each in model.names)]
    assert len(own) - ("|" in CASES[name].formula) == len(R[name]["names"])
    return [own.index(each) for each in R[name]["names"]]


@having("coef")
def test_coefficients_covariance_and_tests(name):
    model, expected = fitted(name), R[name]
    order, stderr = in_r_order(model, name), np.sqrt(np.diag(expected["vcov"]))
    assert model.status == "converged"
    assert_allclose(model.estimates[order] / stderr, expected["coef"] / stderr, atol=1e-6, rtol=1e-6)
    assert_allclose(model.stderr[order], stderr, rtol=1e-6)
    units = np.outer(stderr, stderr)
    assert_allclose(model.covariance[np.ix_(order, order)] / units, expected["vcov"] / units, atol=2e-6)
    assert_allclose(np.log(model.pvalues[order] + 1e-200), np.log(np.add(expected["p"], 1e-200)), rtol=1e-5, atol=1e-5)
    assert model.deviance == pytest.approx(expected["deviance"], rel=1e-7)


@having("aic")
def test_likelihood(name):
    model, expected = fitted(name), R[name]
    if model.weight_kind == "sampling" or model.loss == "tweedie":
        assert model.aic is None and model.log_likelihood is None
    elif expected["aic"] is not None:  # R's quasi-families have none
        assert model.log_likelihood == pytest.approx(expected["log_likelihood"], rel=1e-8)
        assert model.aic == pytest.approx(expected["aic"], rel=1e-8)
    if "dispersion" in expected:
        assert model.dispersion == pytest.approx(expected["dispersion"], rel=1e-6)
    if "theta" in expected:
        assert model.loss_function.shape == pytest.approx(expected["theta"], rel=1e-6)


@having("scores")
def test_prediction_intervals(name):
    model, expected, rows = fitted(name), R[name], table(CASES[name].table)[:3]
    score, stderr = np.transpose(expected["scores"])
    if model.loss == "tweedie":  # R's model is of the rate
        score = score + np.log(rows.Holders.to_numpy())
    ends = score[:, None] + stats.t(model.errors.freedom).ppf([0.05, 0.95]) * stderr[:, None]
    assert_allclose(model.predict_interval(rows, level=0.9), model.loss_function.mean(ends), rtol=1e-6)
    if "observation" in expected:
        assert_allclose(model.predict_interval(rows, kind="observation"), expected["observation"], rtol=1e-7)


@having("dropped")
def test_terms(name):
    model, expected = fitted(name), R[name]
    assert_allclose(gradfit.anova(model, sequential=True).p_value, expected["sequential"], rtol=2e-5)
    rises = gradfit.anova(model).set_index("term").deviance
    for term, deviance in expected["dropped"].items():
        assert rises[term] == pytest.approx(deviance - expected["deviance"], rel=1e-5)
