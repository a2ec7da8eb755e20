import functools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from formulas import THRESHOLD, row_losses, scipy_optimum

import gradfit
from gradfit import Auto, InputError
from gradfit.data.inputs import array_dataset
from gradfit.engine.blocks.block import Block
from gradfit.engine.cross_validation.folds import make_folds
from gradfit.engine.dataset import Dataset, NumberedNames
from gradfit.engine.objective.problem import build_problem
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.spill import SpillSource
from gradfit.model.solve import Settings, solve


def fold_labels(X, y, loss, weights=None):
    objective = build_problem(array_dataset(X, y, weights, None, None, None), loss, True).objective
    return make_folds(objective, 5, 0).of(np.arange(len(y)))


def plain_curve(X, y, loss, validation, weights=None):
    """The held-out loss at each strength, from a separate exact fit on a copy of each fold's rows."""
    named = gradfit.Huber(THRESHOLD) if loss == "huber" else loss
    labels, weights = fold_labels(X, y, named, weights), np.ones(len(y)) if weights is None else weights
    dense = X.toarray() if scipy.sparse.issparse(X) else X
    spreads = np.sqrt(np.average((dense - np.average(dense, 0, weights)) ** 2, 0, weights))
    spreads[scipy.sparse.issparse(X) | np.isin(dense, [0, 1]).all(axis=0)] = 1.0
    np.testing.assert_allclose(validation.spreads, spreads, rtol=1e-9)
    losses = np.zeros((len(validation.strengths), len(y)))
    for fold in range(5):
        kept, out = np.flatnonzero(labels != fold), np.flatnonzero(labels == fold)
        for row, strength in zip(losses, validation.strengths, strict=True):
            penalty = {validation.penalty: strength * spreads ** int(validation.penalty[1])}
            model = gradfit.fit(X[kept], y[kept], loss=named, weights=weights[kept], **penalty)
            row[out] = row_losses(loss, X[out], y[out], model.coef, model.intercept)
    return np.average(losses, 1, weights)


def above_saturated(model, X, y, loss, weights=None):
    """The validation curve, less the constant that the formulas leave out."""
    penalty = np.sum(model.l1 * abs(model.coef) + model.l2 * model.coef**2 / 2)
    fitted = np.average(row_losses(loss, X, y, model.coef, model.intercept), weights=weights)
    return model.validation.mean_loss - (model.objective - penalty - fitted)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "squared_hinge", "softmax"])
def test_the_curve_matches_separate_fits(diabetes, loss, penalty):
    X, y = diabetes
    y = {"logistic": y > 140, "squared_hinge": y > 140, "softmax": np.digitize(y, [100, 200])}.get(loss, y)
    weights, named = np.arange(len(y)) % 4 * 1.0, gradfit.Huber(THRESHOLD) if loss == "huber" else loss
    model = gradfit.fit(X, y, loss=named, weights=weights, **{penalty: Auto([1e-3, 1, 0.1, 0.01])})
    expected = plain_curve(X, y, loss, model.validation, weights)
    np.testing.assert_allclose(above_saturated(model, X, y, loss, weights), expected, rtol=5e-4)
    assert expected[model.validation.chosen] <= expected.min() * (1 + 1e-4)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_the_curve_matches_on_many_rows_in_few_passes(flights, penalty):
    X, y = flights[0][:36_000], flights[1][:36_000] > 15
    model = gradfit.fit(X, y, **{penalty: Auto([1e-2, 1e-3, 1e-5])})
    np.testing.assert_allclose(model.validation.mean_loss, plain_curve(X, y, "logistic", model.validation), rtol=1e-4)
    assert model.passes < 5 * 15


@pytest.mark.parametrize(("penalty", "grid"), [("l1", [0.3, 0.1, 0.03]), ("l2", [10, 1, 0.1])])
def test_the_curve_matches_on_wide_sparse_rows(penalty, grid):
    rng = np.random.default_rng(0)
    X = scipy.sparse.csr_array(rng.normal(size=(200, 700)) * (rng.random((200, 700)) < 0.1))
    y = 3 * X[:, :5].sum(axis=1) + rng.normal(size=200)
    validation = gradfit.fit(X, y, **{penalty: Auto(grid)}).validation
    np.testing.assert_allclose(validation.mean_loss, plain_curve(X, y, "squared", validation), rtol=5e-3)


