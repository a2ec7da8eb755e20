"""Each loss and penalty on real data, to 1e-7 in the objective. These are also the mappings in the docs."""

import inspect

import numpy as np
import pytest
import scipy.sparse
from formulas import FORMULAS, POWER, THRESHOLD, objective, of_estimator, scipy_optimum

pytest.importorskip("sklearn")

from sklearn import datasets, feature_selection, linear_model, metrics, svm

import gradfit
from gradfit import Classifier, Regressor

LOSSES = {"huber": gradfit.Huber(THRESHOLD), "tweedie": gradfit.Tweedie(POWER)}
# Strong enough that the lasso drops some of the diabetes columns.
ALPHAS = {"squared": 10, "huber": 5, "poisson": 10, "gamma": 0.05, "tweedie": 1, "logistic": 0.1, "squared_hinge": 0.3}


def posed(loss, diabetes, l1_ratio):
    X, y = diabetes
    alpha, classifies = ALPHAS[loss], loss in ("logistic", "squared_hinge")
    y = (y > 140).astype(float) if classifies else y
    ours = (Classifier if classifies else Regressor)(LOSSES.get(loss, loss), alpha=alpha, l1_ratio=l1_ratio).fit(X, y)
    return X, y, ours, alpha * l1_ratio, alpha * (1 - l1_ratio)


def assert_same_optimum(loss, X, y, ours, coef, intercept, l1=0.0, l2=0.0):
    assert ours.status_ == "converged"
    assert of_estimator(loss, X, y, ours, l1, l2) == pytest.approx(objective(loss, X, y, coef, intercept, l1, l2), 1e-7)
    np.testing.assert_array_equal(ours.coef_.ravel() == 0, np.ravel(coef) == 0)


def logistic_regression(summed_alpha, **options):
    newer = "alpha" in inspect.signature(linear_model.LogisticRegression).parameters
    return linear_model.LogisticRegression(**{"alpha": summed_alpha} if newer else {"C": 1 / summed_alpha}, **options)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("loss", FORMULAS)
def test_scipy(diabetes, loss, l1_ratio):
    X, y, ours, l1, l2 = posed(loss, diabetes, l1_ratio)
    assert_same_optimum(loss, X, y, ours, *scipy_optimum(loss, X, y, l1, l2), l1, l2)
    assert (ours.coef_ == 0).any() == (l1_ratio > 0)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "tweedie", "logistic"])
def test_glum(diabetes, loss, l1_ratio):
    glum = pytest.importorskip("glum")
    X, y, ours, l1, l2 = posed(loss, diabetes, l1_ratio)
    family = {"squared": "normal", "logistic": "binomial", "tweedie": glum.TweedieDistribution(POWER)}.get(loss, loss)
    peer = glum.GeneralizedLinearRegressor(family=family, alpha=l1 + l2, l1_ratio=l1_ratio, gradient_tol=1e-8).fit(X, y)
    assert_same_optimum(loss, X, y, ours, peer.coef_, peer.intercept_, l1, l2)


TIGHT = {"tol": 1e-12, "max_iter": 100_000}
NEWTON = {"solver": "newton-cholesky", "tol": 1e-11}


@pytest.mark.parametrize(
    ("loss", "ours", "peer"),
    [
        ("squared", Regressor(alpha=0), linear_model.LinearRegression()),
        ("squared", Regressor(alpha=0, fit_intercept=False), linear_model.LinearRegression(fit_intercept=False)),
        ("squared", Regressor(alpha=500 / 442), linear_model.Ridge(500)),
        ("squared", Regressor(alpha=10, l1_ratio=1), linear_model.Lasso(10, **TIGHT)),
        ("squared", Regressor(alpha=10, l1_ratio=0.3), linear_model.ElasticNet(10, l1_ratio=0.3, **TIGHT)),
        ("poisson", Regressor("poisson", alpha=1), linear_model.PoissonRegressor(**NEWTON)),
        ("gamma", Regressor("gamma", alpha=1), linear_model.GammaRegressor(**NEWTON)),
        ("tweedie", Regressor(gradfit.Tweedie(POWER), alpha=1), linear_model.TweedieRegressor(power=POWER, **NEWTON)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_scikit_learns_regressors(diabetes, loss, ours, peer):
    X, y = diabetes
    l1, l2 = ours.alpha * ours.l1_ratio, ours.alpha * (1 - ours.l1_ratio)
    assert_same_optimum(loss, X, y, ours.fit(X, y), peer.fit(X, y).coef_, peer.intercept_, l1, l2)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), rtol=1e-6)


def test_huber_regressor(diabetes):
    X, y = diabetes
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = linear_model.HuberRegressor(alpha=0.5, tol=1e-10, max_iter=1000).fit(X, y)
    ours = Regressor(gradfit.Huber(peer.epsilon * peer.scale_), alpha=0.5 * peer.scale_ / len(y)).fit(X, y)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=5e-3)


