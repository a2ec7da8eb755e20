"""``gradfit predict``."""

import sys
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from gradfit.cli import arguments, options
from gradfit.cli.outputs import check_outputs
from gradfit.cli.terminal import Activity, tell


def predict(
    model: Annotated[str, Argument(metavar="MODEL", help="A file written by gradfit fit --save.")],
    data: options.Data,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. Default: print CSV.")
    ] = None,
    keep: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to copy to the output, such as ids.")] = None,
    offset: Annotated[str | None, Option(metavar="COL", help="The offset, if not in the model's own column.")] = None,
    exposure: Annotated[str | None, Option(metavar="COL", help="The exposure, likewise.")] = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    skip: options.Skip = None,
    header: options.Header = None,
    date_format: options.DateFormat = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    threads: options.Threads = None,
) -> None:
    """Apply a saved model to a table of any size.

    There is one row of output for each row of input, in order. Columns are matched by name.
    """
    flags = dict(locals())
    from dataclasses import fields

    from gradfit.cli.writers import output_table, writer_for
    from gradfit.model.prediction import Tally, table_scores
    from gradfit.model.storage import load
    from gradfit.sources.threads import using_threads
    from gradfit.tables import ReadOptions
    from gradfit.wording import counted

    output = None if output == "-" else output
    reading = ReadOptions(**arguments.given(flags, (field.name for field in fields(ReadOptions))))
    fitted = load(model)
    check_outputs({"--output": output}, [model, *data])
    write, tally = writer_for(output), Tally()
    with using_threads(threads), Activity("Predicting", wanted=bool(output) or not sys.stdout.isatty()) as activity:

        def tables() -> Iterator[Any]:
            for batch, z in table_scores(fitted, data, reading, keep or (), offset, exposure):
                tally.add(batch)
                activity.update(f"Predicted {counted(tally.rows, 'row')}")
                yield output_table(fitted, batch.kept, z)

        write(tables())
    for sentence in tally.sentences(fitted):
        tell(f"Warning: {sentence}")
    if output:
        tell(f"Wrote {counted(tally.rows, 'row')} to {output!r}.")
