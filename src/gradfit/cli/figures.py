"""The flags that write figures and the report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gradfit.cli.arguments import Flags, given
from gradfit.cli.terminal import Activity
from gradfit.errors import InputError
from gradfit.options import ReadOptions
from gradfit.output.atomic import replacing
from gradfit.output.wording import shown

if TYPE_CHECKING:
    from gradfit.engine.dataset import Dataset
    from gradfit.model.result import Model
    from gradfit.teaching.comparison import Comparison

_DPI = 120


class Drawing:
    """What is to be drawn. Whatever would fail after the fit is refused as soon as that can be known."""

    def __init__(self, flags: Flags, comparing: bool = False) -> None:
        self._plot, self._report, self._axes = flags["plot"], flags["report"], flags["axes"]
        self._figure = flags["figure"] or "overview"
        shaping = given(flags, ("axes", "x_range", "y_range", "against", "units", "cmap"))
        shaping |= {name: True for name in ("excess", "arrows") if flags[name]}
        if self._plot is None and flags["figure"] is not None:
            raise InputError("--figure chooses what --plot draws, so give --plot FILE too.")
        self._by, self._flags = flags.get("by"), flags
        if self._by is not None:
            if self._plot is None or flags["figure"] is not None:
                raise InputError("--by draws actual against expected, so give --plot FILE too, and no --figure.")
            self._figure = "lift"  # it takes the same kinds of file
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
            if self._by is not None:
                self._write_actual_expected(model)
            elif self._plot is not None:
                plot.save(model, self._plot, self._figure, **options)
            if self._report is not None:
                plot.report(model, self._report, **options)

    def _write_actual_expected(self, subject: Model | Comparison) -> None:
        """The files are read again only for a column that the model doesn't have."""
        from gradfit.model.calibration import features_of
        from gradfit.plot import actual_expected, layout
        from gradfit.plot.data.runs import one_model
        from gradfit.plot.options import MODEL_FIGURES, file_format

        model, flags, by = one_model(subject), self._flags, str(self._by)
        data, options = None, {}
        if by not in features_of(model):
            data = flags["test"] or list(flags["data"])
            if data in ("-", ["-"]):
                raise InputError(f"--by {shown(by)} is not in the model, and standard input can't be read twice.")
            options = given(flags, [*ReadOptions.declared.keys() - {"bad_rows"}, "weights"])
        figure = actual_expected(model, by, data, layout.new_row(1, layout.PANEL[1], for_file=True)[0], **options)
        with replacing(self._plot) as file:
            figure.savefig(file, format=file_format(self._plot, self._figure, MODEL_FIGURES), dpi=_DPI)


def _two_names(text: str, names: Sequence[str]) -> list[str]:
    """A name may hold commas itself, so cut where the most halves are names."""
    cuts = [[text[:at].strip(), text[at + 1 :].strip()] for at, letter in enumerate(text) if letter in ",，、"]
    return max(cuts, key=lambda halves: sum(half in names for half in halves), default=[text])