def test_wide_rows_stop_soon_after_the_turn():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((1500, 2500), density=0.01, format="csr", rng=rng)
    y = 3 * X @ rng.normal(size=2500) > rng.logistic(size=1500)
    model = gradfit.fit(X, y, l2="auto")
    curve = model.validation
    whole = plain_curve(X, y, "logistic", curve)
    np.testing.assert_allclose(curve.mean_loss, whole, rtol=5e-3)
    assert curve.chosen == whole.argmin() >= len(whole) - 4
    assert model.passes < 5 * 8 * len(whole)


@pytest.mark.parametrize("loss", ["squared", "poisson", "softmax"])
def test_a_long_last_step_cant_spoil_a_fold(diabetes, loss, misleading_steps):
    X, y = diabetes[0], np.digitize(diabetes[1], [100, 200])
    expected = gradfit.fit(X, y, loss=loss, l2=Auto(np.geomspace(1, 1e-6, 13))).validation
    misleading_steps()
    found = gradfit.fit(X, y, loss=loss, l2=Auto(expected.strengths)).validation
    np.testing.assert_allclose(found.mean_loss, expected.mean_loss, rtol=2e-3)


@pytest.mark.parametrize("loss", ["huber", "tweedie"])
@pytest.mark.parametrize("options", [{"l1": "auto"}, {"l2": "auto", "l1": 0.1}, {"l1": "auto", "l2": "auto"}])
def test_what_was_chosen_refits_the_same_model(diabetes, loss, options):
    model = gradfit.fit(*diabetes, loss=loss, **options)
    again = gradfit.fit(*diabetes, loss=model.loss_function, l1=model.l1, l2=model.l2)
    np.testing.assert_allclose(again.coef, model.coef, rtol=1e-7)
    assert model.status == "converged"
    assert f"{model.validation.penalty} = {model.validation.strength:.3g}" in model.notes[-1]
    assert len(model.notes) == list(options.values()).count("auto")


def test_the_model_is_the_optimum_on_standardised_columns(diabetes):
    X, y = diabetes
    model = gradfit.fit(X, y, l1="auto")
    coef, _ = scipy_optimum("squared", X / X.std(axis=0), y, model.validation.strength, 0.0)
    np.testing.assert_allclose(model.coef * X.std(axis=0), coef, rtol=1e-5)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_units_dont_matter(diabetes, loss, penalty):
    X, y = diabetes
    moved = (X + 1000) * np.geomspace(1e-8, 1e8, 10)
    plain = gradfit.fit(X, y, loss=loss, **{penalty: "auto"})
    other = gradfit.fit(moved, y * 1e6, loss=loss, **{penalty: "auto"})
    np.testing.assert_allclose(other.predict(moved) / 1e6, plain.predict(X), rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_the_lasso_finds_a_few_columns_among_many(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 90))
    model = gradfit.fit(X, X[:, :3] @ [3, -2, 2] + rng.normal(size=80), loss=loss, l1="auto")
    np.testing.assert_allclose(model.coef, np.r_[3, -2, 2, np.zeros(87)], atol=0.6)
    assert np.count_nonzero(model.coef) < 40


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_the_grid_reaches_from_noise_to_no_noise(penalty):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(200, 20)), rng.normal(size=200)
    assert abs(gradfit.fit(X, noise, **{penalty: "auto"}).coef).max() < 0.1
    np.testing.assert_allclose(gradfit.fit(X, X.sum(axis=1) + 1e-6 * noise, **{penalty: "auto"}).coef, 1, atol=1e-4)


