import json
import math
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import statsmodels.api as sm

import gradfit
from gradfit.model.inference.distributions import critical_value, two_sided_tail

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)) * [1, 100, 0.01] + [0, 1000, 0]
SCORE = 0.5 * X[:, 0] + 0.003 * (X[:, 1] - 1000)
COUNTS = RNG.integers(0, 4, len(X)).astype(float)
OFFSET = RNG.normal(size=len(X)) / 4
CASES = {
    "squared": (SCORE + RNG.normal(size=len(X)) * (1 + abs(X[:, 0])), sm.families.Gaussian()),
    "logistic": ((RNG.logistic(size=len(X)) < SCORE) * 1.0, sm.families.Binomial()),
    "poisson": (RNG.poisson(np.exp(SCORE)) * 1.0, sm.families.Poisson()),
    "gamma": (RNG.gamma(2, np.exp(SCORE)), sm.families.Gamma(sm.families.links.Log())),
    "tweedie": (RNG.poisson(np.exp(SCORE)) * RNG.gamma(2, size=len(X)), sm.families.Tweedie(var_power=1.5)),
}
NOISY = "gamma", "tweedie"  # statsmodels' sandwich for these differs from R's, which test_against_r.py checks
Y = CASES["squared"][0]


def reference(loss, rows=slice(None), robust=False, **weights):
    y, family = CASES[loss]
    design = sm.add_constant(X[rows])
    if loss == "squared":
        wls = sm.WLS(y[rows] - OFFSET[rows], design, weights.get("var_weights", 1.0))
        return wls.fit(cov_type="HC1" if robust else "nonrobust", use_t=True)
    glm = sm.GLM(y[rows], design, family, offset=OFFSET[rows], **weights)
    return glm.fit(tol=1e-12, tol_criterion="params", cov_type="HC0" if robust else "nonrobust", use_t=loss in NOISY)


def assert_matches(model, expected):
    np.testing.assert_allclose(model.stderr, expected.bse, rtol=1e-6)
    np.testing.assert_allclose(model.pvalues, expected.pvalues, rtol=1e-5)
    np.testing.assert_allclose(model.intervals(0.9), expected.conf_int(0.1), rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "robust"), [(loss, robust) for loss in CASES for robust in (False, True) if not (robust and loss in NOISY)]
)
class TestAgainstStatsmodels:
    def test_without_weights(self, loss, robust):
        model = gradfit.fit(
            X, CASES[loss][0], loss=loss, offset=OFFSET, robust=robust, dispersion=None if loss != "poisson" else 1
        )
        assert_matches(model, reference(loss, robust=robust))
        assert "Weights" not in model.stderr_note

    def test_frequencies_are_repeated_rows(self, loss, robust):
        model = gradfit.fit(
            X,
            CASES[loss][0],
            loss=loss,
            offset=OFFSET,
            robust=robust,
            weights=COUNTS,
            weight_kind="frequency",
            dispersion=None if loss != "poisson" else 1,
        )
        assert_matches(model, reference(loss, np.repeat(np.arange(len(X)), COUNTS.astype(int)), robust))
        assert "repeated rows" in model.stderr_note

    def test_precisions(self, loss, robust):
        model = gradfit.fit(
            X, CASES[loss][0], loss=loss, offset=OFFSET, robust=robust, weights=COUNTS / 7, weight_kind="precision"
        )
        assert_matches(model, reference(loss, COUNTS > 0, robust, var_weights=COUNTS[COUNTS > 0] / 7))
        assert "precisions" in model.summary()


