"""``gradfit predict``."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from gradfit.cli import options
from gradfit.cli.options import flag
from gradfit.cli.outputs import check_outputs
from gradfit.cli.terminal import Activity, tell
from gradfit.errors import InputError
from gradfit.options import DataOptions, ReadOptions
from gradfit.output.wording import counted

_KINDS, _LEVEL = click.Choice(["mean", "observation"]), 0.95


@options.command(
    click.Argument(["model"]),
    options.DATA,
    flag("--output -o", "FILE", "A .csv, .tsv, .csv.gz or .parquet file. Default: print CSV."),
    flag("--keep", "A,B", "Columns to copy to the output, such as ids.", multiple=True),
    flag(
        "--interval",
        "mean|observation",
        "Add low and high: an interval for the mean, or for a new observation.",
        _KINDS,
    ),
    flag("--level", "X", f"The interval's confidence level. Default: {_LEVEL}.", float),
    flag("--offset", "COL", "The offset, if not in the model's own column."),
    flag("--exposure", "COL", "The exposure, likewise."),
    # Every row of input gets a row of output, so none may be dropped.
    *(each for each in options.SPELLING if each.name != "bad_rows"),
    *options.declared("threads"),
)
def predict(
    model: str,
    data: tuple[str, ...],
    output: str | None,
    keep: tuple[str, ...],
    interval: str | None,
    level: float | None,
    offset: str | None,
    exposure: str | None,
    threads: int | None,
    **spelling: Any,
) -> None:
    """Apply a saved model to a table of any size.

    MODEL is a file written by gradfit fit --save. There is one row of output for each row of input, in order.
    Columns are matched by name.
    """
    from gradfit.cli.writers import output_table, writer_for
    from gradfit.engine.sources.threads import using_threads
    from gradfit.model.intervals import interval_maker
    from gradfit.model.prediction import Tally, table_scores
    from gradfit.model.storage import load

    output = None if output == "-" else output
    reading, threads = ReadOptions(**spelling), DataOptions(threads=threads).threads
    if level is not None and interval is None:
        raise InputError("--level applies only with --interval.")
    fitted = load(model)
    ends = interval_maker(fitted, interval, _LEVEL if level is None else level) if interval else None
    check_outputs({"--output": output}, [model, *data])
    write, tally = writer_for(output), Tally()
    with using_threads(threads), Activity("Predicting", wanted=bool(output) or not sys.stdout.isatty()) as activity:

        def tables() -> Iterator[Any]:
            for batch, z in table_scores(fitted, data, reading, keep, offset, exposure):
                tally.add(batch)
                activity.update(f"Predicted {counted(tally.rows, 'row')}")
                yield output_table(fitted, batch.kept, z, ends(batch.block) if ends else None)

        write(tables())
    for sentence in tally.sentences(fitted):
        tell(f"Warning: {sentence}")
    if output:
        tell(f"Wrote {counted(tally.rows, 'row')} to {output!r}.")
