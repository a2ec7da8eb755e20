"""The loss curve, the fit, the coefficients and the penalty's figures show the right numbers."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from plot.drawn import COUNTS, WEIGHTS, X, Y, in_view, marked, plain_line, words
from sklearn.metrics import roc_auc_score

import gradfit
from gradfit import plot

DESIGN = np.c_[np.ones(len(Y)), X]
BEST, (SQUARES,) = np.linalg.lstsq(DESIGN, Y)[:2]


@pytest.mark.parametrize(("against", "clock"), [("steps", "step"), ("passes", "passes"), ("seconds", "seconds")])
def test_the_loss_curve_is_the_excess_over_the_optimum(against, clock):
    model = gradfit.fit(X, Y, optimizer=gradfit.GD(batch_size=10, epochs=4))
    ax = plot.loss_curve(model, against=against, excess=True).axes[0]
    x, excess = plain_line(ax).T
    np.testing.assert_allclose(x, getattr(model.history, clock))
    np.testing.assert_allclose(
        excess, (((model.history.path @ DESIGN.T - Y) ** 2).sum(axis=1) - SQUARES) / (2 * len(Y))
    )
    assert ax.get_yscale() == "log"
    assert against in ax.get_xlabel().lower()


def test_the_loss_curve_is_the_plain_loss_with_the_test_loss():
    rule = gradfit.GD(lr=0.1, epochs=30)
    model = gradfit.fit(X[:100], Y[:100], test=(X[100:], Y[100:]), l2=0.1, optimizer=rule)
    ax = plot.loss_curve(model).axes[0]
    errors = (model.history.path @ DESIGN.T - Y) ** 2 / 2
    penalty = 0.05 * (model.history.path[:, 1:] ** 2).sum(axis=1)
    np.testing.assert_allclose(marked(ax, "o")[:, 1], errors[:, :100].mean(axis=1) + penalty)
    np.testing.assert_allclose(plain_line(ax)[:, 1], errors[:, 100:].mean(axis=1))
    assert (ax.get_yscale(), ax.get_ylabel()) == ("linear", "Loss")
    assert "training loss + penalty\ntest loss" in words(ax)


def test_the_shading_is_the_predicted_probability():
    model = gradfit.fit(X[:, :2], Y > 0)
    (image,) = plot.fit(model, cmap="gray").axes[0].images
    left, right, bottom, top = image.get_extent()
    shades = image.get_array()[[0, 0, -1, -1, 100], [0, -1, 0, -1, 100], 0]
    points = [(left, bottom), (right, bottom), (left, top), (right, top), ((left + right) / 2, (bottom + top) / 2)]
    np.testing.assert_allclose(shades, model.predict_proba(np.array(points))[:, 1], atol=0.02)


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_legends_and_colour_bars_cover_nothing_on_the_users_axes(layout):
    figure = Figure(figsize=(12, 9), layout=layout)
    axes = figure.subplots(2, 2).ravel()
    race = gradfit.compare(X[:, 0], Y, epochs=5)
    plot.race(race, ax=axes[:2])
    plot.fit(gradfit.fit(X[:, :2], Y > 0), ax=axes[2])
    plot.surface(race, ax=axes[3])
    figure.draw_without_rendering()
    for ax in axes:
        for box in [ax.get_legend().get_window_extent(), *(bar.get_tightbbox() for bar in ax.child_axes)]:
            assert not box.overlaps(ax.bbox)
            assert not any(box.overlaps(other.get_tightbbox()) for other in axes if other is not ax)
            assert figure.bbox.contains(box.x0, box.y0) and figure.bbox.contains(box.x1, box.y1)


def test_an_optimizer_keeps_its_colour():
    def colours(optimizers):
        ax = plot.loss_curve(gradfit.compare(X, Y, optimizers=optimizers, epochs=3)).axes[0]
        return [line.get_color() for line in ax.get_legend().get_lines()]

    alone = plot.surface(gradfit.fit(X, Y, optimizer="adam")).axes[0].lines[0].get_color()
    assert colours(["adam", "sgd", "batch"]) == colours(["batch", "sgd", "adam"])[::-1]
    assert colours(["momentum", "adam"])[1] == alone
    assert len(set(colours(None))) == 7


def test_a_model_without_its_data_keeps_the_figures_that_need_none(adagrad, tmp_path):
    adagrad.save(tmp_path / "model.json")
    expected = plain_line(plot.loss_curve(adagrad).axes[0])[[0, -1]]
    for model in (gradfit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(adagrad))):
        np.testing.assert_allclose(plot.loss_curve(model).axes[0].lines[0].get_xydata()[[0, -1]], expected, rtol=1e-4)
        np.testing.assert_allclose(marked(plot.coefficients(model).axes[0], "o")[0, 0], 2.6692640713)
        for figure in (plot.surface, plot.fit, plot.overview):
            with pytest.raises(gradfit.InputError, match="loaded or unpickled"):
                figure(model)


def test_the_line_lies_over_the_data():
    ax = plot.fit(gradfit.fit(X[:, 0], Y)).axes[0]
    np.testing.assert_array_equal(marked(ax, "o"), np.c_[X[:, 0], Y])
    x, y = plain_line(ax).T
    np.testing.assert_allclose(y, np.polyval(np.polyfit(X[:, 0], Y, 1), x))


@pytest.mark.parametrize("degree", [2, 4])
def test_a_formula_in_one_column_is_drawn_as_its_curve(degree, tmp_path):
    table = {"x": X[:, 0], "y": Y, "high": Y > 0}
    model = gradfit.fit(table, f"y ~ poly(x, {degree})")
    (ax,) = plot.fit(model).axes
    np.testing.assert_array_equal(marked(ax, "o"), np.c_[X[:, 0], Y])
    x, y = plain_line(ax).T
    np.testing.assert_allclose(y, np.polyval(np.polyfit(X[:, 0], Y, degree), x))
    assert in_view(ax, plain_line(ax)).all()
    plot.save(model, tmp_path / "effects.png", "effects")

    model = gradfit.fit(table, f"high ~ poly(x, {degree})")
    x, chance = plain_line(plot.fit(model).axes[0], 1).T
    np.testing.assert_allclose(chance, model.predict_proba({"x": x})[:, 1])


def test_counts_with_an_exposure_are_drawn_as_rates():
    model = gradfit.fit(X[:, 0], COUNTS, exposure=1 + WEIGHTS)
    ax = plot.fit(model).axes[0]
    np.testing.assert_allclose(marked(ax, "o")[:, 1], COUNTS / (1 + WEIGHTS))
    x, rate = plain_line(ax).T
    np.testing.assert_allclose(rate, model.predict(x, exposure=1))
    assert "per unit of exposure" in ax.get_ylabel()


@pytest.mark.parametrize(("cuts", "segments"), [([0], 1), ([-1, 1], 2)])
def test_the_boundary_is_where_the_likeliest_classes_tie(cuts, segments):
    model = gradfit.fit(X[:, :2], np.array(list("abc"))[np.digitize(Y, cuts)])
    points = plain_line(plot.fit(model).axes[0])
    points = points[np.isfinite(points[:, 0])]
    assert len(points) >= 2 * segments
    likeliest = np.sort(model.predict_proba(points), axis=1)
    np.testing.assert_allclose(likeliest[:, -1], likeliest[:, -2])


def test_predictions_and_residuals_leave_out_rows_without_weight():
    model = gradfit.fit(X, Y, weights=1.0 * (kept := WEIGHTS > 0))
    predicted = DESIGN[kept] @ np.linalg.lstsq(DESIGN[kept], Y[kept])[0]
    top, bottom = plot.fit(model).axes
    np.testing.assert_allclose(marked(top, "o"), np.c_[predicted, Y[kept]])
    np.testing.assert_allclose(marked(bottom, "o"), np.c_[predicted, Y[kept] - predicted])
    assert in_view(bottom, marked(bottom, "o")).all()


def test_roc_and_calibration_count_weights_and_ties():
    rows = X.round() // [1, 4, 1]
    model = gradfit.fit(rows, Y > 0, weights=WEIGHTS)
    roc, calibration = plot.fit(model).axes
    false, true = plain_line(roc).T
    chance = model.predict_proba(rows)[:, 1]
    assert np.trapezoid(true, false) == pytest.approx(
        roc_auc_score(Y > 0, chance.round(12), sample_weight=WEIGHTS), abs=1e-3
    )
    predicted, observed = marked(calibration, "o").T
    lowest = chance <= np.quantile(chance, 0.1, weights=WEIGHTS, method="inverted_cdf") + 1e-12
    assert predicted[0] == pytest.approx(np.average(chance[lowest], weights=WEIGHTS[lowest]))
    assert observed[0] == pytest.approx(np.average(Y[lowest] > 0, weights=WEIGHTS[lowest]))


def test_a_sample_is_declared_and_shows_a_rare_class():
    rows = np.random.default_rng(0).normal(size=(30_000, 2))
    ax = plot.fit(gradfit.fit(rows, np.arange(len(rows)) < 12)).axes[0]
    assert "of the 30,000 rows" in words(ax)
    assert len(marked(ax, "s")) == 12
    assert len(marked(ax, "o")) < 2500


def test_coefficients_have_their_intervals():
    ax = plot.coefficients(gradfit.fit(X, Y, names=["a", "b", "c"]), most=2).axes[0]
    spreads = X.std(axis=0, ddof=1)
    order = np.argsort(-abs(BEST[1:] * spreads))[:2]
    errors = np.sqrt(np.diag(np.linalg.inv(DESIGN.T @ DESIGN)) * SQUARES / (len(Y) - 4))[1:]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["abc"[column] for column in order]
    np.testing.assert_allclose(marked(ax, "o")[:, 0], (BEST[1:] * spreads)[order])
    widths = [np.ptp(segment[:, 0]) for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(widths, 2 * 1.97635 * (errors * spreads)[order], rtol=1e-4)  # Student's t, 146 degrees
    assert "2 largest of 3" in words(ax)


def test_the_penalty_path_and_the_validation_curve():
    model = gradfit.fit(X, Y, l1="auto", names=["_a", "b", "c"])
    chosen = model.validation
    path, curve = plot.penalty_path(model).axes[0], plot.validation_curve(model).axes[0]
    names = [text.get_text() for text in path.get_legend().get_texts()]
    for index, name in enumerate(names):
        strengths, values = plain_line(path, index).T
        column = model.names.index(name)
        assert abs(values[strengths.argmax()]) < 0.1
        assert values[strengths.argmin()] == pytest.approx(BEST[1 + column] * X[:, column].std(), rel=0.03)
    assert sorted(names) == ["_a", "b", "c"]
    np.testing.assert_array_equal(marked(curve, "o"), np.c_[chosen.strengths, chosen.mean_loss])
    assert f"chosen: {chosen.strength:.3g}" in words(curve)
    with pytest.raises(gradfit.InputError, match='l1="auto"'):
        plot.penalty_path(gradfit.fit(X, Y))


def test_figures_draw_on_the_axes_they_are_given():
    model, figure = gradfit.fit(X, Y), Figure()
    axes = figure.subplots(2, 2).ravel()
    for draw, ax in zip((plot.surface, plot.loss_curve, plot.coefficients, plot.fit), axes, strict=True):
        assert draw(model, ax=ax) is figure
    assert len(figure.axes) == 5  # the fit split its own in two
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in figure.axes)
    with pytest.raises(gradfit.InputError, match="3 panels"):
        plot.overview(model, ax=axes[:2])


@pytest.mark.parametrize(
    ("rows", "y", "options"),
    [
        (X[:, :0], Y, {}),
        (X[:, 0], 2 * X[:, 0] + 1, {}),
        (X[:, 0] * 1e-30, Y * 1e100, {}),
        (X, Y, {"l1": 100}),
        (X, Y, {"optimizer": gradfit.GD(lr=1e200)}),
        (X[:, 0], Y > 0, {"loss": "squared_hinge"}),
        (X, COUNTS, {"loss": "tweedie"}),
        (X[:, :2], np.arange(len(Y)) % 9, {"loss": "softmax"}),
    ],
    ids=["no columns", "exact", "far units", "all zero", "overflow", "hinge", "tweedie", "nine classes"],
)
def test_awkward_fits_are_drawn_without_a_warning(rows, y, options):
    figure = plot.overview(gradfit.fit(rows, y, **options))
    figure.draw_without_rendering()
    for ax in figure.axes:
        assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
        assert any(in_view(ax, line.get_xydata()).any() for line in ax.lines)
