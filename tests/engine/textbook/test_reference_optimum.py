"""A short textbook run on much data leaves the optimum unfound while the gradient proves it unfinished."""

import pickle
import tracemalloc

import numpy as np
import pytest
import reference
import scipy.sparse as sp
import traps
from scipy.sparse.linalg import lsqr

import gradfit
from gradfit import GD
from gradfit.engine.objective import Objective
from gradfit.engine.solvers.driver import optimise
from gradfit.engine.textbook.driver import run_textbook


@pytest.fixture
def solves(monkeypatch):
    """Treats any data as large, and lists the tolerances that the optimum is found to."""
    tols, real = [], optimise
    monkeypatch.setattr(Objective, "large", True)
    monkeypatch.setattr(
        "gradfit.engine.textbook.reference.optimise",
        lambda *args, **named: tols.append(args[1]) or real(*args, **named),
    )
    return tols


def data(loss="logistic", rows=400):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 2, (rows, 5))
    return X, traps.targets(rng, (X - 1) @ rng.normal(size=5) / 4, loss)


def true_gap(model, X, y, l2):
    return reference.true_gap(model, X, y, loss=model.loss, l2=l2, intercept=model.has_intercept)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("batch_size", [None, 8])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_the_warning_gives_a_true_bound_and_the_gap_is_found_when_read(solves, loss, batch_size, intercept):
    X, y = data(loss)
    rule = GD(lr=0.002, batch_size=batch_size, epochs=7)
    with pytest.warns(gradfit.ConvergenceWarning, match="at most"):
        model = gradfit.fit(X, y, loss=loss, l2=0.01, intercept=intercept, optimizer=rule)
    assert (model.status, solves) == ("unfinished", [])
    assert 1e-8 < model.known_gap <= true_gap(model, X, y, 0.01)
    assert model.gap == pytest.approx(true_gap(model, X, y, 0.01), rel=1e-6)
    assert f"lowest possible is {model.objective / (1 + model.gap):.3g}"[:-1] in model.message
    assert len(solves) == 1


@pytest.mark.parametrize("l1", [0, 0.05])
@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_a_run_still_stops_at_the_first_epoch_within_tol(solves, l1, tol):
    X, y = data("squared")
    best = gradfit.fit(X, y, l1=l1).objective
    model = gradfit.fit(X, y, l1=l1, tol=tol, optimizer=GD(lr=0.4, epochs=90))
    excess = model.history.objective / best - 1
    assert model.status == "converged"
    assert excess[-1] <= tol < excess[-2]


def test_one_epoch_that_reaches_the_optimum_has_converged(solves):
    X, y = data("squared")
    start = gradfit.fit(X, y).parameters[0] * (1 + 1e-6)
    assert gradfit.fit(X, y, optimizer=GD(epochs=1, start=start)).status == "converged"


def test_the_lack_of_an_optimum_is_never_put_off(solves):
    X, _ = data()
    assert gradfit.fit(X, X[:, 0] > 1, optimizer=GD(lr=0.1, epochs=1)).status == "no_optimum"


def test_what_lets_go_of_the_rows_keeps_the_true_gap(solves, tmp_path):
    X, y = data()
    rule = GD(lr=0.02, epochs=7)
    first, second = (gradfit.fit(X, y, l2=0.01, optimizer=rule) for _ in range(2))
    first.save(tmp_path / "model.json")
    kept = gradfit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(second))
    for model in kept:
        assert model.gap == pytest.approx(true_gap(model, X, y, 0.01), rel=1e-6)
        assert "at most" not in model.message


def test_rows_changed_since_the_fit_give_no_false_gap():
    X, y = data(rows=210_000)  # too many to be copied
    model = gradfit.fit(X, y, l2=0.01, optimizer=GD(lr=0.1, epochs=2))
    X *= 3
    with pytest.raises(ValueError, match="changed since the fit"):
        _ = model.gap
    assert "at most" in model.message
    assert "at most" in pickle.loads(pickle.dumps(model)).message


@pytest.mark.parametrize("options", [{"lr": 0.1, "scale": False}, {"lr": 0.1}, {"scale": False}])
@pytest.mark.parametrize("epochs", [0, 1])
def test_a_missing_value_is_still_named(solves, options, epochs):
    X, y = data()
    X[201, 3] = np.nan
    with pytest.raises(ValueError, match="row 201"):
        gradfit.fit(X, y, l2=0.01, optimizer=GD(epochs=epochs, batch_size=8, **options))


def test_a_known_optimum_is_not_found_again(solves):
    X, y = data()
    model = gradfit.fit(X, y, l2=0.01, optimizer=(rule := GD(lr=0.1, epochs=9)))
    problem = model.training.problem
    outcome = run_textbook(problem, rule, 1e-8, 0, None, None, optimise(problem, 1e-10, 0))
    assert not solves
    assert outcome.gap == pytest.approx(true_gap(model, X, y, 0.01), rel=1e-6)


@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
def test_an_unpenalised_epoch_on_many_levels_is_judged_without_a_long_proof(solves):
    level = np.repeat(np.arange(5000), 4)
    X, y = sp.csr_array((np.ones(len(level)), (np.arange(len(level)), level))), np.tile([0, 1, 1, 1], 5000)
    epoch = {"intercept": False, "optimizer": GD(lr=0.1, batch_size=1, epochs=1, scale=False)}
    optimum = 0.75 * np.log(4 / 3) + 0.25 * np.log(4)
    model = gradfit.fit(X, y, **epoch)
    assert model.status == "unfinished"
    assert model.gap == pytest.approx(model.objective / optimum - 1, rel=0.1)
    y[0] = 1
    assert gradfit.fit(X, y, **epoch).escaping == ("x0",)


def test_an_unpenalised_epoch_on_wide_rows_makes_no_gram_matrix(solves):
    rng, rows, width = np.random.default_rng(0), 20_000, 6000
    X = sp.csr_array((rng.random(rows * 10), rng.integers(width, size=rows * 10), np.arange(rows + 1) * 10))
    y, rule = X @ rng.normal(size=width) + rng.normal(size=rows), GD(lr=0.001, batch_size=1, epochs=1, scale=False)
    with pytest.warns(gradfit.ConvergenceWarning):
        tracemalloc.start()
        model = gradfit.fit(X, y, optimizer=rule)
        gap, peak = model.gap, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    least = lsqr(sp.hstack([X, np.ones((rows, 1))]), y)[3] ** 2
    assert gap == pytest.approx(((model.predict(X) - y) ** 2).sum() / least - 1, rel=0.1)
    assert peak < 8 * width**2 / 2
