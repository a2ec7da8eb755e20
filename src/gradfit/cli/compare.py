"""``gradfit compare``."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gradfit.cli import arguments, options
from gradfit.cli.outputs import check_outputs
from gradfit.cli.terminal import Activity
from gradfit.errors import InputError

if TYPE_CHECKING:
    from gradfit.comparison import Comparison

_NAMES = "batch, sgd, minibatch, momentum, nesterov, adagrad, rmsprop, adam, default"
Optimizers = Annotated[str | None, Option(metavar="A,B", help=f"Who races, from: {_NAMES}.")]
Epochs = Annotated[int | None, Option(metavar="N", help="The most passes. Default: 500, or fewer on large tables.")]
Sweep = Annotated[bool, Option("--sweep", help="Also run batch descent at many learning rates.")]
Rates = Annotated[str | None, Option(metavar="X,Y", help="Sweep these learning rates.")]
Plot = Annotated[
    str | None, Option(metavar="FILE", help="Draw the comparison: .png, .svg, .pdf, or .gif for the race.")
]
Figure = Annotated[str | None, Option(metavar="NAME", help="Draw just one: race, surface, loss, rates or scaling.")]


def compare(
    data: options.Data,
    target: options.Target = None,
    optimizers: Optimizers = None,
    start: options.Start = None,
    epochs: Epochs = None,
    lr: options.Lr = None,
    scale: options.Scale = None,
    sweep: Sweep = False,
    rates: Rates = None,
    json: options.Json = False,
    plot: Plot = None,
    figure: Figure = None,
    report: options.Report = None,
    axes: options.Axes = None,
    x_range: options.XRange = None,
    y_range: options.YRange = None,
    against: options.Against = None,
    loss: options.Loss = None,
    threshold: options.Threshold = None,
    power: options.Power = None,
    l1: options.L1 = None,
    l2: options.L2 = None,
    intercept: options.Intercept = None,
    tol: options.Tol = None,
    seed: options.Seed = None,
    features: options.Features = None,
    exclude: options.Exclude = None,
    categorical: options.Categorical = None,
    min_count: options.MinCount = None,
    weights: options.Weights = None,
    offset: options.Offset = None,
    exposure: options.Exposure = None,
    missing: options.Missing = None,
    na: options.Na = None,
    sheet: options.Sheet = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip: options.Skip = None,
    encoding: options.Encoding = None,
    date_format: options.DateFormat = None,
    memory: options.Memory = None,
    threads: options.Threads = None,
    device: options.Device = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Race optimizers from one start.

    With no options it races batch, stochastic and mini-batch descent, Momentum, Adagrad, Adam and the default
    optimizer. The exit code is 0 however they end, and 2 for bad input.
    """
    flags = dict(locals())
    from gradfit import comparison
    from gradfit.cli import figures
    from gradfit.plot.options import COMPARISON_FIGURES
    from gradfit.sources.threads import using_threads

    check_outputs({"--plot": plot, "--report": report}, data)
    drawing = plot, figure, report, axes, x_range, y_range, against
    figures.check_figure_options(*drawing, choices=COMPARISON_FIGURES)
    with using_threads(threads):
        with Activity("Reading") as activity:
            outcome = comparison.compare(
                **arguments.fit_arguments(flags),
                optimizers=optimizers and optimizers.lower(),
                start=None if start is None else arguments.start(start),
                epochs=epochs,
                lr=None if lr is None else arguments.number_or_auto("lr", lr),
                scale=scale,
                rates=None if rates is None else _numbers(rates),
                announce=lambda name: activity.update(f"Racing {name}"),
            )
            activity.update("Measuring the surface")
            swept = sweep or rates is not None
            text = _as_json(outcome, swept) if json else outcome.summary(swept)
        try:
            print(text, flush=True)
        finally:
            if plot or report:
                with Activity("Drawing"):
                    figures.write_figures(outcome, *drawing)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--rates must be numbers with commas, such as 0.01,0.1, not {text!r}.") from None


def _as_json(outcome: "Comparison", swept: bool) -> str:
    from gradfit.output.strict_json import strict_json

    model = next(iter(outcome.runs.values()))
    record: dict[str, Any] = {
        "loss": model.loss,
        "rows": model.rows,
        "results": [vars(result) for result in outcome.results],
        "stable_rate": outcome.stable_rate,
        "conditions": outcome.conditions,
        "notes": outcome.notes,
    }
    return strict_json(record | {"sweep": [vars(result) for result in outcome.sweep.results]} if swept else record)
