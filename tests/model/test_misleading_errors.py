"""Data on which the usual standard errors would mislead, or would be lost."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import gradfit
from gradfit.model.inference import sandwich

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
CLASSES = (RNG.random(400) < expit(X[:, 0])) * 1.0
COUNTS = RNG.poisson(np.exp(0.5 * X[:, 0])) * 1.0


def without_optimum(*data, **options):
    with pytest.warns(gradfit.ConvergenceWarning):
        model = gradfit.fit(*data, **options)
    assert model.status == "no_optimum"
    return model


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"cluster": np.arange(400) % 30}])
def test_weights_of_unknown_kind_give_no_errors_and_the_note_gives_the_choices(options):
    model = gradfit.fit(X, X[:, 0] + COUNTS, weights=1 + COUNTS, **options)
    assert model.stderr is None and model.aic is None and model.dispersion is None
    assert all(f'weight_kind="{kind}"' in model.stderr_note for kind in ("frequency", "precision", "sampling"))


def test_weights_that_only_leave_rows_out_need_no_kind():
    y, kept = X[:, 0] + COUNTS, CLASSES > 0
    assert_allclose(gradfit.fit(X, y, weights=CLASSES).stderr, sm.OLS(y[kept], sm.add_constant(X[kept])).fit().bse)


def test_survey_weights(shared):
    model = gradfit.fit(shared / "cases/faults/survey_weights.csv", "y", weights="w", weight_kind="sampling")
    assert model.stderr[1] == pytest.approx(0.288, abs=5e-4)


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"cluster": np.arange(400) % 30}])
def test_frequencies_of_grouped_rows_are_repeated_rows(options):
    tries, repeats = 1 + np.arange(400) % 5, 1 + np.arange(400) % 3
    successes, rows = np.minimum(COUNTS, tries), np.repeat(np.arange(400), repeats)
    weighted = gradfit.fit(X, successes, trials=tries, weights=repeats, weight_kind="frequency", **options)
    options = {key: value[rows] if key == "cluster" else value for key, value in options.items()}
    repeated = gradfit.fit(X[rows], successes[rows], trials=tries[rows], **options)
    assert_allclose(weighted.stderr, repeated.stderr, rtol=1e-7)
    assert weighted.aic == pytest.approx(repeated.aic)


@pytest.mark.parametrize(("rows", "log_mean"), [(30, 2.0), (2000, -3.0), (2000, 5.0)])
def test_true_poisson_counts_are_seldom_scaled(rows, log_mean):
    rng = np.random.default_rng(1)
    x = rng.normal(size=rows)
    fits = (gradfit.fit(x, rng.poisson(np.exp(log_mean + x)), loss="poisson") for _ in range(100))
    assert sum(model.dispersion != 1 for model in fits) <= 4


def test_rows_with_tiny_means_do_not_hide_overdispersion():
    rng = np.random.default_rng(1)
    x = rng.uniform(-25, 6, 1000)
    y = 5 * rng.poisson(np.exp(x) / 5)
    model, expected = gradfit.fit(x, y, loss="poisson"), sm.GLM(y, sm.add_constant(x), sm.families.Poisson())
    assert_allclose(model.stderr, expected.fit(scale="X2", tol=1e-12).bse, rtol=1e-6)
    assert "dispersion=1" in model.stderr_note


@pytest.mark.parametrize(("y", "loss", "family"), [(CLASSES, "logistic", "Binomial"), (COUNTS, "poisson", "Poisson")])
@pytest.mark.parametrize("robust", [False, True])
def test_the_other_columns_get_errors_from_the_rows_that_remain(y, loss, family, robust):
    # The second flag separates its rows only once the first flag's rows are gone.
    zeros, others = np.flatnonzero(y == 0), np.flatnonzero(y > 0)
    flags = np.zeros((400, 3))
    flags[zeros[:4], 0], flags[zeros[4:9], 1], flags[zeros[:2], 1], flags[others[:3], 2] = 1, 1, -1, 1
    flags[zeros[20:23], 2] = 1
    model, rest = without_optimum(np.hstack([X, flags]), y, loss=loss, robust=robust), ~flags[:, :2].any(axis=1)
    design = sm.add_constant(np.column_stack([X, flags[:, 2]])[rest])
    expected = sm.GLM(y[rest], design, getattr(sm.families, family)()).fit(
        cov_type="HC0" if robust else "nonrobust", tol=1e-12
    )
    assert_allclose(model.stderr[[0, 1, 2, 5]], expected.bse, rtol=1e-6)
    assert_allclose(model.estimates[[0, 1, 2, 5]], expected.params, atol=1e-4)
    assert np.isnan(model.stderr[3:5]).all() and "391 rows" in model.stderr_note
    assert (np.isnan(model.predict_interval(np.hstack([X, flags]))).any(axis=1) == ~rest).all()


def test_a_separated_reference_level_takes_the_errors_of_its_whole_category():
    levels = np.where(np.arange(400) % 2, "b", "c")
    levels[np.flatnonzero(CLASSES)[:5]] = "a"
    rows = pd.DataFrame({"x": X[:, 0], "g": levels, "y": CLASSES})
    model, rest = without_optimum(rows, "y", reference={"g": "a"}), gradfit.fit(rows[rows.g != "a"], "y")
    assert np.isnan(model.stderr).tolist() == [True, False, True, True]
    assert model.stderr[1] == pytest.approx(rest.stderr[1], rel=1e-6)
    assert_allclose(model.predict_interval(rows[rows.g != "a"]), rest.predict_interval(rows[rows.g != "a"]), atol=1e-4)


def test_softmax_with_a_level_that_lacks_a_class():
    y = (np.outer(X[:, 0], [-1, 0, 1]) + np.random.default_rng(1).gumbel(size=(400, 3))).argmax(axis=1)
    flag = (np.arange(400) < 40) & (y > 0)
    design = np.column_stack([X, flag])
    model = without_optimum(design, y, loss="softmax")
    with warnings.catch_warnings(action="ignore"):  # it follows the separating direction far enough
        covariance = sm.MNLogit(y, sm.add_constant(design)).fit(disp=0, maxiter=15).cov_params()
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(4))
    expected = np.sqrt(np.diag(centring @ covariance @ centring.T)).reshape(3, 4)
    assert_allclose(model.stderr[:, :3], expected[:, :3], rtol=1e-4)
    assert np.isnan(model.stderr[:, 3]).all()


def test_titanic(shared):
    rows = pd.read_csv(shared / "data/tables/titanic.csv")[["Survived", "Sex", "Pclass", "SibSp"]]
    model = without_optimum(rows, "Survived", categorical="SibSp")
    rest = gradfit.fit(rows[rows.SibSp < 5], "Survived", categorical="SibSp")
    kept = [0, *(1 + model.names.index(name) for name in rest.names)]
    assert_allclose(model.stderr[kept], rest.stderr, rtol=1e-6)
    assert np.isnan(model.stderr).sum() == 2


def test_cluster_sums_that_exceed_the_memory_take_several_passes(monkeypatch):
    def stderr():
        return gradfit.fit(X, COUNTS, loss="poisson", cluster=np.c_[np.arange(400) % 37, np.arange(400) // 9]).stderr

    whole = stderr()
    monkeypatch.setattr(sandwich, "_BYTES_PER_SUM", 1e6)
    assert_allclose(stderr(), whole, rtol=1e-12)


def test_one_cluster_gives_no_errors():
    assert "only one cluster" in gradfit.fit(X, CLASSES, cluster=np.ones(400)).stderr_note


def test_a_negative_variance_is_mended_and_reported():
    rng = np.random.default_rng(2)
    groups = np.arange(400) % 2, np.arange(400) // 200
    model = gradfit.fit(rng.normal(size=(400, 6)), rng.normal(size=400), cluster=groups)
    assert "negative eigenvalues" in model.stderr_note and (model.stderr >= 0).all()
    assert np.linalg.eigvalsh(model.covariance)[0] > -1e-15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": np.r_[np.nan, np.ones(399)]}, "no missing values"),
        ({"cluster": np.array([None, *"a" * 399])}, "no missing values"),
        ({"cluster": np.ones((400, 3))}, "one or two columns"),
        ({"cluster": np.ones(7)}, "one value for each"),
        ({"trials": np.full(400, 2)}, "out of 2"),
        ({"trials": np.full(400, 50), "loss": "poisson"}, "logistic or probit"),
    ],
)
def test_bad_clusters_and_trials_are_refused(options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(X, COUNTS, **options)


def test_proportions_beside_trials_are_refused():
    with pytest.raises(gradfit.InputError, match="holds proportions"):
        gradfit.fit(X, COUNTS / 50, trials=np.full(400, 50))


def test_tweedie_keeps_an_offset_apart_from_the_exposure():
    exposure, offset = np.linspace(0.1, 2, 400), X[:, 1] / 3
    model = gradfit.fit(X[:, 0], COUNTS, loss="tweedie", exposure=exposure, offset=offset)
    family = sm.families.Tweedie(var_power=1.5)
    rate = sm.GLM(COUNTS / exposure, sm.add_constant(X[:, 0]), family, offset, var_weights=exposure).fit(tol=1e-12)
    assert_allclose(model.stderr, rate.bse, rtol=1e-6)
    assert_allclose(model.predict(X[:, 0], exposure=exposure, offset=offset), rate.mu * exposure, rtol=1e-4)


def test_the_belgian_total_is_predicted(shared):
    rows = pd.read_parquet(shared / "data/tables/beMTPL97.parquet")
    model = gradfit.fit(rows, "amount", features="coverage,ageph,bm,power,fuel", exposure="expo", loss="tweedie")
    assert model.predict(rows).sum() == pytest.approx(rows.amount.sum(), rel=0.005)


@pytest.mark.parametrize("options", [{}, {"loss": "poisson", "holdout": 0.2}, {"weights": 1 + COUNTS}, {"l1": "auto"}])
def test_a_summary_prints_under_gbk(options):
    assert b"converged" in gradfit.fit(X, 3 * COUNTS + 0.5, **options).summary().encode("gbk")


@pytest.mark.parametrize("robust", [False, True])
def test_an_exact_fit_has_no_tests(robust):
    exact, noisy = (gradfit.fit(X, 1e6 + 0.3 * X[:, 0] + noise * CLASSES, robust=robust) for noise in (0, 1e-7))
    assert not exact.stderr.any() and np.isnan(exact.pvalues).all() and exact.aic is None
    assert "fits every row exactly" in exact.stderr_note and noisy.stderr.all()