@pytest.mark.parametrize(("loss", "load"), [("logistic", datasets.load_breast_cancer), ("softmax", datasets.load_wine)])
def test_logistic_regression_penalises_the_summed_loss(loss, load):
    X, y = load(return_X_y=True)
    ours, peer = Classifier(alpha=2 / len(y)).fit(X, y), logistic_regression(2, **NEWTON).fit(X, y)
    assert_same_optimum(loss, X, y, ours, peer.coef_, peer.intercept_, l2=ours.alpha)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*l1_ratio")
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_softmax_with_l1(l1_ratio):
    X, y = datasets.load_wine(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    ours = Classifier(alpha=0.05, l1_ratio=l1_ratio).fit(X, y)
    peer = logistic_regression(0.05 * len(y), l1_ratio=l1_ratio, solver="saga", random_state=0, **TIGHT).fit(X, y)
    assert_same_optimum("softmax", X, y, ours, peer.coef_, peer.intercept_, 0.05 * l1_ratio, 0.05 * (1 - l1_ratio))


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_linear_svc_fits_each_class_against_the_rest(penalty):
    X, y = datasets.load_wine(return_X_y=True)
    X, C = (X - X.mean(axis=0)) / X.std(axis=0), 0.05
    peer = svm.LinearSVC(penalty, C=C, dual=False, fit_intercept=False, random_state=0, tol=1e-7).fit(X, y)
    ours = Classifier("squared_hinge", alpha=1 / (C * len(y)), l1_ratio=int(penalty == "l1"), fit_intercept=False)
    for label, coef in enumerate(ours.fit(X, y).coef_):
        values = [
            objective("squared_hinge", X, y == label, w, 0, **{penalty: ours.alpha}) for w in (coef, peer.coef_[label])
        ]
        assert values[0] == pytest.approx(values[1], 1e-7)


@pytest.mark.parametrize(
    ("loss", "theirs"), [("squared", "squared_error"), ("logistic", "log_loss"), ("squared_hinge", "squared_hinge")]
)
def test_the_sgd_estimators_approach_the_same_optimum(diabetes, loss, theirs):
    X, y = diabetes
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y / 100 if loss == "squared" else (y > 140).astype(float)
    kinds = (Regressor, linear_model.SGDRegressor) if loss == "squared" else (Classifier, linear_model.SGDClassifier)
    shared = {"loss": theirs, "alpha": 0.2, "l1_ratio": 0.15}
    slow = {"learning_rate": "invscaling", "eta0": 0.02, "power_t": 0.5, "max_iter": 500, "tol": None}
    peer = kinds[1](penalty="elasticnet", random_state=0, **shared, **slow).fit(X, y)
    best, reached = (of_estimator(loss, X, y, fit, 0.03, 0.17) for fit in (kinds[0](**shared).fit(X, y), peer))
    assert best <= reached <= best * (1 + 1e-4)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_lasso_logistic_with_rare_positives_and_mixed_units(flights, storage):
    X, delay = flights
    X, y = X[:20_000, 1:] * np.r_[1609.0, 1 / 1440, 1, 1, 1, np.ones(19)], (delay[:20_000] > 240).astype(float)
    assert y.mean() < 0.006
    ours = Classifier(alpha=5e-5, l1_ratio=1).fit(storage(X), y)
    assert_same_optimum("logistic", X, y, ours, *scipy_optimum("logistic", X, y, 5e-5, 0.0), l1=5e-5)
    assert 3 < np.count_nonzero(ours.coef_) < 20


@pytest.mark.parametrize("example", ["ten_points", "diabetes"])
def test_the_examples_that_sgd_regressor_fails_on(examples, diabetes, example):
    points = np.loadtxt(examples / "ten_points.csv", delimiter=",", skiprows=1)
    X, y = (points[:, :1], points[:, 1]) if example == "ten_points" else diabetes
    ours, exact = Regressor().fit(X, y), linear_model.Ridge(solver="svd").fit(X, y)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], [exact.intercept_, *exact.coef_], rtol=1e-9)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 7, 2: 0.5}])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_default_is_the_model_of_logistic_regression(class_weight, weighted):
    X, y = datasets.load_wine(return_X_y=True)
    weights = 1.0 + np.arange(len(y)) % 5 if weighted else None
    peer = linear_model.LogisticRegression(class_weight=class_weight, **NEWTON).fit(X, y, weights)
    ours = Classifier(class_weight=class_weight).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-4)


def test_partial_fit_with_the_default_penalty_is_ridge(diabetes):
    X, y = diabetes
    weights = np.arange(len(y)) % 3 / 50
    ours = Regressor().partial_fit(X[:99], y[:99], weights[:99]).partial_fit(X[99:], y[99:], weights[99:])
    np.testing.assert_allclose(ours.coef_, linear_model.Ridge().fit(X, y, weights).coef_, rtol=1e-7)


@pytest.mark.parametrize(("loss", "power"), [("squared", 0), ("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_score_is_the_share_of_the_deviance_that_is_explained(diabetes, loss, power):
    X, y = diabetes
    ours, weights = Regressor(loss).fit(X[:300], y[:300]), np.arange(142) % 3
    expected = metrics.d2_tweedie_score(y[300:], ours.predict(X[300:]), sample_weight=weights, power=power)
    assert ours.score(X[300:], y[300:].tolist(), weights) == pytest.approx(expected, rel=1e-10)


def test_select_from_model_keeps_the_nonzeros_of_a_lasso(diabetes):
    ours, peer = (
        feature_selection.SelectFromModel(lasso).fit(*diabetes).get_support()
        for lasso in (Regressor(alpha=10, l1_ratio=1), linear_model.Lasso(10, **TIGHT))
    )
    assert ours.tolist() == peer.tolist() and 3 < ours.sum() < 10
