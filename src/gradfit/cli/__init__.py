"""The command line. Modules here import the rest of gradfit inside their functions, so that --help is quick."""

import gc
import os
import signal
import sys
import threading
from typing import NoReturn

_GRACE = 0.7  # seconds for tidying up after a signal


class _Stopped(BaseException):
    """A signal, on its way out through every ``finally``."""


def main() -> NoReturn:
    """The ``gradfit`` program."""
    # Imports make many objects and little garbage, and looking through them is a tenth of a short run.
    gc.set_threshold(200_000)
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        from gradfit.cli.app import run

        code = run(sys.argv[1:])
        gc.freeze()
        sys.exit(code)
    except _Stopped as stopped:
        _end(stopped.args[0])


def _stop(number: int, frame: object) -> NoReturn:
    # A compiler's callback can swallow the exception, and a reader's thread can hold up the way out.
    deadline = threading.Timer(_GRACE, _end, [number])
    deadline.daemon = True
    deadline.start()
    sys.unraisablehook = lambda swallowed: None
    raise _Stopped(number)


def _end(number: int) -> NoReturn:
    try:
        show_cursor = "\x1b[?25h\n" if os.isatty(2) else ""
        os.write(2, f"{show_cursor}gradfit: {'interrupted' if number == signal.SIGINT else 'terminated'}.\n".encode())
    finally:
        os._exit(128 + number)
