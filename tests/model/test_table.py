"""The table of coefficients, and the summary's folding of large categories."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import gradfit
from gradfit.model import table

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"plan": RNG.choice(["basic", "plus", "top"], 900), "x": RNG.normal(size=900)})
ROWS = ROWS.assign(y=(RNG.logistic(size=900) < ROWS.x) * 1, town=[f"t{row % 300}" for row in range(900)])


def test_odds_ratios_with_a_row_for_the_reference():
    found = gradfit.fit(ROWS, "y ~ plan + x", reference={"plan": "basic"}).table(exponentiate=True, level=0.9)
    assert found.term.tolist() == ["(intercept)", "plan", "plan", "plan", "x"]
    assert found.name[1] == "plan=basic" and found.estimate[1] == 1 and found.iloc[1, 3:].isna().all()
    fit, found = smf.logit("y ~ plan + x", ROWS).fit(disp=0), found.drop(1)
    assert_allclose(found[["estimate", "low", "high"]], np.exp(np.c_[fit.params, fit.conf_int(0.1)]), rtol=1e-5)
    assert_allclose(found[["std_error", "statistic", "p_value"]], np.c_[fit.bse, fit.tvalues, fit.pvalues], rtol=1e-4)


def test_what_was_not_estimated_is_blank_and_a_penalty_leaves_the_estimates():
    X = np.c_[ROWS.x, 2 * ROWS.x]
    assert gradfit.fit(X, ROWS.y).table().estimate.isna().tolist() == [False, False, True]
    penalised = gradfit.fit(X, ROWS.y, l2=0.1)
    assert_allclose(penalised.table().estimate, penalised.estimates)
    assert penalised.table().std_error.isna().all()


def test_softmax_has_rows_for_each_class():
    model = gradfit.fit(ROWS, "plan ~ x")
    found = model.table().set_index(["class", "name"])
    assert found.estimate["top", "x"] == model.coef[2, 0] and found.std_error["top", "x"] == model.stderr[2, 1]


@pytest.mark.parametrize(("installed", "kind"), [({"polars"}, "polars"), (set(), "pyarrow")])
def test_without_pandas(monkeypatch, installed, kind):
    monkeypatch.setattr(table, "find_spec", installed.__contains__)
    found = gradfit.fit(ROWS.x, ROWS.y).table()
    assert type(found).__module__.startswith(kind) and found.shape == (2, 8)


@pytest.mark.parametrize("most", [200, 8])
def test_a_large_category_hides_no_other_term(most):
    lines = gradfit.fit(ROWS, "x ~ town + plan + y").summary(most).splitlines()
    names = [line.split("  ")[0] for line in lines]
    assert {"(intercept)", "y"} <= set(names) and sum(name.startswith("plan=") for name in names) == 2
    assert f"town: {299 - sum(name.startswith('town=') for name in names)} levels not shown" in names
