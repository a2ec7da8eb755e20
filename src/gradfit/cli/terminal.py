"""What the commands show while they work, and the codes that they end with."""

from __future__ import annotations

import errno
import os
import sys
import threading
import time
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from gradfit.engine.outcome import Progress

BAD_INPUT, FAILED = 2, 3
_PATIENCE = 0.7  # seconds of work before a bar appears; a shorter run never imports Rich


def tell(text: str) -> None:
    """Say something on standard error. It may quote a file, so it can't carry a terminal's control codes."""
    from gradfit.output.text import printable

    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def is_closed_pipe(error: Exception) -> bool:
    """Whether the reader of our output has gone, as ``head`` does. Windows reports that as an invalid argument."""
    invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (invalid and sys.platform == "win32")


def shares_destination(first: TextIO, second: TextIO) -> bool:
    """Whether one reader sees both streams: on a terminal, or in one pipe or file, as under a notebook's ``!``."""
    try:
        return first.isatty() or os.path.sameopenfile(first.fileno(), second.fileno())
    except (OSError, ValueError):  # they are not files
        return False


class Activity:
    """A progress bar on standard error, if that is a terminal and the work lasts. It leaves nothing behind."""

    def __init__(self, doing: str, wanted: bool = True) -> None:
        self.visible = wanted and sys.stderr.isatty()
        self._state: dict[str, Any] = {"description": doing, "total": None, "completed": 0}
        self._bar: Any = None
        self._lock = threading.Lock()
        self._timer = threading.Timer(_PATIENCE, self._appear)
        self._timer.daemon = True

    def __enter__(self) -> Activity:
        if self.visible:
            import logging

            self._began, self._logger = time.monotonic(), logging.getLogger("gradfit")
            self._level = self._logger.level
            self._logger.setLevel(logging.INFO)
            self._logger.addFilter(self._notice)
            self._timer.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self.visible:
            self._timer.cancel()
            self._timer.join()
            self._logger.removeFilter(self._notice)
            self._logger.setLevel(self._level)
            if self._bar:
                self._bar.stop()

    def update(self, doing: str, done: int = 0, total: int | None = None) -> None:
        with self._lock:
            self._state = {"description": doing, "total": total, "completed": done}
            if self._bar:
                self._bar.tasks[0].total = total  # update() reads None as "unchanged"
                self._bar.update(0, **self._state)

    def follow(self, progress: Progress) -> None:
        """A callback for ``fit``."""
        self.update(f"Step {progress.step:,}, objective {progress.objective:.8g}", progress.step, progress.steps)

    def _notice(self, record: Any) -> bool:
        """The library's log, such as that a kernel is being compiled, stands in the bar until the next update."""
        if record.levelname != "INFO":
            return True
        self.update(record.getMessage())
        return False

    def _appear(self) -> None:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        with self._lock:
            bar.add_task(**self._state)
            bar.tasks[0].start_time = self._began
            bar.start()
            self._bar = bar
