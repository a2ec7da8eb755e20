"""The report: one HTML file that needs no network."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gradfit.errors import DivergedError, InputError
from gradfit.model.calibration import predicts_means
from gradfit.model.result import Model
from gradfit.model.summary import outline
from gradfit.output.atomic import replacing
from gradfit.output.html import templates
from gradfit.output.script import joined_modules, security_policy
from gradfit.plot.data.runs import Race, one_model
from gradfit.plot.export.overlay import DPI, columns_of, data_address, replay_of
from gradfit.plot.export.replay import stage
from gradfit.plot.figures import effects
from gradfit.plot.figures.scenes import Scene, scene_of
from gradfit.plot.layout import figure_of
from gradfit.plot.options import View

_PACKAGE = "gradfit.plot.export"
_MOST_ROWS = 500
_LEAST_CHECKED_ROWS = 50
_SCREEN_DPI = 90


def report(model: Model | Race, path: str | os.PathLike[str], **options: Any) -> None:
    """Write the status, the coefficients, the metrics and the figures, with a slider that replays the descent.

    The options are those of ``overview``. The figures show rows of the training data, so share the file only where
    the data may go.
    """
    view = View.of(options, "report")
    content = _race(model, view) if isinstance(model, Race) else _fit(one_model(model), view)
    script = joined_modules(_PACKAGE, "replay.js")
    page = (
        templates(_PACKAGE).get_template("report.html").render(content, script=script, policy=security_policy(script))
    )
    with replacing(path) as file:
        file.write(page.encode())


def _fit(model: Model, view: View) -> dict[str, Any]:
    parts = outline(model, _MOST_ROWS)
    name, description, notes = "overview", "The fit, the surface and the loss curve", parts.notes
    if model.training is None:
        name, description = "loss", "The loss curve"
        notes = [*notes, "The fit and the surface are left out: a loaded model doesn't carry its data."]
    sizes = {"coefficients": "The largest coefficients"} if len(model.names) > 1 else {}
    penalty = {"path": "The regularisation path", "validation": "The validation curve"} if model.validation else {}
    checks = {"residuals": "Residuals against predictions", "lift": "Actual and expected in tenths of the predictions"}
    return {
        "title": f"A linear model of {model.target}",
        "status": model.status,
        "message": model.message,
        "facts": [(title, text) for title, text in parts.facts if title],
        "replay": replay_of(scene_of(model, name, view, replayed=True), description),
        "sections": [
            _section("Metrics", parts.metrics, model, {}),
            _section("Coefficients", parts.coefficients, model, {} if model.status == "diverged" else sizes),
            {"title": "Effects", "rows": [], "pictures": _pictures(_effects(model))},
            _section("Checks of the fit", [], model, checks if _can_be_checked(model) else {}),
            _section("The choice of penalty", [], model, penalty),
        ],
        "notes": notes,
    }


def _can_be_checked(model: Model) -> bool:
    """A few rows show no pattern, and the fit's own figure has them all."""
    return model.training is not None and predicts_means(model) and model.rows >= _LEAST_CHECKED_ROWS


def _race(race: Race, view: View) -> dict[str, Any]:
    first, subject, facts = next(iter(race.runs.values())), "a function", []
    sections = [
        _section("Results", race.table(), race, {}),
        _section("Learning rates", [], race, {"rates": "Batch descent at many learning rates"}),
    ]
    if isinstance(first, Model):
        subject = first.target
        facts.append(("Model", f"{first.loss} loss, {first.rows:,} rows, {first.parameters.size:,} parameters"))
        sections.append(_section("Feature scaling", [], race, {"scaling": "Descent on raw and on scaled columns"}))
    return {
        "title": f"Optimizers compared on {subject}",
        "message": "",
        "facts": facts,
        "replay": replay_of(scene_of(race, "race", view), "The optimizers' paths and loss curves"),
        "sections": sections,
        "notes": race.remarks(),
    }


def _section(
    title: str, rows: Sequence[Sequence[str]], subject: Model | Race, figures: dict[str, str]
) -> dict[str, Any]:
    """``figures`` maps the name of each to the words that stand for it."""
    scenes = ((scene_of(subject, name, View()), description) for name, description in figures.items())
    return {"title": title, "rows": rows, "pictures": _pictures(scenes)}


def _effects(model: Model) -> Iterator[tuple[Scene, str]]:
    """A figure for each term of a formula, whose single coefficients are often hard to read."""
    if not (model.encoding and model.encoding.formula):
        return
    try:
        found = effects.term_effects(model)
    except (DivergedError, InputError):  # it has no terms to draw
        return
    for effect in found:
        panels = effects.new_panels(1, for_file=True)
        effects.draw_effects(panels, model, [effect])
        yield Scene(figure_of(panels[0])), f"The effect of {effect.name}"


def _pictures(scenes: Iterable[tuple[Scene, str]]) -> list[dict[str, Any]]:
    pictures = []
    for scene, description in scenes:
        image = stage(scene, DPI)[1]
        for left, right in columns_of(scene, image):
            part = data_address(image.crop((left, 0, right, image.height)))
            pictures.append({"image": part, "width": (right - left) * _SCREEN_DPI // DPI, "description": description})
    return pictures
