"""The flags that write figures and the report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gradfit import plot as figures
from gradfit.errors import InputError
from gradfit.plot.options import MODEL_FIGURES, View, file_format

if TYPE_CHECKING:
    from gradfit.comparison import Comparison
    from gradfit.model.result import Model


def check_figure_options(
    plot: Path | str | None,
    figure: str | None,
    report: Path | str | None,
    axes: str | None = None,
    x_range: str | None = None,
    y_range: str | None = None,
    against: str | None = None,
    choices: Sequence[str] = MODEL_FIGURES,
) -> None:
    """Refuse, before any data is read, what would otherwise fail after the fit."""
    if plot is not None:
        file_format(plot, figure or "overview", choices)
    elif figure is not None:
        raise InputError("--figure chooses what --plot draws, so give --plot FILE too.")
    if plot is None and report is None and any(flag is not None for flag in (axes, x_range, y_range, against)):
        raise InputError("--axes, --x-range, --y-range and --against shape a figure, so give --plot FILE too.")
    view_of((), axes, x_range, y_range, against)


def view_of(
    names: Sequence[str], axes: str | None, x_range: str | None, y_range: str | None, against: str | None
) -> View:
    return View(None if axes is None else _two_names(axes, names), x_range, y_range, against)  # type: ignore[arg-type]


def write_figures(
    model: Model | Comparison,
    plot: Path | str | None,
    figure: str | None,
    report: Path | str | None,
    axes: str | None = None,
    x_range: str | None = None,
    y_range: str | None = None,
    against: str | None = None,
) -> None:
    from gradfit.plot.data.runs import runs_of

    names = next(iter(runs_of(model).values())).column_names
    view = vars(view_of(names, axes, x_range, y_range, against))
    if plot is not None:
        figures.save(model, plot, figure or "overview", **view)
    if report is not None:
        figures.report(model, report, **view)


def _two_names(text: str, names: Sequence[str]) -> list[str]:
    """A name may hold commas itself, so cut where the most halves are names."""
    cuts = [[text[:at].strip(), text[at + 1 :].strip()] for at, letter in enumerate(text) if letter == ","]
    return max(cuts, key=lambda halves: sum(half in names for half in halves), default=[text])
