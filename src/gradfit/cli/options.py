"""The flags that several commands take. Each carries the name of its Python argument.

None has a default: that is left to the library, so that it stands in one place.
"""

from typing import Any

import click


def flag(names: str, metavar: str, text: str, kind: Any = str, multiple: bool = False) -> click.Option:
    return click.Option(names.split(), metavar=metavar, help=text, type=kind, multiple=multiple)


def switch(names: str, text: str) -> click.Option:
    return click.Option([names], help=text, is_flag=True, default=None)


DATA = click.Argument(["data"], nargs=-1, required=True)

COLUMNS = [
    flag("--target", "COL", "The column to predict: its name, or its position from 1."),
    flag("--features", "A,B", "Use only these columns.", multiple=True),
    flag("--exclude", "A,B", "Leave these columns out.", multiple=True),
    flag("--categorical", "A,B", "Columns whose numbers are codes for categories.", multiple=True),
    flag("--weights", "COL", "The rows' weights."),
    flag("--offset", "COL", "A column to add to the score, with no coefficient."),
    flag("--exposure", "COL", "The time or size that a count was observed over."),
    flag("--min-count", "N", "Pool the levels that have fewer rows than this.", int),
    flag("--missing", "drop|mean", "Drop rows that lack a number (the default), or fill it in."),
    flag("--na", "TEXT", "Another marker for a missing value, such as -200. May be repeated.", multiple=True),
]

SPELLING = [
    flag("--sep", "CHAR", 'The separator: one character, "tab" or "space".'),
    flag("--decimal", ".|,", "The decimal mark."),
    flag("--skip", "N", "The number of lines above the table.", int),
    switch("--header/--no-header", "Whether the first row names the columns."),
    flag("--date-format", "PATTERN", "How dates are written, such as %d/%m/%Y."),
    flag("--encoding", "CODEC", "The text encoding if it isn't UTF-8, such as cp1252 or gbk."),
    flag("--sheet", "NAME", "The worksheet: its name, or its position from 1."),
]

_LOSSES = "squared, logistic, softmax, poisson, gamma, tweedie, huber or squared_hinge"
MODEL = [
    flag("--loss", "NAME", f"auto (the default), {_LOSSES}."),
    flag("--threshold", "X", "Huber's threshold, in the target's units. Default: from the residuals.", float),
    flag("--power", "X", "Tweedie's power, between 1 and 2. Default: 1.5.", float),
    flag("--l1", "X|auto", "The lasso penalty. auto chooses it by cross-validation."),
    flag("--l2", "X|auto", "The ridge penalty. auto chooses it by cross-validation."),
    flag("--folds", "N", "The folds for an automatic penalty. Default: 5.", int),
    switch("--intercept/--no-intercept", "Fit an intercept. Default: yes."),
    flag("--tol", "X", "The relative excess that counts as converged. Default: 1e-8.", float),
    flag("--seed", "N", "For samples, row order, a random start, folds and the holdout. Default: 0.", int),
]

DESCENT = [
    flag("--lr", "X|auto", "The learning rate. Default: auto, set from the curvature."),
    flag("--start", "B,W,...", "The intercept and coefficients to start from, or random. Default: 0."),
    switch("--scale/--no-scale", "Descend on standardised columns. Default: yes."),
]

JSON = switch("--json", "Print one JSON object and nothing else.")
VIEW = [
    flag("--report", "FILE", "Write an offline HTML report."),
    flag("--axes", "A,B", "The two parameters that the surface shows."),
    flag("--x-range", "LO,HI", "The surface's horizontal range."),
    flag("--y-range", "LO,HI", "The surface's vertical range."),
    flag("--against", "UNIT", "The loss curve's axis: steps, passes or seconds."),
]

THREADS = flag("--threads", "N", "The threads to use. Default: one for each core.", click.IntRange(min=1))
MACHINE = [
    THREADS,
    flag("--memory", "SIZE", "A limit for the whole process, such as 500MB."),
    flag("--device", "cpu|cuda", "Where to fit. Default: cpu."),
    flag("--scheduler", "ADDRESS", "Fit on a Dask cluster, whose workers read the files."),
]


def command(*flags: click.Parameter) -> Any:
    """Makes a command of a function that takes the flags as keywords."""
    data = "DATA is CSV, TSV, Parquet, Excel or LIBSVM files, a glob, or - for standard input."
    return click.command(params=list(flags), no_args_is_help=True, epilog=data)
