"""The flags that write figures and the report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gradfit.cli.arguments import Flags, given
from gradfit.cli.terminal import Activity
from gradfit.errors import InputError

if TYPE_CHECKING:
    from gradfit.engine.dataset import Dataset
    from gradfit.model.result import Model
    from gradfit.teaching.comparison import Comparison


class Drawing:
    """What is to be drawn. Whatever would fail after the fit is refused as soon as that can be known."""

    def __init__(self, flags: Flags, comparing: bool = False) -> None:
        self._plot, self._report, self._axes = flags["plot"], flags["report"], flags["axes"]
        self._figure = flags["figure"] or "overview"
        shaping = given(flags, ("axes", "x_range", "y_range", "against", "units", "cmap"))
        shaping |= {name: True for name in ("excess", "arrows") if flags[name]}
        if self._plot is None and flags["figure"] is not None:
            raise InputError("--figure chooses what --plot draws, so give --plot FILE too.")
        self._wanted = self._plot is not None or self._report is not None
        if shaping and not self._wanted:
            raise InputError(f"--{next(iter(shaping)).replace('_', '-')} shapes a figure, so give --plot FILE too.")
        if self._wanted:
            from gradfit.plot.options import COMPARISON_FIGURES, MODEL_FIGURES, View, file_format

            if self._plot is not None:
                file_format(self._plot, self._figure, COMPARISON_FIGURES if comparing else MODEL_FIGURES)
            if self._axes is not None:
                shaping["axes"] = _two_names(self._axes, ())
            self._view = View(**shaping)

    def check_axes(self, dataset: Dataset) -> None:
        if self._axes is not None:
            from gradfit.plot.options import check_axes

            axes = _two_names(self._axes, dataset.names)
            check_axes(axes, dataset.names)
            self._view = replace(self._view, axes=axes)

    def write(self, model: Model | Comparison) -> None:
        if not self._wanted:
            return
        from gradfit import plot

        options = {name: value for name, value in vars(self._view).items() if value}
        with Activity("Drawing"):
            if self._plot is not None:
                plot.save(model, self._plot, self._figure, **options)
            if self._report is not None:
                plot.report(model, self._report, **options)


def _two_names(text: str, names: Sequence[str]) -> list[str]:
    """A name may hold commas itself, so cut where the most halves are names."""
    cuts = [[text[:at].strip(), text[at + 1 :].strip()] for at, letter in enumerate(text) if letter in ",，、"]
    return max(cuts, key=lambda halves: sum(half in names for half in halves), default=[text])
