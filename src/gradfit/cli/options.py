"""The flags that several commands take. Each carries the name of its Python argument.

None has a default: that is left to the library, so that it stands in one place.
"""

import unicodedata
from typing import Any

import click

from gradfit.options import OPTIONS, ReadOptions, Roles

_headings: dict[click.Parameter, str] = {}


class _Command(click.Command):
    """Its help lists the flags under headings."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(context):
            if record := parameter.get_help_record(context):
                sections.setdefault(_headings.get(parameter, "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=26)


def under(heading: str, *flags: click.Option) -> list[click.Option]:
    _headings.update(dict.fromkeys(flags, heading))
    return list(flags)


def flag(names: str, metavar: str, text: str, kind: Any = str, multiple: bool = False) -> click.Option:
    return click.Option(names.split(), metavar=metavar, help=text, type=kind, multiple=multiple)


def switch(names: str, text: str) -> click.Option:
    return click.Option([names], help=text, is_flag=True, default=None)


def half_width(text: str) -> str:
    """A flag's type for numbers and gradfit's own words, where a Chinese keyboard's commas and digits are welcome."""
    return unicodedata.normalize("NFKC", text).replace("、", ",")


def numbers(text: str) -> list[float]:
    """A flag's type for numbers with commas between them."""
    try:
        return [float(part) for part in half_width(text).split(",")]
    except ValueError:
        raise click.BadParameter(f"write numbers with commas, such as 0.01,0.1, not {text!r}.") from None


def declared(*names: str) -> list[click.Option]:
    """The flags for these options of ``fit``, made from their declarations."""
    return [_declared(name) for name in names]


def _declared(name: str) -> click.Option:
    kind, text, default, _ = OPTIONS[name]
    word = name.replace("_", "-")
    if kind.flag_type is bool:
        names = f"--{word}" if default is False else f"--{word}/--no-{word}"
        return switch(names, f"{text} Default: yes." if default else text)
    text += "" if default is None else f" Default: {default}."
    assert kind.metavar is not None
    if kind.flag_type is list:
        return flag(f"--{word}", kind.metavar, f"{text} May be repeated.", multiple=True)
    return flag(f"--{word}", kind.metavar, text, kind.flag_type)


DATA = click.Argument(["data"], nargs=-1, required=True)
COLUMNS = under("Columns", *declared(*Roles.declared, "positive"))
SPELLING = under("Reading a file", *declared(*ReadOptions.declared))
MODEL = under(
    "The model",
    *declared("loss"),
    flag("--threshold", "X", "Huber's threshold, in the target's units. Default: from the residuals.", float),
    flag("--power", "X", "Tweedie's power, between 1 and 2. Default: 1.5.", float),
    flag("--shape", "X", "The negative binomial's shape. Default: estimated.", float),
    *declared("l1", "l2"),
    flag("--folds", "N", "The folds for an automatic penalty. Default: 5.", int),
    flag("--strengths", "X,Y", "The strengths that an automatic penalty tries. Default: set from the data.", numbers),
    flag("--rule", "min|1se", "1se takes the strongest penalty within a standard error of the best. Default: min."),
    *declared("intercept", "tol", "seed"),
)

DESCENT = under(
    "Textbook optimizers",
    flag("--lr", "X|auto", "The learning rate. Default: auto, set from the curvature."),
    flag("--start", "B,W,...", "The intercept and coefficients to start from, or random. Default: 0.", half_width),
    switch("--scale/--no-scale", "Descend on standardised columns. Default: yes."),
)

JSON = switch("--json", "Print one JSON object and nothing else.")
VIEW = under(
    "Figures",
    flag("--report", "FILE", "Write an offline HTML report."),
    flag("--axes", "A,B", "The two parameters that the surface shows."),
    flag("--x-range", "LO,HI", "The surface's horizontal range.", half_width),
    flag("--y-range", "LO,HI", "The surface's vertical range.", half_width),
    flag("--against", "UNIT", "The loss curve's axis: steps, passes or seconds."),
    flag("--units", "scaled|data", "Draw the surface in the scaled coordinates that were descended, or in the data's."),
    switch("--excess", "Draw the loss above the optimum, on a log axis."),
    switch("--arrows", "Draw the direction of steepest descent on the surface."),
    flag("--cmap", "NAME", "A matplotlib colour map for the surface."),
)

MACHINE = under("The machine", *declared("threads", "memory", "device", "scheduler"))


def command(*flags: click.Parameter) -> Any:
    """Makes a command of a function that takes the flags as keywords."""
    data = "DATA is CSV, TSV, Parquet, Excel or LIBSVM files, a glob, or - for standard input."
    return click.command(cls=_Command, params=list(flags), no_args_is_help=True, epilog=data if DATA in flags else None)
