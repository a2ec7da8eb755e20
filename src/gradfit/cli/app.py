"""The commands, and what becomes of their errors and warnings."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click

from gradfit import __version__
from gradfit.cli.anova import anova
from gradfit.cli.compare import compare
from gradfit.cli.explore import explore
from gradfit.cli.export import export
from gradfit.cli.fit import fit
from gradfit.cli.predict import predict
from gradfit.cli.terminal import BAD_INPUT, FAILED, is_closed_pipe, tell
from gradfit.errors import DivergedError, InputError
from gradfit.output.wording import using_flags

_CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


@click.group(
    commands=[fit, predict, compare, explore, anova, export],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="gradfit %(version)s")
def app() -> None:
    """Gradient descent for linear models: no tuning, the true optimum, and an honest status."""


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit code. With GRADFIT_DEBUG set, an unexpected error keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), using_flags():
            warnings.showwarning = _show_warning
            code = _dispatch(arguments)
        sys.stdout.flush()
        return code
    except (InputError, DivergedError) as error:
        tell(f"Error: {error}")
        return BAD_INPUT
    except Exception as error:
        if is_closed_pipe(error):
            _discard_output()
            return _CLOSED_PIPE
        if os.environ.get("GRADFIT_DEBUG"):
            raise
        tell(f"Error: {_explained(error)}")
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return BAD_INPUT if isinstance(error, ImportError) else FAILED


def _dispatch(arguments: Sequence[str]) -> int:
    """Click's own ``main`` would end a closed pipe or Ctrl-C as if the command had failed."""
    try:
        with app.make_context("gradfit", list(arguments)) as context:
            return app.invoke(context) or 0
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.ClickException as error:
        said = io.StringIO()
        error.show(said)
        tell(said.getvalue().rstrip())
        return error.exit_code


def _discard_output() -> None:
    """Python flushes once more as it ends, and would report the same failure."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    tell(f"Warning: {message}")


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Set --memory to stream the rows from disk, or use fewer columns."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename!r}." if error.filename else f"{error.strerror}."
    if isinstance(error, ImportError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}. Run again with GRADFIT_DEBUG=1 to see where it arose."
