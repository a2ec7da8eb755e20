import pickle

import numpy as np
import pytest
import scipy.sparse
from formulas import THRESHOLD, of_estimator

pytest.importorskip("sklearn")

from sklearn import clone
from sklearn.linear_model import Lasso, Ridge

import gradfit
from gradfit import Classifier, InputError, Regressor
from gradfit.engine.online import update


def streamed(estimator, X, y, size, weights=None):
    classes = {"classes": np.unique(y)} if isinstance(estimator, Classifier) else {}
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        estimator.partial_fit(X[rows], y[rows], sample_weight=None if weights is None else weights[rows], **classes)
    return estimator


def excess(loss, estimator, X, y, size):
    """One pass's objective over the full fit's, less 1."""
    alpha = 1 / len(y) if estimator.alpha is None else estimator.alpha
    penalty = alpha * estimator.l1_ratio, alpha * (1 - estimator.l1_ratio)
    best = of_estimator(loss, X, y, clone(estimator).fit(X, y), *penalty)
    return of_estimator(loss, X, y, streamed(estimator, X, y, size), *penalty) / best - 1


@pytest.mark.parametrize(("size", "storage"), [(1, np.asarray), (7, scipy.sparse.csr_array), (500, np.asarray)])
def test_squared_loss_is_exact_in_any_order(diabetes, size, storage):
    X, y = diabetes
    order = np.argsort(y)
    late = (np.arange(len(y)) > 400) * 1e-3
    X, y, weights = np.column_stack([X[order], late]), y[order], np.arange(len(y)) % 3
    exact = Ridge(1e-4 * weights.sum(), solver="svd").fit(X, y, weights)
    offsets = np.r_[1.7e9, np.zeros(10)]
    online = streamed(Regressor(alpha=1e-4), storage(X + offsets), y, size, weights)
    np.testing.assert_allclose(online.coef_, exact.coef_, rtol=1e-9)
    np.testing.assert_allclose(online.predict(X + offsets), exact.predict(X), rtol=1e-7)
    assert online.status_ == "unfinished"


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("extra", [0, 150])
def test_the_lasso_is_exact_too(diabetes, intercept, extra):
    X, y = diabetes
    X = np.hstack([X, 5 * np.random.default_rng(0).normal(size=(len(y), extra))])
    exact = Lasso(10, fit_intercept=intercept, tol=1e-13, max_iter=100_000).fit(X, y)
    online = streamed(Regressor(alpha=10, l1_ratio=1, fit_intercept=intercept), X, y, 40)
    np.testing.assert_allclose(online.coef_, exact.coef_, rtol=1e-6)


def test_raw_polynomials_and_aliased_columns_match_the_full_fit():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(10, 20, 300))
    X = np.column_stack([t[:, None] ** np.arange(1, 9), np.eye(3)[np.arange(300) % 3], np.full(300, 0.1)])
    y = np.sin(t) + 0.01 * rng.normal(size=300)
    np.testing.assert_allclose(streamed(Regressor(alpha=0), X, y, 7).coef_, gradfit.fit(X, y).coef, rtol=1e-5)


@pytest.mark.parametrize("columns", [10, 200])
def test_squared_loss_carries_on_exactly_from_fit(columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, columns)) * rng.lognormal(size=columns) + 1000, rng.normal(size=600)
    X[:300, 0] = 1000
    online = streamed(Regressor(alpha=0.1).fit(X[:300], y[:300]), X[300:], y[300:], 100)
    np.testing.assert_allclose(online.coef_, Ridge(60, solver="svd").fit(X, y).coef_, atol=1e-10)
    assert online.status_ == "unfinished"
    assert not hasattr(online, "model_")


def test_one_pass_over_the_flights(flights):
    X, delay = flights
    assert 0 <= excess("logistic", Classifier(), X, delay > 15, 2000) < 1e-4


