"""Residuals, lift and actual against expected, read back from the figures."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from plot.drawn import marked, words

import gradfit
from gradfit import plot

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=500), "plan": RNG.choice([*"abc"], 500), "years": RNG.uniform(0.1, 2, 500)})
ROWS = ROWS.assign(n=RNG.poisson(ROWS.years * np.exp(ROWS.x / 2)), shop=RNG.choice(["$x$", "south"], 500))


def claims(**options):
    return gradfit.fit(ROWS, "n", features="x,plan", exposure="years", **options)


def rates(model, by):
    sums = ROWS.assign(expected=model.predict(ROWS)).groupby(by)[["n", "expected", "years"]].sum()
    return sums.n / sums.years, sums.expected / sums.years


def assert_shows(ax, actual, expected):
    assert_allclose(marked(ax, "o")[:, 1], actual)
    assert_allclose(marked(ax, "D")[:, 1], expected)


def test_deviance_residuals():
    model = claims()
    left, right = plot.residuals(model).axes
    expected = model.predict(ROWS)
    assert_allclose(marked(left, "o"), np.c_[expected, sm.families.Poisson().resid_dev(ROWS.n, expected)])
    assert "Mean residuals" in words(right)


def test_residuals_of_least_squares_beside_normal_quantiles():
    model = gradfit.fit(ROWS.x, ROWS.years)
    right = plot.residuals(model).axes[1]
    assert_allclose(marked(right, "o")[:, 1], np.sort(ROWS.years - model.predict(ROWS.x.to_numpy())))


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_lift_has_groups_of_equal_exposure(loss):
    model = claims(loss=loss)
    order = np.argsort(model.predict(ROWS) / ROWS.years)
    before = (ROWS.years[order].cumsum() - ROWS.years[order]).sort_index()
    assert_shows(plot.lift(model, groups=4).axes[0], *rates(model, (4 * before / ROWS.years.sum()).astype(int)))


def test_lift_prefers_the_held_out_rows():
    assert "held-out" in words(plot.lift(claims(holdout=0.3)).axes[0])


@pytest.mark.parametrize(("by", "data"), [("plan", None), ("plan", ROWS), ("shop", ROWS)])
def test_actual_against_expected_by_level(by, data):
    model = claims()
    ax = plot.actual_expected(model, by, data).axes[0]
    levels = [label.get_text() for label in ax.get_xticklabels()]
    assert_shows(ax, *(each[levels] for each in rates(model, by)))
    assert not any(label.get_parse_math() for label in ax.get_xticklabels())


def test_held_out_rows_of_a_new_level_stand_apart():
    ax = plot.actual_expected(claims(test=ROWS.replace({"plan": {"c": "new"}})), "plan").axes[0]
    actual = dict(zip((label.get_text() for label in ax.get_xticklabels()), marked(ax, "o")[:, 1], strict=True))
    assert actual == pytest.approx(rates(claims(), "plan")[0].rename({"c": "(unseen)"}).to_dict())


def test_dates_are_drawn_as_years():
    rows = ROWS.assign(day=np.where(ROWS.x > 0, "2021-01-01", "2020-07-02"))
    assert_allclose(marked(plot.actual_expected(claims(), "day", rows).axes[0], "o")[:, 0], [2020.5, 2021], atol=0.01)


def test_a_loaded_classifier_against_a_number_of_a_file(tmp_path):
    rows = ROWS.assign(event=np.where(ROWS.n > 0, "yes", "no"), band=(ROWS.years * 2).astype(int))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    gradfit.fit(rows, "event", features="x").save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    ax = plot.actual_expected(model, "band", tmp_path / "rows.csv").axes[0]
    means = (
        rows.assign(actual=rows.n > 0, expected=model.predict_proba(rows)[:, 1]).groupby("band").mean(numeric_only=True)
    )
    assert_shows(ax, means.actual, means.expected)
    assert_allclose(marked(ax, "o")[:, 0], means.index)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.actual_expected(claims(), "shop"), "give the table as data"),
        (lambda: plot.lift(claims(), groups=1), "from 2 to 100"),
        (lambda: plot.lift(gradfit.fit(ROWS, "plan", features="x")), "softmax"),
        (lambda: plot.residuals(claims().detached()), "training data"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises(gradfit.InputError, match=message):
        draw()


def test_a_model_of_a_mostly_empty_matrix_is_drawn_from_its_rows():
    X = scipy.sparse.random_array((500, 2**16), density=1e-4, format="csr", rng=0)
    model = gradfit.fit(X, ROWS.x, l2=0.01)
    assert model.compact is not model
    assert_allclose(marked(plot.residuals(model).axes[0], "o")[:, 0], model.predict(X))
