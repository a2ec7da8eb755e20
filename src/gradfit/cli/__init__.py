"""The command line. Modules here import the rest of gradfit inside their functions, so that --help is quick."""

import atexit
import contextlib
import gc
import os
import signal
import sys
import threading
import time
from typing import NoReturn

_GRACE = 0.7  # seconds for tidying up after a signal


class _Stopped(BaseException):
    """A signal, on its way out through every ``finally``."""


def main() -> NoReturn:
    """The ``gradfit`` program."""
    # Imports make many objects and little garbage, and looking through them is a tenth of a short run.
    gc.set_threshold(200_000)
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by whoever started us
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    if os.name == "posix":
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        threading.Thread(target=_enforce, args=[signals], daemon=True).start()
    try:
        from gradfit.cli.app import run

        code = run(sys.argv[1:])
        _leave(code)
    except _Stopped as stopped:
        _end(stopped.args[0])


def _leave(code: int) -> NoReturn:
    """End without taking every module apart, which with Numba and matplotlib loaded is a twentieth of a short run."""
    if "distributed" in sys.modules:  # its clients have goodbyes to say
        sys.exit(code)
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(code)


def _stop(number: int, frame: object) -> NoReturn:
    sys.unraisablehook = lambda swallowed: None
    raise _Stopped(number)


def _enforce(signals: int) -> NoReturn:
    """``_stop`` must wait for native code, such as a workbook's parser, and a compiler can swallow its exception."""
    while (number := os.read(signals, 1)[0]) not in (signal.SIGINT, signal.SIGTERM):
        pass
    time.sleep(_GRACE)
    _end(number)


def _end(number: int) -> NoReturn:
    try:
        show_cursor = "\x1b[?25h\n" if os.isatty(2) else ""
        os.write(2, f"{show_cursor}gradfit: {'interrupted' if number == signal.SIGINT else 'terminated'}.\n".encode())
    finally:
        os._exit(128 + number)
