"""``gradfit fit``."""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from gradfit.cli import arguments, options
from gradfit.cli.anova import as_text
from gradfit.cli.figures import Drawing
from gradfit.cli.options import flag, switch
from gradfit.cli.outputs import check_outputs
from gradfit.cli.table import check_table_name, write_table
from gradfit.cli.terminal import FAILED, Activity, is_closed_pipe, shares_destination, tell
from gradfit.errors import InputError, WarningNote
from gradfit.options import print_progress

if TYPE_CHECKING:
    from gradfit.model.result import Model

_NEED_ERRORS = "report", "anova", "robust", "cluster", "weight_kind", "dispersion"


@options.command(
    options.DATA,
    *options.COLUMNS,
    *options.MODEL,
    *options.under(
        "Output",
        flag("--save", "MODEL", "Write the model to this JSON file."),
        options.JSON,
        flag("--table", "FILE", "Write the table of coefficients: .csv or .xlsx."),
        switch("--exponentiate", "Put odds ratios or relativities in that table."),
        switch("--anova", "Test each term too."),
    ),
    *options.under(
        "Figures",
        flag("--plot", "FILE", "Draw the fit, the surface and the loss curve: .png, .svg, .pdf or .gif."),
        flag("--figure", "NAME", "Draw just one figure, such as fit, surface, surface3d, loss or coefficients."),
        flag("--by", "COL", "Draw actual against expected by this column, to the file of --plot."),
    ),
    *options.VIEW,
    *options.under(
        "Statistics",
        *options.declared("holdout", "test", "weight_kind", "robust", "dispersion"),
        switch("--stderr/--no-stderr", "Compute standard errors. Default: if quick, or if another flag needs them."),
    ),
    *options.SPELLING,
    *options.under(
        "Textbook optimizers",
        *options.declared("optimizer"),
        *options.DESCENT,
        flag("--batch-size", "N", "Rows in each step: 1 for stochastic descent. Default: all.", int),
        flag("--schedule", "NAME", "constant (the default), or sqrt for lr / sqrt(t + 1)."),
        flag("--epochs", "N", "The most passes over the data. Default: 1500.", int),
        flag("--step-tol", "X", "Stop after a step whose absolute values sum to less than this.", float),
        switch("--shuffle/--no-shuffle", "A new row order in each epoch. Default: yes."),
        flag("--beta", "X", "momentum: the share of the velocity that is kept. Default: 0.9.", float),
        switch("--nesterov", "momentum: use Nesterov's look-ahead."),
        flag("--rho", "X", "rmsprop: the memory of squared gradients. Default: 0.9.", float),
        flag("--beta1", "X", "adam: the memory of gradients. Default: 0.9.", float),
        flag("--beta2", "X", "adam: the memory of squared gradients. Default: 0.999.", float),
        flag("--eps", "X", "adagrad, rmsprop and adam: what is added to the divisor.", float),
    ),
    *options.under("Output", *options.declared("log_every")),
    *options.MACHINE,
)
def fit(save: str | None, table: str | None, json: bool, stderr: bool | None, **flags: Any) -> int:
    """Fit a linear model to a table.

    The exit code is 0 if it converged, or if a textbook optimizer stopped as asked without diverging. It is 2 for bad
    input, and 3 for anything else.
    """
    settings = arguments.fit_arguments(flags) | {"optimizer": arguments.rule(flags)}
    outputs = {"--save": save, "--table": table, "--plot": flags["plot"], "--report": flags["report"]}
    check_outputs(outputs, [*flags["data"], *filter(None, [flags["test"]])])
    drawing = Drawing(flags)
    check_table_name(table)
    if flags["exponentiate"] and table is None:
        raise InputError("--exponentiate changes what --table writes, so give --table FILE too.")
    if stderr is None and (save or table or arguments.given(flags, _NEED_ERRORS)):
        stderr = True
    model, result = _fitted(settings, drawing, stderr, json)
    # A full disk or a closed pipe must not cost the other results.
    faults = []
    for write in (
        lambda: _save(result, save),
        lambda: write_table(result, table, bool(flags["exponentiate"])) if table else None,
        lambda: _show(result, json, model if flags["anova"] else None),
        lambda: drawing.write(model.compact),
    ):
        try:
            write()
        except Exception as fault:
            faults.append(fault)
    if faults:
        raise min(faults, key=is_closed_pipe)
    return FAILED if model.status == "diverged" or (model.status != "converged" and model.optimizer is None) else 0


def _fitted(settings: dict[str, Any], drawing: Drawing, stderr: bool | None, json: bool) -> tuple[Model, Model]:
    """The model with its rows, which figures need, and the same with the statistics that are to be shown."""
    from gradfit.api import fit_by_name
    from gradfit.engine.sources.threads import using_threads

    log = partial(print_progress, file=sys.stderr if json else sys.stdout)
    logging = "log_every" in settings
    with Activity("Reading", wanted=not logging) as activity:
        callback = log if logging else activity.follow if activity.visible else None
        model = fit_by_name(settings | {"callback": callback}, drawing.check_axes)
        activity.update("Measuring the fit")
        with using_threads(settings.get("threads")):
            return model, model.detached(stderr)


def _save(model: Model, path: str | None) -> None:
    if path and model.status == "diverged":
        tell(f"{path!r} was not written: a diverged model can't predict.")
    elif path:
        model.save(path)


def _show(model: Model, json: bool, tested: Model | None) -> None:
    """``tested`` is the model with its rows, if its terms are to be tested."""
    from gradfit.model.anova import anova_columns
    from gradfit.model.solve import needs_warning

    if json or not shares_destination(sys.stdout, sys.stderr):  # otherwise the reader would see each twice
        for note in model.notes:
            if isinstance(note, WarningNote):
                tell(f"Warning: {note}")
        if needs_warning(model):
            tell(f"Warning: {model.message}")
    if json:
        from gradfit.cli.record import as_json

        print(as_json(model, anova=anova_columns(tested) if tested else None), flush=True)
    else:
        print(model.summary(), flush=True)
        if tested:
            print(f"\n{as_text(anova_columns(tested))}", flush=True)
