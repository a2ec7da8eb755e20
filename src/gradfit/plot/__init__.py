"""Figures of a run or of a race. Each draws on ``ax`` if it is given, and returns the matplotlib figure."""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Checking a file's name, or showing a model in a notebook, must not wait for matplotlib.
_HOMES = {
    "figures.calibration": ("actual_expected", "lift", "residuals"),
    "figures.coefficients": ("coefficients",),
    "figures.surface": ("surface", "surface3d"),
    "figures.loss_curve": ("loss_curve",),
    "export.files": ("animate", "save"),
    "figures.effects": ("effects",),
    "figures.fit": ("fit",),
    "export.report": ("report",),
    "figures.scenes": ("overview",),
    "figures.penalties": ("penalty_path", "validation_curve"),
    "figures.races": ("race", "rates", "scaling"),
}

if TYPE_CHECKING:
    from gradfit.plot.export.files import animate as animate
    from gradfit.plot.export.files import save as save
    from gradfit.plot.export.report import report as report
    from gradfit.plot.figures.calibration import actual_expected as actual_expected
    from gradfit.plot.figures.calibration import lift as lift
    from gradfit.plot.figures.calibration import residuals as residuals
    from gradfit.plot.figures.coefficients import coefficients as coefficients
    from gradfit.plot.figures.effects import effects as effects
    from gradfit.plot.figures.fit import fit as fit
    from gradfit.plot.figures.loss_curve import loss_curve as loss_curve
    from gradfit.plot.figures.penalties import penalty_path as penalty_path
    from gradfit.plot.figures.penalties import validation_curve as validation_curve
    from gradfit.plot.figures.races import race as race
    from gradfit.plot.figures.races import rates as rates
    from gradfit.plot.figures.races import scaling as scaling
    from gradfit.plot.figures.scenes import overview as overview
    from gradfit.plot.figures.surface import surface as surface
    from gradfit.plot.figures.surface import surface3d as surface3d


@cache
def _of_used_columns(draw: Callable[..., Any]) -> Callable[..., Any]:
    """A model of a mostly empty matrix keeps its rows in its ``compact`` model, so that one is drawn."""

    @wraps(draw)
    def drawn(*arguments: Any, **options: Any) -> Any:
        if "model" in options:
            options["model"] = getattr(options["model"], "compact", options["model"])
        return draw(*(getattr(first, "compact", first) for first in arguments[:1]), *arguments[1:], **options)

    return drawn


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return _of_used_columns(getattr(import_module(f"gradfit.plot.{module}"), name))
    raise AttributeError(f"module 'gradfit.plot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