@pytest.mark.parametrize("robust", [False, True])
def test_softmax_errors_are_those_of_the_centred_coefficients(robust):
    y = (np.outer(SCORE, [-1, 0, 1]) + np.random.default_rng(1).gumbel(size=(len(X), 3))).argmax(axis=1)
    model = gradfit.fit(X, y, loss="softmax", robust=robust)
    logit = sm.MNLogit(y, sm.add_constant(X))
    fitted = logit.fit(disp=0, tol=1e-12)
    covariance = np.asarray(fitted.cov_params())
    if robust:
        slopes = logit.score_obs(fitted.params.ravel("F"))
        covariance = covariance @ slopes.T @ slopes @ covariance
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(4))
    np.testing.assert_allclose(model.stderr.ravel(), np.sqrt(np.diag(centring @ covariance @ centring.T)), rtol=1e-6)
    assert model.intervals().shape == (3, 4, 2)


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_errors(shared, name):
    certified = json.loads((shared / "data/nist/certified.json").read_text())[name]
    rows = np.loadtxt(shared / f"data/nist/{name}.csv", delimiter=",", skiprows=1)
    design = rows[:, 1:] ** np.arange(1, certified["degree"] + 1) if certified["model"] == "poly" else rows[:, 1:]
    model = gradfit.fit(design, rows[:, 0], intercept=certified["intercept"])
    stderr = model.stderr[0 if certified["intercept"] else 1 :]
    exact = not any(certified["stderr"])
    np.testing.assert_allclose(stderr, certified["stderr"], rtol=1e-6 if name == "Filip" else 1e-10, atol=1e-8 * exact)


def test_robust_errors_survive_raw_polynomials():
    x = np.linspace(10, 11, 80)
    y = np.sin(x) + np.random.default_rng(2).normal(size=80) * (x - 9) / 10
    model = gradfit.fit(x[:, None] ** np.arange(1, 5), y, robust=True)
    # The top coefficient, and so its error, is the same about any centre.
    centred = sm.OLS(y, (x[:, None] - 10.5) ** np.arange(5)).fit(cov_type="HC1")
    assert model.stderr[-1] == pytest.approx(centred.bse[-1], rel=1e-6)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_what_was_not_estimated_has_no_error_and_costs_no_freedom(storage):
    design = np.column_stack([X[:, 0], np.full(len(X), 3.0), X[:, 1], X[:, 0] - 2 * X[:, 1], X[:, 2]])
    model = gradfit.fit(storage(design), Y)
    assert np.isnan(model.stderr[[2, 4]]).all() and np.isnan(model.pvalues[[2, 4]]).all()
    np.testing.assert_allclose(model.stderr[[0, 1, 3, 5]], sm.OLS(Y, sm.add_constant(X)).fit().bse, rtol=1e-6)
    assert "Aliased" in model.summary() and "'x3'" in model.summary()


def test_without_an_intercept():
    model = gradfit.fit(X, Y, intercept=False)
    assert np.isnan(model.stderr[0])
    np.testing.assert_allclose(model.stderr[1:], sm.OLS(Y, X).fit().bse, rtol=1e-9)
    assert "(intercept)" not in model.summary()


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_errors_follow_the_units(unit):
    expected = sm.OLS(Y, sm.add_constant(X)).fit().bse * [unit, unit**2, unit**2, unit**2]
    np.testing.assert_allclose(gradfit.fit(X / unit, Y * unit).stderr, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("data", "target", "options", "reason"),
    [
        (X, Y, {"l2": 0.1}, "penalty"),
        (X, Y, {"l1": 0.1}, "penalty"),
        (X, Y, {"loss": "huber"}, "not a likelihood"),
        (X, Y > 0, {"loss": "squared_hinge"}, "not a likelihood"),
        (X, X[:, 0] > 0, {}, "no optimum"),
        (X, Y, {"optimizer": gradfit.GD(epochs=1, lr=0.01)}, "unfinished"),
        (X, Y, {"optimizer": gradfit.GD(lr=50)}, "diverged"),
        (X[:, [0, 0]], Y, {"optimizer": gradfit.GD()}, "'x1' can't be told"),
        (X[:4], Y[:4], {}, "no more rows than coefficients"),
        (X, Y, {"weights": np.full(len(X), 1 / len(X)), "weight_kind": "frequency"}, 'weight_kind="precision"'),
        (scipy.sparse.eye_array(3001), np.arange(3001.0), {"intercept": False}, "limit is 3,000"),
    ],
)
def test_the_summary_says_why_there_are_none(data, target, options, reason):
    with warnings.catch_warnings(action="ignore", category=gradfit.ConvergenceWarning):
        model = gradfit.fit(data, target, **options)
    assert model.stderr is None and model.pvalues is None and model.intervals() is None
    assert reason in model.stderr_note
    assert reason in " ".join(model.summary().split())


def test_a_converged_textbook_run_has_errors():
    model = gradfit.fit(X, Y, optimizer=gradfit.GD())
    np.testing.assert_allclose(model.stderr, sm.OLS(Y, sm.add_constant(X)).fit().bse, rtol=1e-9)


