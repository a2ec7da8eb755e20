"""``gradfit compare``."""

from typing import TYPE_CHECKING, Any

from gradfit.cli import arguments, options
from gradfit.cli.figures import Drawing
from gradfit.cli.options import flag, switch
from gradfit.cli.outputs import check_outputs
from gradfit.cli.terminal import Activity
from gradfit.errors import InputError

if TYPE_CHECKING:
    from gradfit.teaching.comparison import Comparison

_RACERS = "batch, sgd, minibatch, momentum, nesterov, adagrad, rmsprop, adam, default"


@options.command(
    options.DATA,
    flag("--optimizers", "A,B", f"Who races, from: {_RACERS}.", options.half_width),
    *options.DESCENT,
    flag("--epochs", "N", "The most passes. Default: 500, or fewer on large tables.", int),
    switch("--sweep", "Also run batch descent at many learning rates."),
    flag("--rates", "X,Y", "Sweep these learning rates.", options.half_width),
    options.JSON,
    flag("--plot", "FILE", "Draw the comparison: .png, .svg, .pdf, or .gif for the race."),
    flag("--figure", "NAME", "Draw just one: race, surface, surface3d, loss, rates or scaling."),
    *options.VIEW,
    *options.COLUMNS,
    *options.MODEL,
    *options.SPELLING,
    *options.MACHINE,
)
def compare(optimizers: str | None, sweep: bool, rates: str | None, json: bool, **flags: Any) -> None:
    """Race optimizers from one start.

    With no options it races batch, stochastic and mini-batch descent, Momentum, Adagrad, Adam and the default
    optimizer. The exit code is 0 however they end, and 2 for bad input.
    """
    from gradfit.engine.sources.threads import using_threads
    from gradfit.teaching import comparison

    check_outputs({"--plot": flags["plot"], "--report": flags["report"]}, flags["data"])
    drawing = Drawing(flags, comparing=True)
    with using_threads(flags["threads"]):
        with Activity("Reading") as activity:
            outcome = comparison.compare(
                **arguments.fit_arguments(flags),
                **arguments.descent_arguments(flags, ("start", "epochs", "lr", "scale")),
                optimizers=optimizers,
                rates=None if rates is None else _numbers(rates),
                on_read=drawing.check_axes,
                announce=lambda name: activity.update(f"Racing {name}"),
            )
            activity.update("Measuring the surface")
            swept = sweep or rates is not None
            text = _as_json(outcome, swept) if json else outcome.summary(swept)
        try:
            print(text, flush=True)
        finally:
            drawing.write(outcome)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--rates must be numbers with commas, such as 0.01,0.1, not {text!r}.") from None


def _as_json(outcome: "Comparison", swept: bool) -> str:
    from gradfit.output.strict_json import strict_json
    from gradfit.plot.data.runs import one_model

    model = one_model(next(iter(outcome.runs.values())))
    record: dict[str, Any] = {
        "loss": model.loss,
        "rows": model.rows,
        "results": [vars(result) for result in outcome.results],
        "stable_rate": outcome.stable_rate,
        "conditions": outcome.conditions,
        "notes": outcome.notes,
    }
    return strict_json(record | {"sweep": [vars(result) for result in outcome.sweep.results]} if swept else record)
