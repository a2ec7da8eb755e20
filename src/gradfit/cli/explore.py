"""``gradfit explore``."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from gradfit.cli import arguments, options
from gradfit.cli.options import declared, flag, switch
from gradfit.cli.outputs import check_outputs
from gradfit.cli.terminal import Activity, tell

_OUTPUT = "gradfit-playground.html"
_COLUMNS = "target", "formula", "features", "exclude", "categorical", "reference", "min_count", "missing", "na"


@click.command(
    params=[
        click.Argument(["data"], nargs=-1),
        flag("--output -o", "FILE", f"The page to write. Default: {_OUTPUT}."),
        switch("--no-open", "Write the page, but don't open it in a browser."),
        flag("--language", "en|zh", "English, or Simplified Chinese. The page can switch too. Default: en."),
        flag("--loss", "NAME", "auto (the default), squared or logistic."),
        flag("--optimizer", "NAME", "The one to open with: gd (the default), sgd, momentum, adagrad, rmsprop or adam."),
        flag("--l1", "X", "The lasso penalty to open with.", float),
        flag("--l2", "X", "The ridge penalty to open with.", float),
        *declared(*_COLUMNS, "positive"),
        *options.SPELLING,
        *declared("memory"),
    ],
    epilog="DATA is as for gradfit fit. Without it, the page offers two example tables and some functions.",
)
def explore(output: str | None, no_open: bool | None, **flags: Any) -> None:
    """Try gradient descent by hand, in one offline web page.

    The page holds rows of the data, so share it only where the data may go.
    """
    import webbrowser

    from gradfit.teaching import playground

    path = Path(output or _OUTPUT).expanduser()
    check_outputs({"--output": output or path}, flags["data"])
    own = ("language", "optimizer", "l1", "l2")
    reading = arguments.fit_arguments({name: value for name, value in flags.items() if name not in own})
    with Activity("Reading"):
        page = playground.explore(**reading, **arguments.given(flags, own))
    page.save(path)
    opened = not no_open and path.is_file() and _has_display() and webbrowser.open(path.resolve().as_uri())
    tell(f"Wrote {path}." if opened else f"Wrote {path}. Open it in a web browser.")


def _has_display() -> bool:
    """Without one, Python would start a text browser, which can't run the page and would hold the terminal."""
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
