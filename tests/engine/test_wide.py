"""More parameters than a Gram matrix holds."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
import traps
from scipy.sparse.linalg import spsolve
from sklearn.linear_model import Lasso, LogisticRegression

import gradfit


@pytest.fixture(scope="module")
def levels():
    """A category of 5,000 skewed levels beside two overlapping numbers, one of them far from 0."""
    rng = np.random.default_rng(0)
    rows = 30_000
    level = np.concatenate([np.arange(5000), rng.zipf(1.3, rows - 5000) % 5000])
    numbers = rng.normal(size=(rows, 1)) + 0.01 * rng.normal(size=(rows, 2))
    z = 50 * (numbers[:, 0] - numbers[:, 1]) + rng.normal(size=5000)[level]
    indicators = sp.csr_array((np.ones(rows), (np.arange(rows), level)))[:, 1:]
    return sp.hstack([sp.csr_array(numbers + np.array([0, 100])), indicators], format="csr"), z


def test_least_squares_on_many_levels_matches_a_direct_solve(levels):
    X, z = levels
    y = traps.targets(np.random.default_rng(1), z, "squared")
    design = sp.hstack([np.ones((len(y), 1)), X], format="csc")
    residual = design @ spsolve(design.T @ design, design.T @ y) - y
    model = gradfit.fit(X, y)
    assert model.status == "converged"
    assert np.mean((model.predict(X) - y) ** 2) == pytest.approx(np.mean(residual**2), rel=1e-8)


@pytest.mark.parametrize("tol", [1e-8, 0.03])
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_levels_without_events_have_no_optimum(levels, loss, tol):
    X, z = levels
    y = traps.targets(np.random.default_rng(1), z, loss)
    model = gradfit.fit(X, y, loss=loss, tol=tol)
    events, counts = X.T @ y, X.sum(axis=0)
    one_sided = (events == 0) | (events == counts) & (loss == "logistic")
    assert model.status == "no_optimum"
    assert model.escaping
    assert set(model.escaping) <= {f"x{column}" for column in np.flatnonzero(one_sided)}


@pytest.mark.filterwarnings("ignore:.C. was deprecated")
@pytest.mark.parametrize("l2", [1e-3, 1e-7])
def test_text_matches_scikit_learn(l2):
    rng = np.random.default_rng(2)
    X = sp.random_array((1500, 6000), density=0.005, rng=rng, format="csr")
    y = traps.targets(rng, X @ rng.normal(size=6000), "logistic")
    model = gradfit.fit(X, y, l2=l2)
    peer = LogisticRegression(C=1 / (l2 * len(y)), solver="newton-cg", tol=1e-12).fit(X, y)
    best = reference.value(np.append(peer.intercept_, peer.coef_), X, y, "logistic", l2=l2)
    assert model.status == "converged"
    assert reference.value(model.parameters, X, y, "logistic", l2=l2) == pytest.approx(best, rel=1e-8)


@pytest.fixture(scope="module")
def fat():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(80, 4500)) * rng.lognormal(0, 2, 4500)
    return X, traps.targets(rng, X[:, :5] @ (1 / X[:, :5].std(axis=0)), "squared")


def test_ridge_with_few_rows_matches_the_dual_solution(fat):
    X, y = fat
    centred = X - X.mean(axis=0)
    coef = centred.T @ np.linalg.solve(centred @ centred.T + 80 * 1e-2 * np.eye(80), y - y.mean())
    best = reference.value(np.append(y.mean() - X.mean(axis=0) @ coef, coef), X, y, "squared", l2=1e-2)
    model = gradfit.fit(X, y, l2=1e-2)
    assert model.status == "converged"
    assert model.objective == pytest.approx(best, rel=1e-7)


def test_lasso_with_few_rows_matches_coordinate_descent(fat):
    X, y = fat
    model = gradfit.fit(X, y, l1=2.0)
    peer = Lasso(alpha=2.0, tol=1e-13, max_iter=100_000).fit(X, y)
    assert model.status == "converged"
    np.testing.assert_array_equal(model.coef != 0, peer.coef_ != 0)
    np.testing.assert_allclose(model.coef, peer.coef_, atol=1e-7)


def test_without_a_penalty_few_rows_are_fitted_exactly_or_separated(fat):
    X, y = fat
    model = gradfit.fit(X, y)
    assert model.status == "converged"
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)
    assert gradfit.fit(X, y > 0).status == "no_optimum"


def test_words_of_one_class_have_no_optimum_even_beside_contradictory_rows():
    rng = np.random.default_rng(4)
    X = sp.random_array((3200, 6000), density=0.002, rng=rng, format="csr")
    X, y = sp.vstack([X, X[:200]], format="csr"), rng.integers(0, 2, 3400)
    assert gradfit.fit(X, y).status == "no_optimum"


def test_empty_columns_change_nothing(diabetes):
    X, y = sp.csr_array(diabetes[0]), diabetes[1]
    hashed = sp.csr_array((X.data, X.indices * 30_000, X.indptr), shape=(442, 300_000))
    model = gradfit.fit(hashed, y, l2=0.1)
    assert np.count_nonzero(model.coef) == 10
    np.testing.assert_allclose(model.coef[::30_000], reference.optimum(X, y, "squared", 0.1)[0, 1:], rtol=1e-8)


@pytest.mark.filterwarnings("ignore:.C. was deprecated")
def test_many_classes_on_correlated_columns_match_scikit_learn():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(3000, 20)) + rng.normal(size=(3000, 1))
    y = (X @ rng.normal(0, 0.1, (20, 110)) + rng.gumbel(size=(3000, 110))).argmax(axis=1)
    model = gradfit.fit(X, y, loss="softmax", l2=1e-2)
    peer = LogisticRegression(C=100 / 3000, solver="newton-cg", tol=1e-9).fit(X, y)
    best = reference.value(np.column_stack([peer.intercept_, peer.coef_]), X, y, "softmax", l2=1e-2)
    assert model.status == "converged"
    assert model.objective == pytest.approx(best, rel=1e-8)


def test_one_epoch_on_much_data_is_judged_closely_enough():
    problem = traps.make("plain", 150_000, "logistic")
    X, y = problem["X"], problem["y"]
    model = gradfit.fit(X, y, optimizer=gradfit.GD(lr=0.01, batch_size=1, epochs=1))
    assert model.status == "unfinished"
    assert model.gap == pytest.approx(reference.true_gap(model, X, y, loss="logistic"), rel=0.2)


@pytest.mark.parametrize(
    ("loss", "uneven", "most_passes"),  # a diagonal alone takes 115, 73, 210 and 213
    [("squared", False, 80), ("logistic", False, 55), ("poisson", False, 90), ("poisson", True, 90)],
)
def test_nested_categories_take_few_passes(loss, uneven, most_passes):
    """Shops within towns within regions. A uniform sample would miss the heavy weight, and most uneven shops."""
    rng = np.random.default_rng(4)
    rows = 60_000
    shop = rng.zipf(1.3, rows) % 4500 if uneven else rng.integers(0, 4500, rows)
    codes = np.column_stack([shop, 4500 + shop // 30, 4650 + shop // 500, 4659 + rng.integers(0, 12, rows)])
    X = sp.csr_array((np.ones(codes.size), codes.ravel(), np.arange(0, codes.size + 1, 4)))
    y = traps.targets(rng, X @ rng.normal(size=X.shape[1]) / 2, loss)
    weights = np.where(np.arange(rows) == 777, 300.0, 1.0)
    model = gradfit.fit(X, y, loss=loss, l2=1 / rows, weights=weights, tol=1e-7)

    z = model.intercept + X @ model.coef
    mean = {"squared": z, "logistic": 1 / (1 + np.exp(-z)), "poisson": np.exp(z)}[loss]
    curvature = {"squared": 1.0, "logistic": mean * (1 - mean), "poisson": mean}[loss] * weights / weights.sum()
    design, ridge = sp.hstack([X, np.ones((rows, 1))], format="csc"), np.append(np.full(X.shape[1], 1 / rows), 0)
    gradient = design.T @ ((mean - y) * weights / weights.sum()) + ridge * np.append(model.coef, 0)
    hessian = (design.T @ sp.diags_array(curvature) @ design + sp.diags_array(ridge)).tocsc()
    assert model.status == "converged"
    assert gradient @ spsolve(hessian, gradient, permc_spec="NATURAL") / 2 < 1e-7
    assert model.passes < most_passes
