"""Figures of a fit or of a comparison. Each draws on ``ax`` if it is given, and returns the matplotlib figure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Checking a file's name, or showing a model in a notebook, must not wait for matplotlib.
_HOMES = {
    "bars": ("coefficients",),
    "contours": ("surface",),
    "curves": ("loss_curve",),
    "files": ("save",),
    "fits": ("fit",),
    "page": ("report",),
    "panels": ("overview",),
    "penalties": ("penalty_path", "validation_curve"),
    "races": ("race", "rates", "scaling"),
}

if TYPE_CHECKING:
    from gradfit.plot.bars import coefficients as coefficients
    from gradfit.plot.contours import surface as surface
    from gradfit.plot.curves import loss_curve as loss_curve
    from gradfit.plot.files import save as save
    from gradfit.plot.fits import fit as fit
    from gradfit.plot.page import report as report
    from gradfit.plot.panels import overview as overview
    from gradfit.plot.penalties import penalty_path as penalty_path
    from gradfit.plot.penalties import validation_curve as validation_curve
    from gradfit.plot.races import race as race
    from gradfit.plot.races import rates as rates
    from gradfit.plot.races import scaling as scaling


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gradfit.plot.{module}"), name)
    raise AttributeError(f"module 'gradfit.plot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