def test_errors_are_those_of_the_optimum_not_of_a_point_near_it():
    model = gradfit.fit(X, CASES["poisson"][0], loss="poisson", offset=OFFSET, dispersion=1)
    near = model.parameters + np.array([1e-4, 1e-4, 0, 0])
    value = model.training.problem.objective.values_in_data_units(near[None])[0]
    value += model.training.problem.targets.saturated
    training = replace(model.training, outcome=replace(model.training.outcome, optimum=near, optimum_objective=value))
    np.testing.assert_allclose(replace(model, training=training).stderr, reference("poisson").bse, rtol=1e-7)


def test_errors_are_lazy_and_never_come_from_changed_rows(tmp_path):
    target = Y.copy()
    model = gradfit.fit(X, target)
    target += 1
    with pytest.raises(gradfit.InputError, match="changed since the fit"):
        _ = model.stderr
    assert "changed since the fit" in model.summary()
    model.save(tmp_path / "model.json")
    assert np.array_equal(gradfit.load(tmp_path / "model.json").predict(X), model.predict(X))


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("change", ["nothing", "a weak column", "one cell", "a column without any effect"])
def test_any_change_to_a_large_array_is_noticed(loss, change):
    rng = np.random.default_rng(0)
    # Each row comes twice, with opposite signs in the last column, whose coefficient is therefore exactly 0.
    rows, y = np.repeat(rng.normal(size=(130_000, 4)), 2, axis=0), np.repeat(rng.poisson(2, 130_000), 2)
    rows[::2, 3] *= -1
    model, right = (gradfit.fit(each, y, loss=loss) for each in (rows, rows.copy()))
    if change == "nothing":
        np.testing.assert_array_equal(model.stderr, right.stderr)
        return
    rows[{"a weak column": np.s_[:, 2], "one cell": np.s_[777, 3]}.get(change, np.s_[:, 3])] *= 1.5
    with pytest.raises(gradfit.InputError, match="changed since the fit"):
        _ = model.stderr


@pytest.mark.parametrize(
    ("file", "target", "options", "family"),
    [
        ("california_housing.csv", "median_house_value", {}, None),
        ("titanic.csv", "Survived", {"features": "Pclass,Sex,Age,Fare"}, sm.families.Binomial()),
        (
            "beMTPL97.parquet",
            "nclaims",
            {"features": "coverage,ageph,sex,bm,power,agec,fuel,use", "exposure": "expo", "dispersion": 1},
            sm.families.Poisson(),
        ),
    ],
)
def test_real_tables(shared, file, target, options, family):
    path = shared / "data/tables" / file
    model = gradfit.fit(path, target, **options)
    frame = (pd.read_csv if file.endswith("csv") else pd.read_parquet)(path)
    frame = frame[[*model.encoding.columns, target]].dropna()
    design = sm.add_constant(pd.get_dummies(frame, prefix_sep="=")[model.names].to_numpy(float))
    y = frame[target].to_numpy(float)
    if family is None:
        expected = sm.OLS(y, design).fit()
    else:
        expected = sm.GLM(y, design, family, exposure=frame.get("expo")).fit(tol=1e-10)
    np.testing.assert_allclose(model.stderr, expected.bse, rtol=1e-6)


@pytest.mark.parametrize("freedom", [0.5, 1, 2, 7.5, 100, 5000, 19_999, 20_001, 1e6, 1e12, math.inf])
def test_tails_and_critical_values(freedom):
    law = scipy.stats.norm() if freedom == math.inf else scipy.stats.t(freedom)
    for size in (0, 1e-5, 0.3, 1, 1.7, 1.75, 2, 5, 12, 30):
        assert two_sided_tail(-size, freedom) == pytest.approx(2 * law.sf(size), rel=1e-7, abs=0)
    for level in (0.01, 0.5, 0.95, 0.999999):
        assert critical_value(level, freedom) == pytest.approx(law.isf((1 - level) / 2), rel=1e-8)
    assert two_sided_tail(math.inf, freedom) == 0 and math.isnan(two_sided_tail(math.nan, freedom))


def test_a_level_in_percent_is_refused():
    with pytest.raises(gradfit.InputError, match="between 0 and 1"):
        gradfit.fit(X, Y).intervals(95)
