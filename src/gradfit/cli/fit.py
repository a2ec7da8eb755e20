"""``gradfit fit``."""

import sys
import warnings
from typing import TYPE_CHECKING, Any

import typer

from gradfit.cli import arguments, options
from gradfit.cli.outputs import check_outputs
from gradfit.cli.terminal import FAILED, Activity, tell
from gradfit.errors import ConvergenceWarning

if TYPE_CHECKING:
    from gradfit.model.result import Model
    from gradfit.optimizers.outcome import Progress

_FIGURE_FLAGS = ("plot", "figure", "report", "axes", "x_range", "y_range", "against")


def fit(
    data: options.Data,
    target: options.Target = None,
    features: options.Features = None,
    exclude: options.Exclude = None,
    categorical: options.Categorical = None,
    weights: options.Weights = None,
    offset: options.Offset = None,
    exposure: options.Exposure = None,
    loss: options.Loss = None,
    threshold: options.Threshold = None,
    power: options.Power = None,
    l1: options.L1 = None,
    l2: options.L2 = None,
    folds: options.Folds = None,
    intercept: options.Intercept = None,
    tol: options.Tol = None,
    save: options.Save = None,
    json: options.Json = False,
    plot: options.Plot = None,
    figure: options.Figure = None,
    report: options.Report = None,
    axes: options.Axes = None,
    x_range: options.XRange = None,
    y_range: options.YRange = None,
    against: options.Against = None,
    holdout: options.Holdout = None,
    test: options.Test = None,
    weight_kind: options.WeightKind = None,
    robust: options.Robust = None,
    stderr: options.Stderr = None,
    min_count: options.MinCount = None,
    missing: options.Missing = None,
    na: options.Na = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    skip: options.Skip = None,
    header: options.Header = None,
    date_format: options.DateFormat = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    optimizer: options.Optimizer = None,
    lr: options.Lr = None,
    batch_size: options.BatchSize = None,
    schedule: options.Schedule = None,
    epochs: options.Epochs = None,
    start: options.Start = None,
    scale: options.Scale = None,
    step_tol: options.StepTol = None,
    shuffle: options.Shuffle = None,
    beta: options.Beta = None,
    nesterov: options.Nesterov = None,
    rho: options.Rho = None,
    beta1: options.Beta1 = None,
    beta2: options.Beta2 = None,
    eps: options.Eps = None,
    seed: options.Seed = None,
    log_every: options.LogEvery = None,
    threads: options.Threads = None,
    memory: options.Memory = None,
    device: options.Device = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a linear model to a table.

    The exit code is 0 if it converged, or if a textbook optimizer stopped as asked without diverging. It is 2 for bad
    input, and 3 for anything else.
    """
    flags = dict(locals())
    settings = arguments.fit_arguments(flags) | {"optimizer": arguments.rule(flags)}
    check_outputs({"--save": save, "--plot": plot, "--report": report}, [*data, *filter(None, [test])])
    drawing = {name: flags[name] for name in _FIGURE_FLAGS}
    if arguments.given(flags, _FIGURE_FLAGS):
        from gradfit.cli.figures import check_figure_options

        check_figure_options(**drawing)

    if stderr is None and (save or report or robust):
        stderr = True
    model, result = _fitted(settings, stderr, json)
    # A full disk or a closed pipe must not cost the other results.
    faults = []
    for wanted, write in (
        (save, lambda: _save(result, save or "")),
        (True, lambda: _show(result, json)),
        (plot or report, lambda: _draw(model, drawing)),
    ):
        try:
            if wanted:
                write()
        except Exception as fault:
            faults.append(fault)
    if faults:
        raise min(faults, key=lambda fault: isinstance(fault, BrokenPipeError))
    if model.status == "diverged" or (model.status != "converged" and model.optimizer is None):
        raise typer.Exit(FAILED)


def _fitted(settings: dict[str, Any], stderr: bool | None, json: bool) -> "tuple[Model, Model]":
    """The model with its rows, which figures need, and the same with the statistics that are to be shown."""
    from gradfit import api
    from gradfit.sources.threads import using_threads

    def log(progress: "Progress") -> None:
        line = f"step {progress.step:>7}   objective {progress.objective:.12g}"
        print(line, file=sys.stderr if json else sys.stdout, flush=True)

    logging = "log_every" in settings
    with Activity("Reading", wanted=not logging) as activity, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = api.fit(**settings, callback=log if logging else activity.follow if activity.visible else None)
        activity.update("Measuring the fit")
        with using_threads(settings.get("threads")):
            return model, model.detached(stderr)


def _save(model: "Model", path: str) -> None:
    if model.status == "diverged":
        tell(f"{path!r} was not written: a diverged model can't predict.")
    else:
        model.save(path)


def _draw(model: "Model", drawing: dict[str, Any]) -> None:
    from gradfit.cli.figures import write_figures

    with Activity("Drawing"):
        write_figures(model, **drawing)


def _show(model: "Model", json: bool) -> None:
    if model.status != "converged" and (json or not sys.stdout.isatty()):
        tell(f"Warning: {model.message}")  # on a terminal, the summary says it
    if json:
        from gradfit.cli.record import as_json

        print(as_json(model), flush=True)
    else:
        print(model.summary(), flush=True)