@pytest.mark.parametrize("head", [2000, 60_000])
def test_logistic_loss_carries_on_from_fit(flights, head):
    X, y = flights[0][:80_000], flights[1][:80_000] > 15
    online = streamed(Classifier().fit(X[:head], y[:head]), X[head:], y[head:], 5000)
    full = Classifier().fit(X, y)
    assert of_estimator("logistic", X, y, online) == pytest.approx(of_estimator("logistic", X, y, full), 1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("loss", ["huber", "poisson", "gamma", "tweedie", "squared_hinge", "softmax"])
def test_every_loss_comes_close_in_one_pass(flights, loss, l1_ratio):
    X, delay = flights[0][:10_000, :10], flights[1][:10_000]
    targets = {
        "huber": delay,
        "gamma": delay + 100,
        "squared_hinge": delay > 15,
        "softmax": np.digitize(delay, [0, 30]),
    }
    kind = Classifier if loss in ("squared_hinge", "softmax") else Regressor
    estimator = kind(gradfit.Huber(THRESHOLD) if loss == "huber" else loss, alpha=0.05, l1_ratio=l1_ratio)
    X = X[:, 1:] if loss in ("poisson", "tweedie") else X
    assert excess(loss, estimator, X, targets.get(loss, delay.clip(0)), 500) < 5e-3
    assert (estimator.coef_[..., -2] == 0).all() == bool(l1_ratio)  # a rare carrier


def test_single_rows_that_begin_with_one_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X @ [1, -1] + rng.logistic(size=600) > 0
    y[:10] = False
    assert excess("logistic", Classifier(), X * [1e-2, 1e4] + [5, 1e9], y, 1) < 0.02


def test_a_class_and_a_column_that_come_late():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    X[:4000, 2] = 0
    y = (X[:, 0] + X[:, 2] + rng.logistic(size=6000) > 0).astype(int)
    y[4000:][X[4000:, 1] + 0.5 * rng.logistic(size=2000) > 1] = 2
    online = streamed(Classifier(), X, y, 200)
    assert online.score(X[4000:], y[4000:]) > Classifier().fit(X, y).score(X[4000:], y[4000:]) - 0.02
    assert online.coef_[1, 2] - online.coef_[0, 2] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("size", "unit"), [(3, 1e-6), (500, 1e6)])
def test_hubers_threshold_follows_the_residuals(size, unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = 1000 + X @ [30, -20] + rng.normal(size=1000) + 500 * (np.arange(1000) % 20 == 19)
    online = streamed(Regressor("huber"), X, y * unit, size)
    np.testing.assert_allclose(np.r_[online.intercept_, online.coef_] / unit, [1000, 30, -20], atol=1)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_very_wide_sparse_rows(l1_ratio):
    rng = np.random.default_rng(0)
    rows, columns = np.repeat(np.arange(8000), 10), 100_000
    X = scipy.sparse.csr_array((np.ones(len(rows)), (rows, rng.zipf(1.3, len(rows)) % columns)), (8000, columns))
    z = X @ rng.normal(size=columns)
    y = z - z.mean() + rng.logistic(size=8000) > 0
    estimator = Classifier(alpha=1e-3, l1_ratio=l1_ratio)
    assert excess("logistic", estimator, X, y, 500) < 0.03
    assert (np.count_nonzero(estimator.coef_) < 500) == bool(l1_ratio)
    assert len(pickle.dumps(estimator)) < 100 * columns


def test_wide_dense_chunks_that_could_be_separated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4500, 1100))
    y = X @ rng.normal(size=1100) / 22 > rng.logistic(size=4500)
    assert excess("logistic", Classifier(tol=1e-4), X, y, 1500) < 0.25


def test_a_long_last_step_cant_spoil_the_model(diabetes, misleading_steps):
    misleading_steps()
    assert excess("logistic", Classifier(), diabetes[0], diabetes[1] > 140, 221) < 0.01


@pytest.mark.parametrize("columns", [3, 1100])
def test_converged_never_outlives_its_fit(columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, columns)), rng.normal(size=60)
    estimator = Regressor(alpha=1).fit(X, y)
    assert estimator.status_ == "converged"
    assert estimator.partial_fit(X, y).status_ == "unfinished"
    with pytest.raises(InputError):
        estimator.fit(X, y).fit(X * np.nan, y)
    assert not hasattr(estimator, "status_")


