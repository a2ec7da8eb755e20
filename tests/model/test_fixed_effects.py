"""Absorbed categories, against the same models with indicators. test_against_r.py checks their errors."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.sparse.linalg import lsqr

import gradfit
from gradfit.model.inference import estimate

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"person": np.arange(400) // 5, "year": np.arange(400) % 5, "x": RNG.normal(size=400)})
ROWS = ROWS.assign(school=RNG.normal(size=80)[ROWS.person])
ROWS = ROWS.assign(y=ROWS.x + ROWS.school + RNG.normal(size=400), n=RNG.poisson(np.exp(ROWS.x / 2 + ROWS.school - 1)))


def test_the_effects_predict_but_are_not_coefficients(tmp_path):
    expected = smf.ols("y ~ x + C(person) + C(year)", ROWS).fit()
    gradfit.fit(ROWS, "y ~ x | person + year").save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    assert model.names == ["x"] == model.table().name.tolist() and model.covariance.shape == (2, 2)
    assert_allclose([model.coef[0], model.stderr[1]], [expected.params.x, expected.bse.x], rtol=1e-7)
    assert_allclose(model.predict(ROWS), expected.fittedvalues, atol=1e-6)
    years = model.fixed_effects["year"]
    assert years["3"] - years["0"] == pytest.approx(expected.params["C(year)[T.3]"], abs=1e-6)
    assert model.aic == pytest.approx(expected.aic + 2)  # R counts the variance
    assert "'person' (80 groups)" in model.summary() and "person=" not in model.summary()
    with pytest.raises(gradfit.InputError, match="fixed effects"):
        model.predict_interval(ROWS)


def test_a_column_that_the_effects_explain_is_aliased():
    model, without = (gradfit.fit(ROWS, f"y ~ {terms} | person", cluster="person") for terms in ("school + x", "x"))
    assert model.aliased == ("school",) and np.isnan(model.stderr[1])
    assert model.stderr[2] == pytest.approx(without.stderr[1], rel=1e-8)


def test_groups_without_an_optimum_are_left_out_and_counted():
    model, empty = gradfit.fit(ROWS, "n ~ x | person", loss="poisson"), ROWS.groupby("person").n.transform("sum") == 0
    expected = smf.poisson("n ~ x + C(person)", ROWS[~empty]).fit(disp=0)
    assert model.status == "converged" and model.rows == (~empty).sum()
    assert re.search(f"Left out {empty.sum()} rows .* {empty.sum() // 5} groups of 'person'", " ".join(model.notes))
    assert_allclose(model.predict(ROWS), expected.predict(ROWS[~empty]).reindex(ROWS.index, fill_value=0), atol=1e-4)


def test_leaving_out_one_group_can_leave_another_with_one_outcome():
    """Year 4 has one event, which is of a person who always has one."""
    rows = ROWS.assign(event=(ROWS.y > 0) & (ROWS.year < 4) | (ROWS.person == 0))
    model = gradfit.fit(rows, "event ~ x | person + year")
    kept = rows[rows.year < 4].groupby("person").filter(lambda part: part.event.nunique() == 2)
    assert model.status == "converged" and model.rows == len(kept)
    assert_allclose(model.coef, gradfit.fit(kept, "event ~ x | person + year").coef, rtol=1e-4)
    assert (model.predict(rows) == rows.event).drop(kept.index).all()


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
@pytest.mark.parametrize("seed", range(4))
def test_two_terms_leave_out_the_rows_that_a_linear_program_separates(loss, seed):
    rng, worker = np.random.default_rng(seed), np.arange(600) // 5
    firm = np.where(rng.random(600) < 0.12, rng.integers(40, size=600), worker % 40)
    rows = pd.DataFrame({"worker": worker, "firm": firm, "x": rng.normal(size=600), "y": rng.integers(2, size=600)})
    forms = pd.get_dummies(rows[["worker", "firm"]].astype(str)).to_numpy(float) * (2 * rows.y.to_numpy()[:, None] - 1)
    held = (rows.y > 0).to_numpy() & (loss == "poisson")
    # Maximise the sum of t, with t at most 1 and at most the row's margin.
    program = linprog(
        np.r_[np.zeros(160), -np.ones(600)],
        np.r_[np.c_[-forms, np.eye(600)], np.c_[forms, np.zeros((600, 600))][held]],
        np.zeros(600 + held.sum()),
        bounds=[(None, None)] * 160 + [(0, 1)] * 600,
    )
    separated = program.x[160:] > 0.5
    model, rest = (gradfit.fit(each, "y ~ x | worker + firm", loss=loss) for each in (rows, rows[~separated]))
    assert model.status == "converged" and model.rows == rest.rows == (~separated).sum()
    means = model.loss_function.mean(model.decision_function(rows))
    assert_allclose(means[separated], rows.y[separated], atol=1e-8)
    assert_allclose(means[~separated], rest.loss_function.mean(rest.decision_function(rows[~separated])), atol=1e-4)


def test_a_target_that_never_varies_within_a_group_is_refused():
    with pytest.raises(gradfit.InputError, match="never varies"):
        gradfit.fit(ROWS.assign(event=ROWS.school > 0), "event ~ x | person")


def test_terms_are_tested_beside_the_effects():
    rows = ROWS.assign(g=np.random.default_rng(1).choice([*"abc"], 400))
    small, large = (gradfit.fit(rows, f"n ~ {terms} | person", loss="poisson") for terms in ("x", "x + g"))
    kept = rows[rows.groupby("person").n.transform("sum") > 0]
    fits = [smf.poisson(f"n ~ {terms} + C(person)", kept).fit(disp=0) for terms in ("x", "x + g")]
    for found in (gradfit.anova(large).iloc[1], gradfit.anova(small, large).iloc[0]):
        assert found.df == 2 and found.statistic == pytest.approx(2 * (fits[1].llf - fits[0].llf), abs=1e-4)


def test_two_large_terms_against_sparse_least_squares():
    """Too many levels for exact elimination. The smaller term explains ``size``, and the two together ``both``."""
    rng, worker = np.random.default_rng(0), np.arange(15_000) // 5
    firm = np.where(rng.random(15_000) < 0.6, rng.integers(2200, size=15_000), worker % 2200)
    rows = pd.DataFrame(
        {"worker": worker, "firm": firm, "x": rng.normal(size=15_000) + firm % 3, "size": firm % 7 * 0.1}
    )
    rows = rows.assign(y=rows.x + worker % 4 + rng.normal(size=15_000), both=np.sin(worker) + np.cos(firm))
    indicators = scipy.sparse.hstack(
        [scipy.sparse.coo_array((np.ones(15_000), (rows.index, each))) for each in (worker, firm)]
    )
    x, y = (each - indicators @ lsqr(indicators, each, atol=1e-13, btol=1e-13)[0] for each in (rows.x, rows.y))
    slope = x @ y / (x @ x)
    stderr = np.linalg.norm(y - slope * x) / np.linalg.norm(x) / np.sqrt(15_000 - 3000 - rows.firm.nunique())

    model = gradfit.fit(rows, "y ~ size + x | worker + firm")
    assert model.status == "converged" and model.aliased == ("size",)
    assert_allclose([model.coef[1], model.stderr[2]], [slope, stderr], rtol=2e-6)
    model = gradfit.fit(rows, "y ~ both + x | worker + firm")
    assert np.isnan(model.stderr[1]) and model.stderr[2] == pytest.approx(stderr, rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"cluster": "year"}])
def test_a_category_past_the_limit_leaves_the_other_columns_their_errors(monkeypatch, options):
    formula = "y ~ x + C(person) + C(year)"
    whole = gradfit.fit(ROWS, formula, **options).detached()
    monkeypatch.setattr(estimate, "MAX_PARAMETERS", 50)
    model = gradfit.fit(ROWS, formula, **options)
    others = np.array([False, *("person" not in name for name in model.names)])
    assert_allclose(model.stderr[others], whole.stderr[others], rtol=1e-7)
    assert np.isnan(model.stderr[~others]).all() and model.covariance is None and "too many" in model.stderr_note
    if not options:
        assert_allclose(gradfit.anova(model).statistic, gradfit.anova(whole).statistic, rtol=1e-6)
