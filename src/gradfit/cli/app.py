"""The commands, and what becomes of their errors and warnings."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from gradfit import __version__
from gradfit.cli.compare import compare
from gradfit.cli.fit import fit
from gradfit.cli.predict import predict
from gradfit.cli.terminal import BAD_INPUT, FAILED, tell
from gradfit.errors import DivergedError, InputError
from gradfit.wording import using_flags

_CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command(no_args_is_help=True)(fit)
app.command(no_args_is_help=True)(predict)
app.command(no_args_is_help=True)(compare)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gradfit {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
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
    except BrokenPipeError:
        _discard_output()
        return _CLOSED_PIPE
    except (InputError, DivergedError) as error:
        tell(f"Error: {error}")
        return BAD_INPUT
    except Exception as error:
        if os.environ.get("GRADFIT_DEBUG"):
            raise
        tell(f"Error: {_explained(error)}")
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return BAD_INPUT if isinstance(error, ImportError) else FAILED


def _dispatch(arguments: Sequence[str]) -> int:
    try:
        typer.main.get_command(app).main(list(arguments), "gradfit")
    except SystemExit as ending:
        # Typer catches these two itself, and ends as if the command had failed.
        cause = ending.__context__
        if isinstance(cause, BrokenPipeError):
            raise cause from None
        if isinstance(cause, typer.Abort) and cause.__cause__:
            raise cause.__cause__ from None
        return int(ending.code or 0)
    return 0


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
