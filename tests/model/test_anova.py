"""Tests of terms and of nested models, against statsmodels. test_against_r.py has those against R."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import gradfit

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=300), "u": RNG.normal(size=300), "g": RNG.choice([*"abcd"], 300)})
ROWS = ROWS.assign(firm=np.arange(300) % 40, y=0.3 * ROWS.x + 0.3 * (ROWS.g == "b") + RNG.normal(size=300))
ROWS = ROWS.assign(n=RNG.poisson(np.exp(ROWS.y / 2)), event=ROWS.y > 0, kind=pd.cut(ROWS.y, 3, labels=[*"LMH"]))


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.json")
    return gradfit.load(tmp_path / "model.json")


def test_a_term_is_tested_without_the_interactions_that_contain_it(tmp_path):
    model, expected = gradfit.fit(ROWS, "y ~ x * g + u"), sm.stats.anova_lm(smf.ols("y ~ x * g + u", ROWS).fit(), typ=2)
    for each in (model, reloaded(model, tmp_path)):
        found = gradfit.anova(each).set_index("term")
        assert_allclose(found[["deviance", "df", "statistic", "p_value"]], expected.loc[found.index], rtol=1e-7)


def test_clustered_terms_get_wald_tests():
    found = gradfit.anova(gradfit.fit(ROWS, "y ~ x + g", cluster="firm")).set_index("term")
    expected = smf.ols("y ~ x + g", ROWS).fit(cov_type="cluster", cov_kwds={"groups": ROWS.firm}, use_t=True)
    expected = expected.wald_test_terms(scalar=True).table.loc[found.index]
    assert_allclose(found[["statistic", "p_value"]], expected[["statistic", "pvalue"]].astype(float), rtol=1e-7)
    assert set(found.test) == {"Wald F"}


def test_more_constraints_than_clusters_have_no_test():
    found = gradfit.anova(gradfit.fit(ROWS.assign(firm=ROWS.firm % 3), "y ~ x + g", cluster="firm"))
    assert found.p_value.isna().tolist() == [False, True]


def test_two_models_by_likelihood_ratio_in_either_order(tmp_path):
    small, large = (gradfit.fit(ROWS, formula) for formula in ("event ~ x", "event ~ x + g"))
    fits = [smf.logit(f"I(1 * event) ~ {terms}", ROWS).fit(disp=0) for terms in ("x", "x + g")]
    for pair in ((small, large), (large, small), (reloaded(small, tmp_path), reloaded(large, tmp_path))):
        [found] = gradfit.anova(*pair).itertuples()
        assert (found.term, found.df, found.test) == ("g", 3, "likelihood ratio")
        assert found.p_value == pytest.approx(stats.chi2.sf(2 * (fits[1].llf - fits[0].llf), 3), rel=1e-5)


def test_negative_binomial_models_are_compared_at_their_own_shapes():
    small, large = (gradfit.fit(ROWS, f"n ~ {terms}", loss="negative_binomial") for terms in ("u", "u + x"))
    fits = [smf.negativebinomial(f"n ~ {terms}", ROWS).fit(disp=0, gtol=1e-8, maxiter=99) for terms in ("u", "u + x")]
    assert gradfit.anova(small, large).statistic[0] == pytest.approx(2 * (fits[1].llf - fits[0].llf), rel=1e-6)


def test_softmax_terms():
    found = gradfit.anova(gradfit.fit(ROWS, "kind ~ x + g")).set_index("term").loc["g"]
    fits = [smf.mnlogit(f"k ~ {terms}", ROWS.assign(k=ROWS.kind.cat.codes)).fit(disp=0) for terms in ("x", "x + g")]
    assert found.df == 6 and found.statistic == pytest.approx(2 * (fits[1].llf - fits[0].llf), rel=1e-6)
    wald = gradfit.anova(gradfit.fit(ROWS, "kind ~ x + g", robust=True)).set_index("term").loc["g"]
    robust = fits[1].model.fit(disp=0, cov_type="HC0")
    expected = robust.wald_test(np.eye(10)[[1, 2, 3, 6, 7, 8]], scalar=True)
    assert wald.df == 6 and wald.statistic == pytest.approx(expected.statistic, rel=1e-5)


def test_a_model_may_be_nested_without_sharing_names():
    """The small model gives both columns one coefficient, and its x0 is not the large one's."""
    X = ROWS[["x", "u"]].to_numpy()
    small, large = (gradfit.fit(each, ROWS.y, robust=True) for each in (X.sum(axis=1), X))
    expected = smf.ols("y ~ x + u", ROWS).fit(cov_type="HC1", use_t=True).f_test("x = u")
    assert gradfit.anova(small, large).p_value[0] == pytest.approx(expected.pvalue, rel=1e-6)


def test_an_aliased_column_has_nothing_to_test():
    found = gradfit.anova(gradfit.fit(ROWS.assign(twin=2 * ROWS.x), "event ~ x + twin + u"))
    assert found.df.tolist() == [0, 0, 1] and found.p_value.isna().tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("rows", "formula", "options", "message"),
    [
        (ROWS[1:], "y ~ x + u", {}, "different rows: 300 and 299"),
        (ROWS.assign(y=ROWS.y[::-1].to_numpy()), "y ~ x + u", {}, "different rows"),
        (ROWS, "y ~ x + u", {"weights": "firm", "weight_kind": "precision"}, "different rows"),
        (ROWS, "y ~ u + g", {}, "can't make 'x'"),
        (ROWS, "y ~ u", {}, "neither is smaller"),
        (ROWS, "y ~ x + u", {"l2": 0.1}, "penalty"),
        (ROWS, "event ~ x + u", {}, "different losses"),
    ],
)
def test_models_that_cannot_be_compared(rows, formula, options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.anova(gradfit.fit(ROWS, "y ~ x"), gradfit.fit(rows, formula, **options))
