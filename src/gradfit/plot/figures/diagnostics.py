"""The fit where there are too many columns to draw: predictions and residuals, or ROC and calibration."""

from __future__ import annotations

from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from gradfit.engine.arrays import Array
from gradfit.engine.losses import Loss
from gradfit.plot import style
from gradfit.plot.data.samples import RowSample
from gradfit.plot.figures.motion import Mover, follower
from gradfit.plot.text import shown

_BINS = 10
_ROC_POINTS = 400


def draw_predictions(top: Axes, bottom: Axes, sample: RowSample) -> list[Mover]:
    model, y = sample.model, sample.y
    loss, target = model.loss_function, shown(model.target)

    def predictions(parameters: Array) -> tuple[Array, Array]:
        return loss.mean(sample.scores(parameters)[0]), y

    def residuals(parameters: Array) -> tuple[Array, Array]:
        z = sample.scores(parameters)
        return loss.mean(z[0]), deviance_residuals(loss, z, y)

    def binned(parameters: Array) -> tuple[Array, Array]:
        return binned_means(predictions(parameters)[0], y, sample.weights)

    x_range = sample.limits_holding(lambda at: predictions(at)[0])
    movers: list[Mover] = []
    for ax, points in ((top, predictions), (bottom, residuals)):
        movers.append(follower(ax.plot([], [], **style.dots(len(y)))[0], sample, points))
        ax.set_xlim(x_range)
    top.set_ylim(sample.limits_holding(lambda at: predictions(at)[0], y))
    # Beside a nearly exact optimum, an unfinished run's residuals would all be out of the frame.
    last = [] if sample.model.status == "diverged" else [residuals(sample.parameters(sample.last_row))[1]]
    bottom.set_ylim(sample.limits_holding(lambda at: np.outer((1, -0.3), residuals(at)[1]).ravel(), *last))
    entries: list[tuple[Artist, str]] = [(top.plot(x_range, x_range, color=style.INK, lw=1.1, ls="--")[0], "perfect")]
    bottom.axhline(0, color=style.INK, lw=1.1, ls="--")
    if len(y) >= 20 * _BINS:
        line = top.plot([], [], "o-", color=style.VERMILION, lw=1.6, ms=4, zorder=3)[0]
        movers.append(follower(line, sample, binned))
        entries.append((line, "mean of each tenth"))
    style.legend(top, entries, "upper left")
    style.finish(top, "Predicted against actual", sample.caption, f"Predicted {target}", "Actual")
    style.finish(bottom, "Residuals", "", f"Predicted {target}", residual_name(loss))
    return movers


def draw_ranking(top: Axes, bottom: Axes, sample: RowSample) -> list[Mover]:
    """Softmax has a curve for each of its commonest classes, against all the others."""
    model, weights = sample.model, sample.weights
    loss, classes = model.loss_function, model.classes or ()
    hinge = not loss.gives_probabilities
    shares = np.bincount(sample.y.astype(np.intp), weights, len(classes))
    codes = [1] if loss.outputs == 1 else sorted(np.argsort(-shares, kind="stable")[: len(style.SERIES)].tolist())

    def roc(code: int, parameters: Array) -> tuple[Array, Array]:
        z = sample.scores(parameters)
        false, true = roc_curve(z[0] if len(z) == 1 else loss.mean(z)[code], sample.y == code, weights)
        kept = np.unique(np.searchsorted(false + true, np.linspace(0, false[-1] + true[-1], _ROC_POINTS)))
        return false[kept], true[kept]

    def calibration(code: int, parameters: Array) -> tuple[Array, Array]:
        return binned_means(loss.mean(sample.scores(parameters))[code % loss.outputs], sample.y == code, weights)

    movers: list[Mover] = []
    entries: list[tuple[Artist, str]] = []
    for index, code in enumerate(codes):
        colour = style.VERMILION if len(codes) == 1 else style.SERIES[index]
        curve = follower(top.plot([], [], color=colour, lw=2)[0], sample, partial(roc, code))
        marks = bottom.plot([], [], color=colour, lw=1.6, marker=style.MARKERS[index], ms=4.5)[0]
        movers += [curve, follower(marks, sample, partial(calibration, code))]
        false, true = curve.at(sample.last_row)
        name = f"{shown(classes[code])}: " * (len(codes) > 1)
        entries.append((curve.line, f"{name}area {np.trapezoid(true, false):.2f}"))
    top.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.legend(top, entries, "lower right", columns=1 + (len(entries) > 3))

    def binned(sides: slice, parameters: Array) -> Array:
        return np.hstack([calibration(code, parameters) for code in codes])[sides].ravel()

    shares_range = sample.limits_holding(partial(binned, slice(int(hinge), 2)), np.zeros(1))
    bottom.set(xlim=sample.limits_holding(partial(binned, slice(1))) if hinge else shares_range, ylim=shares_range)
    for ax in (top,) if hinge else (top, bottom):
        ax.plot([0, 1], [0, 1], color=style.GREY, lw=1, ls="--", zorder=1.5)

    event = f"{shown(model.target)} = {shown(classes[1])}" if loss.outputs == 1 else "each class against the rest"
    if 1 < len(codes) < len(classes):
        event = f"the {len(codes)} commonest of {len(classes):,} classes"
    style.finish(top, "ROC", style.joined(sample.caption, event), "False positive rate", "True positive rate")
    x_label = "Score" if hinge else "Predicted probability"
    style.finish(bottom, "Calibration", "", f"{x_label}, mean of each tenth", "Observed share")
    return movers


def deviance_residuals(loss: Loss, z: Array, y: Array) -> Array:
    """They take out the spread's dependence on the mean. Where the loss assumes none, they are the plain residuals."""
    plain = y - loss.mean(z[0])
    return plain if "r2" in loss.metrics else np.sign(plain) * np.sqrt(2 * loss.terms(z, y)[0].clip(0))


def residual_name(loss: Loss) -> str:
    return "Residual" if "r2" in loss.metrics else "Deviance residual"


def roc_curve(scores: Array, positive: Array, weights: Array) -> tuple[Array, Array]:
    """False and true positive rates, from the highest threshold down. Tied scores make one step."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=np.nan) != 0)
    false, true = (np.append(0.0, np.cumsum((weights * side)[order])[ends]) for side in (~positive, positive))
    return false / (false[-1] or 1.0), true / (true[-1] or 1.0)


def binned_means(predicted: Array, actual: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted means of both in each tenth of the predictions. Tied predictions share a bin."""
    order = np.argsort(predicted)
    running = np.cumsum(weights[order])
    edges = predicted[order[np.searchsorted(running, running[-1] * np.arange(1, _BINS) / _BINS)]]
    bins = np.searchsorted(edges, predicted)
    totals = np.bincount(bins, weights)
    x, y = (np.bincount(bins, weights * values)[totals > 0] / totals[totals > 0] for values in (predicted, actual))
    return x, y