def test_sorted_and_rare_classes_are_spread_over_the_folds():
    y = np.repeat([0, 1, 2, 3], [3000, 10, 2, 1])
    X = y[:, None] + np.random.default_rng(0).normal(size=(len(y), 2))
    labels = fold_labels(X, y, "softmax")
    assert np.bincount(labels[y == 0]).min() > 520
    assert np.bincount(labels[y == 1]).tolist() == [2] * 5
    assert len(set(labels[y == 2])) == 2
    assert labels[-1] == -1
    model = gradfit.fit(X, y, loss="softmax", l2="auto")
    assert model.status == "converged"
    assert np.isfinite(model.validation.mean_loss).all()


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ([1, 2], [1.5, 3], {}),
        ([1, 2, 3, 4], [0, 0, 1, 1], {}),
        ([1, 2, 3, 4], [0, 0, 3, 0], {"loss": "poisson", "exposure": [1, 2, 3, 4]}),
        ([1, 2, 3, 4], [2, 2, 2, 2], {}),
        ([1, 1, 1, 1], [1, 2, 3, 4], {}),
        ([1, 2, 3, 4], [1, 2, 3, 5], {"intercept": False}),
    ],
)
def test_tiny_and_degenerate_data(x, y, options, penalty):
    model = gradfit.fit(np.array(x), np.array(y), **options, **{penalty: "auto"})
    assert model.status == "converged"
    assert np.isfinite(model.validation.mean_loss).all()


def test_a_textbook_optimizer_gets_the_same_penalty(diabetes):
    default, textbook = (gradfit.fit(*diabetes, l2="auto", optimizer=rule) for rule in (None, gradfit.Momentum()))
    np.testing.assert_array_equal(textbook.l2, default.l2)
    assert textbook.objective == pytest.approx(default.objective, 1e-7)


def test_streamed_blocks_give_the_same_choice(diabetes):
    X, y = diabetes
    loaders = [functools.partial(Block, X[start:][:100], None, y[start:][:100]) for start in range(0, len(y), 100)]
    streamed = solve(Dataset(SpillSource(loaders, Budget(None)), NumberedNames(10)), Settings(l2="auto"))
    np.testing.assert_allclose(streamed.validation.mean_loss, gradfit.fit(X, y, l2="auto").validation.mean_loss)


def test_folds_dont_copy_the_columns():
    X = np.random.default_rng(0).normal(size=(60_000, 100))
    y = X[:, 0] > X[:, 1] ** 2
    fit = functools.partial(gradfit.fit, l2=Auto([1, 0.1]), threads=1)
    fit(X[:12_000], y[:12_000])  # compiles
    tracemalloc.start()
    fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes


def test_bad_requests_are_refused(diabetes):
    for options in ({"folds": 1}, {"folds": 2.5}, {"strengths": []}, {"strengths": [1, 0]}, {"strengths": "many"}):
        with pytest.raises(InputError, match=next(iter(options))):
            Auto(**options)
    with pytest.raises(InputError, match="too few rows"):
        gradfit.fit([[1.0], [2.0]], [0, 1], l2="auto")
    with pytest.raises(InputError, match="'x0' holds nan in row 440"):
        gradfit.fit(np.where(np.arange(442) == 440, np.nan, diabetes[0][:, 0]), diabetes[1], l2="auto")


@pytest.mark.parametrize("storage", [scipy.sparse.csr_array, np.asarray])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_indicators_keep_their_units_and_the_printed_strength_refits_the_model(storage, penalty):
    rng = np.random.default_rng(0)
    X = np.eye(40)[rng.zipf(1.5, 600) % 40]
    y = X @ rng.normal(size=40) + rng.normal(size=600)
    model = gradfit.fit(storage(X), y, **{penalty: "auto"})
    printed = float(model.notes[-1].rpartition("=")[2].rstrip("."))
    assert getattr(model, penalty) == printed
    np.testing.assert_allclose(gradfit.fit(storage(X), y, **{penalty: printed}).predict(X), model.predict(X), atol=1e-7)


def test_a_strength_on_standardised_columns_can_be_passed_back_too(diabetes):
    model = gradfit.fit(*diabetes, l2="auto")
    printed = float(model.notes[-1].partition("l2=gradfit.Auto([")[2].partition("]")[0])
    np.testing.assert_allclose(gradfit.fit(*diabetes, l2=Auto([printed])).coef, model.coef, rtol=1e-9)


def test_a_column_that_is_mostly_0_is_measured_where_it_isnt():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.where(np.arange(200) < 4, [200.0, -200.0] * 100, 0), rng.normal(size=200)])
    spreads = gradfit.fit(X, rng.normal(size=200), l2="auto").validation.spreads
    np.testing.assert_allclose(spreads, [200, X[:, 1].std()])