def test_pickling_and_refused_chunks_change_nothing(diabetes):
    X, y = diabetes[0], np.where(diabetes[1] > 140, "high", "low")
    steady = streamed(Classifier(), X, y, 221)
    disturbed = pickle.loads(pickle.dumps(Classifier().partial_fit(X[:221], y[:221], classes=["low", "high"])))
    for message, chunk in {
        "NaN": (X * np.nan, y),
        "overflow": (X * 1e200, y),
        "'medium', which is not in classes": (X[:1], ["medium"]),
        "classes can't change": (X, y, ["high", "low", "medium"]),
        "sample_weight": (X, y, None, -np.ones(len(y))),
    }.items():
        with pytest.raises(InputError, match=message):
            disturbed.partial_fit(*chunk)
    disturbed.partial_fit(X, y, sample_weight=np.zeros(len(y)))
    np.testing.assert_array_equal(disturbed.partial_fit(X[221:], y[221:]).coef_, steady.coef_)


def test_what_needs_all_the_rows_is_refused(diabetes):
    X, y = diabetes
    with pytest.raises(InputError, match="classes must be passed"):
        Classifier().partial_fit(X, y > 140)
    with pytest.raises(InputError, match="balanced"):
        Classifier(class_weight="balanced").partial_fit(X, y > 140, classes=[False, True])
    with pytest.raises(InputError, match="call fit on the first chunk"):
        Regressor(alpha="auto").partial_fit(X, y)
    with pytest.raises(InputError, match="can't change"):
        Regressor().fit(X, y).set_params(loss="poisson").partial_fit(X, y)


def test_a_cross_validated_penalty_carries_on(diabetes):
    X, y = diabetes
    estimator = Regressor(alpha="auto").fit(X[:200], y[:200])
    whole = gradfit.fit(X, y, l2=estimator.model_.l2)
    np.testing.assert_allclose(estimator.partial_fit(X[200:], y[200:]).coef_, whole.coef, rtol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "poisson"])
def test_single_newton_steps_lose_nothing_to_the_full_optimizer(loss, intercept, monkeypatch):
    rng = np.random.default_rng(5)
    X = np.column_stack([rng.normal(size=(6000, 4)) * [1e-3, 1, 1, 1e4], np.zeros(6000), np.arange(6000) > 5000])
    X[:, 2] += X[:, 1] + 50 * intercept
    z, weights = X[:, 1] / 2 + X[:, 5], rng.uniform(0, 2, 6000)
    y = rng.poisson(np.exp(z)) if loss == "poisson" else z > rng.logistic(size=6000)
    estimator = (Regressor if loss == "poisson" else Classifier)(loss, alpha=0, fit_intercept=intercept)
    taken, real = [], update.after_one_step
    monkeypatch.setattr(update, "after_one_step", lambda *chunk: taken.append(real(*chunk)) or taken[-1])
    quick = streamed(clone(estimator), X, y, 50, weights)
    monkeypatch.setattr(update, "after_one_step", lambda *chunk: None)
    models = quick, streamed(clone(estimator), X, y, 50, weights), clone(estimator).fit(X, y, weights)
    scores = [X @ model.coef_.ravel() + model.intercept_ for model in models]
    assert 80 < sum(map(bool, taken)) < 120
    assert np.std(scores[0] - scores[2]) < np.std(scores[1] - scores[2]) + 0.003


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("columns", [3, 200, 1500])
@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_a_value_that_is_not_finite_is_named_on_every_path(kind, columns, storage, bad):
    X, y = np.random.default_rng(0).normal(size=(700, columns)), np.arange(700) % 2
    estimator = streamed(kind(), storage(X[:500]), y[:500], 500)
    X[507, 1] = bad
    with pytest.raises(InputError, match=f"'x1' holds {bad} in row 7"):
        estimator.partial_fit(storage(X[500:]), y[500:])


@pytest.mark.parametrize("rows", [2000, 60_000])
def test_more_rows_after_a_fit_on_wide_sparse_data_improve_it(rows):
    rng = np.random.default_rng(6)
    words = np.minimum(rng.zipf(1.2, (2 * rows, 20)), 20_000) * 7919 % 20_000
    X = scipy.sparse.csr_array((np.full(words.size, 0.2), words.ravel(), np.arange(0, words.size + 1, 20)))
    X.sum_duplicates()
    z = 3 * X @ rng.normal(size=X.shape[1])
    y = z - np.median(z) > rng.logistic(size=len(z))
    estimator, end = Classifier(tol=1e-4).fit(X[:rows], y[:rows]), 3 * rows // 2

    def error():
        return np.std(estimator.decision_function(X[end:]) - z[end:])

    before = error()
    estimator.partial_fit(X[rows:end], y[rows:end])
    assert error() < before
