"""The contours that are drawn are checked against the objective, written out in NumPy."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from engine.sources import pretend_gpu
from plot.drawn import COUNTS, WEIGHTS, X, Y, assert_contours_follow, contours, in_view, marked, plain_line, words
from scipy.special import logsumexp

import gradfit
from gradfit import plot
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.spill import SpillSource
from gradfit.model.solve import Settings, solve


def surface(model, **options):
    return plot.surface(model, **options).axes[0]


def test_the_ten_point_valley_is_long_thin_and_in_view(adagrad, examples):
    x, y = np.loadtxt(examples / "ten_points.csv", delimiter=",", skiprows=1).T
    ax = surface(adagrad)
    assert_contours_follow(ax, lambda b, w: np.mean((b + w * x - y) ** 2) / 2, rtol=0.01)
    np.testing.assert_allclose(marked(ax, "*"), [[-188.43319666, 2.66945497]])
    np.testing.assert_allclose(marked(ax, "s"), [[-120, -4]])
    path = plain_line(ax)
    np.testing.assert_allclose(path[[1, -1]], [[-119, -3], [-188.3668387495, 2.6692640713]])
    assert in_view(ax, path).all()
    # The floor falls by only about 650 over the whole crawl, so a contour below that is what shows it.
    level, ring = contours(ax)[0]
    length, width = np.ptp(ring, axis=0) / [np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())]
    assert level < 650
    assert length > 10 * width > 0.05
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Intercept", "Coefficient of x")


def test_the_ranges_can_be_set_even_away_from_the_optimum(adagrad):
    for x_range, y_range in (((-200, -100), (-5, 5)), ((0, 10), (20, 21))):
        ax = surface(adagrad, x_range=x_range, y_range=y_range)
        assert (ax.get_xlim(), ax.get_ylim()) == (x_range, y_range)
        assert len(contours(ax)) >= 8


def test_a_round_bowl_is_drawn_round(examples):
    data = np.loadtxt(examples / "diabetes.csv", delimiter=",", skiprows=1)
    x = (data[:, 2] - data[:, 2].mean()) / data[:, 2].std(ddof=1)
    ax = surface(gradfit.fit(x, data[:, -1], optimizer=gradfit.GD(lr=0.01, scale=False, step_tol=1e-3)))
    assert np.ptp(ax.get_xlim()) / np.ptp(ax.get_ylim()) == pytest.approx(1, abs=0.15)
    assert "757 steps" in words(ax)


@pytest.mark.parametrize(
    ("loss", "y", "formula"),
    [
        ("logistic", 1.0 * (Y > 0), lambda z, y: np.logaddexp(0, z) - y * z),
        ("poisson", COUNTS, lambda z, y: np.exp(z) - y * z),
        (gradfit.Huber(1.0), Y, lambda z, y: np.where(abs(z - y) < 1, (z - y) ** 2 / 2, abs(z - y) - 0.5)),
    ],
)
def test_other_losses_with_weights_an_offset_and_a_penalty(loss, y, formula):
    x, offset = X[:, 1], X[:, 0] / 3
    model = gradfit.fit(x, y, loss=loss, weights=WEIGHTS, offset=offset, l2=0.1)

    def objective(b, w):
        return np.average(formula(b + w * x + offset, y), weights=WEIGHTS) + 0.05 * w * w

    ax = surface(model)
    assert_contours_follow(ax, objective, rtol=0.02)
    assert "sample" not in words(ax)


def test_a_lasso_on_sparse_columns_without_an_intercept():
    rows = X[:, [0, 2]] * (X[:, [0, 2]] > -0.8)
    model = gradfit.fit(scipy.sparse.csr_array(rows), Y, l1=0.1, intercept=False)
    assert_contours_follow(
        surface(model), lambda *w: np.mean((rows @ w - Y) ** 2) / 2 + 0.1 * np.abs(w).sum(), rtol=0.06
    )


def test_named_axes_hold_the_others_and_refit_the_intercept():
    model = gradfit.fit(X, Y, names=["a", "b", "c"])
    ax = surface(model, axes=["c", "b"])
    assert_contours_follow(ax, lambda c, b: np.var(X @ [model.coef[0], b, c] - Y) / 2, rtol=0.01)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Coefficient of c", "Coefficient of b")
    assert "at the optimum" in words(ax)


def test_softmax_axes_name_a_class():
    labels = np.array(["low", "mid", "top"])[codes := np.digitize(Y, [-1, 1])]
    model = gradfit.fit(X[:, 0], labels, names=["a"])

    def objective(b, w):
        parameters = model.parameters.copy()
        parameters[0] = b, w
        z = parameters[:, :1] + parameters[:, 1:] * X[:, 0]
        return np.mean(logsumexp(z, axis=0) - z[codes, np.arange(len(Y))])

    assert_contours_follow(surface(model, axes=["low:intercept", "low:a"]), objective, rtol=0.03)


def test_the_principal_plane_passes_through_a_path_that_lies_in_it():
    model = gradfit.fit(X, Y, optimizer=gradfit.GD(epochs=1, lr=0.3))
    ax = surface(model)
    assert "principal plane: 100%" in words(ax)
    # With two points and the optimum the plane holds them all, so each must lie between the right contours.
    lines = next(each for each in ax.collections if not each.filled)
    best = np.linalg.lstsq(np.c_[np.ones(len(Y)), X], Y)[1][0] / (2 * len(Y))
    for point, excess in zip(plain_line(ax), model.history.objective - best, strict=True):
        closed = [(root**2, path) for root, path in zip(lines.levels, lines.get_paths(), strict=True)]
        nearest = min(closed, key=lambda each: np.hypot(*(each[1].vertices - point).T).min(initial=np.inf))[0]
        assert nearest == pytest.approx(excess, rel=0.3)


def test_a_diverged_path_stays_readable(diverged):
    ax = surface(diverged)
    assert abs(diverged.coef[0]) > 1e10
    assert np.ptp(ax.get_ylim()) < 1000
    assert in_view(ax, np.vstack([marked(ax, "*"), plain_line(ax)[:3]])).all()
    assert "diverged, out of view by step 3" in words(ax)


def test_a_scaled_run_is_drawn_in_the_coordinates_that_it_descended(diabetes):
    bmi, y = diabetes[0][:, 2], diabetes[1]
    x, model = (bmi - bmi.mean()) / bmi.std(ddof=1), gradfit.fit(bmi, y, optimizer=gradfit.GD(lr=0.1))
    ax = surface(model, arrows=True)
    assert_contours_follow(ax, lambda b, w: np.mean((b + w * x - y) ** 2) / 2, rtol=0.01)
    np.testing.assert_allclose(plain_line(ax)[1], [0.1 * y.mean(), 0.1 * np.mean(x * y)])
    assert "scaled columns (mean 0, SD 1), as descended" in words(ax)
    arrows = ax.collections[-1]
    errors = arrows.X[:, None] + arrows.Y[:, None] * x - y
    downhill = np.arctan2(-(errors * x).mean(axis=1), -errors.mean(axis=1))
    np.testing.assert_allclose(np.arctan2(arrows.V, arrows.U), downhill, atol=1e-6)

    for options in ({"units": "data"}, {"x_range": (-300, 100)}):
        ax = surface(model, **options)
        assert_contours_follow(ax, lambda b, w: np.mean((b + w * bmi - y) ** 2) / 2, rtol=0.02)
        assert "data's units" in words(ax)


def test_overshoots_along_one_line_are_drawn_apart():
    ax = surface(gradfit.minimize(gradfit.functions.bowl, [1, 0], gradfit.GD(lr=1.05)))
    steps = marked(ax, "o")
    np.testing.assert_allclose(steps[:9, 0], (-1.1) ** np.arange(9))
    assert in_view(ax, steps[:9]).all()
    assert np.ptp(plain_line(ax)[:, 1]) > 1
    assert "arcs" in words(ax)


def test_a_function_is_drawn_flat_and_in_three_dimensions():
    run = gradfit.minimize(lambda v: (v[0] - 1) ** 2 + 3 * (v[1] - v[0]) ** 2, [3, 0], gradfit.GD(lr=0.05))
    ax = surface(run, cmap="viridis")
    assert_contours_follow(ax, lambda x, y: (x - 1) ** 2 + 3 * (y - x) ** 2, rtol=0.06)
    np.testing.assert_allclose(plain_line(ax), run.history.path)
    path = np.transpose(plot.surface3d(run).axes[0].lines[1].get_data_3d())
    np.testing.assert_allclose(path, np.column_stack([run.history.path, run.history.objective]))


def test_the_three_dimensional_path_lies_at_the_height_of_its_loss():
    model = gradfit.fit(X[:, 0], Y > 0, optimizer=gradfit.Momentum(lr=0.3, epochs=20))
    np.testing.assert_allclose(plot.surface3d(model).axes[0].lines[1].get_data_3d()[2], model.history.objective)


@pytest.mark.parametrize(
    ("f", "start", "lr"),
    [
        (gradfit.functions.saddle, [1, 0.01], 0.1),
        (gradfit.functions.double_well, [2], 1),
        (gradfit.functions.rosenbrock, [-1.2, 1], 0.1),
        (lambda v: 3, [1, 2], 0.1),
        (lambda v: v[0] - np.log(v[0]) + v[1] ** 2, [0.2, 2], 0.1),
        (lambda v: v @ (np.arange(1, 6) * v), np.ones(5), 0.1),
    ],
)
def test_awkward_functions_are_drawn_without_a_warning(f, start, lr):
    run = gradfit.minimize(f, start, gradfit.GD(lr=lr, epochs=50))
    for figure in (plot.overview(run), plot.surface3d(run)):
        figure.draw_without_rendering()
        assert all(np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all() for ax in figure.axes)


def test_no_optimum_is_claimed_where_there_is_none():
    ax = surface(gradfit.fit(X[:, 0], X[:, 0] > 0))
    assert "no optimum exists" in words(ax)
    assert not any(line.get_marker() == "*" for line in ax.lines)


def test_one_parameter_gives_a_curve():
    w, loss = plain_line(surface(gradfit.fit(X[:, 0], Y, intercept=False))).T
    np.testing.assert_allclose(loss, np.mean((np.outer(w, X[:, 0]) - Y) ** 2, axis=1) / 2)


@pytest.mark.parametrize("rows", [50, 40_000])
def test_a_surface_costs_one_pass(rows):
    rng = np.random.default_rng(0)
    model = gradfit.fit(rng.normal(size=(rows, 4)), rng.normal(size=rows))
    meter = model.training.problem.objective.meter
    before = meter.passes
    assert "sample" not in words(surface(model))
    assert meter.passes - before == pytest.approx(1)


def test_a_sample_is_declared_and_keeps_a_rare_flag():
    rng = np.random.default_rng(1)
    flag = np.zeros(30_000)
    flag[[5, 9_000, 17_000, 29_000]] = 1
    y = 1.0 * (rng.random(len(flag)) < 0.05)
    y[flag == 1] = 1, 1, 0, 1
    ax = surface(gradfit.fit(flag, y))
    assert "sample of" in words(ax)
    assert "of the 30,000 rows" in words(ax)
    assert_contours_follow(ax, lambda b, w: np.mean(np.logaddexp(0, b + w * flag) - y * (b + w * flag)), rtol=0.12)


def test_streamed_rows_and_rows_on_a_gpu_give_the_same_figures(monkeypatch):
    def drawn(model):
        return [ax.lines[0].get_xydata() for ax in plot.overview(model).axes[:3]]

    y = 1.0 * (Y > 0)
    monkeypatch.setitem(sys.modules, "cupy", pretend_gpu.cupy)
    blocks = [Block(X[part], None, y[part]) for part in (slice(1), slice(1, 70), slice(70, None))]
    source = SpillSource([partial(replace, block) for block in blocks], Budget(None))
    streamed = solve(Dataset(source, ["x0", "x1", "x2"]), Settings())
    expected = drawn(gradfit.fit(X, y))
    for model in (streamed, gradfit.fit(pretend_gpu.cupy.asarray(X), y)):
        for got, wanted in zip(drawn(model), expected, strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": ["x0", "x9"]}, "'x9', which isn't a parameter"),
        ({"axes": ["x0", "x0"]}, "two different"),
        ({"axes": "x0"}, "two parameters"),
        ({"axes": ["intercept", "x0"]}, "held at 0: 'intercept'"),
        ({"x_range": (1, 0)}, "lower first"),
        ({"y_range": (0, np.inf)}, "finite"),
        ({"cmap": "blurple"}, "colour map"),
        ({"arrow": True}, "Did you mean 'arrows'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gradfit.InputError, match=message):
        plot.surface(gradfit.fit(X, Y, intercept=False), **options)


def test_data_that_changed_after_the_fit_is_not_drawn():
    rows = np.tile(X, (2500, 1))  # too large for the fit to keep a copy of
    model = gradfit.fit(rows, np.tile(Y, 2500))
    rows[:, 0] *= 2
    for figure in (plot.surface, plot.fit):
        with pytest.raises(gradfit.InputError, match="changed since the fit"):
            figure(model)
