"""``gradfit export``."""

import click

from gradfit.cli import options
from gradfit.cli.options import flag, switch
from gradfit.cli.outputs import check_outputs
from gradfit.cli.terminal import tell
from gradfit.errors import InputError


@options.command(
    click.Argument(["model"]),
    switch("--sql", "Write a SQL query with a column named prediction."),
    flag("--table", "NAME", "The table that the query reads. Default: data."),
    flag("--dialect", "NAME", "sqlite, duckdb, postgres, or another that SQLGlot writes. Default: sqlite."),
    flag("--keep", "A,B", "Columns to copy to the result, such as ids.", multiple=True),
    flag("--output -o", "FILE", "Where to write it. Default: print it."),
)
def export(model: str, sql: bool | None, keep: tuple[str, ...], output: str | None, **query: str | None) -> None:
    """Write a saved model as a query that predicts without Python.

    MODEL is a file written by gradfit fit --save.
    """
    from gradfit.model.storage import load
    from gradfit.output.atomic import replacing

    if not sql:
        raise InputError("Say which form to write. So far there is one: --sql.")
    output = None if output == "-" else output
    check_outputs({"--output": output}, [model])
    text = load(model).to_sql(keep=keep, **{name: value for name, value in query.items() if value is not None}) + ";\n"
    if output is None:
        click.echo(text.encode(), nl=False)  # as UTF-8 whatever the terminal's encoding, or a level would be lost
        return
    with replacing(output) as file:
        file.write(text.encode())
    tell(f"Wrote the query to {output!r}.")
