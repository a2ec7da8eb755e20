"""Checks on the files that a command will write, made before it does any work."""

import os
import stat
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from gradfit.errors import InputError
from gradfit.output.atomic import try_writing


def check_outputs(outputs: Mapping[str, str | os.PathLike[str] | None], inputs: Sequence[str]) -> None:
    """``outputs`` gives each flag's path, or None. ``inputs`` are paths and globs, or "-" for standard input."""
    claimed: dict[str, str] = {}
    for flag, given in outputs.items():
        if given is None:
            continue
        name = os.path.expanduser(given)
        path = os.path.realpath(name)
        if not os.path.basename(name) or os.path.isdir(path):
            raise InputError(f"{flag} needs a file's name, but {name!r} is a folder.")
        if os.path.exists(name) and not os.path.isfile(name):
            continue  # a device or a pipe
        folder = os.path.dirname(path)
        if not os.path.isdir(folder):
            raise InputError(f"{flag}: the folder {folder!r} doesn't exist.")
        if os.path.exists(path) and any(os.path.samestat(os.stat(path), each) for each in _identities(inputs)):
            raise InputError(f"{flag} {name!r} would overwrite an input. Choose another name.")
        try:
            try_writing(path)
        except OSError as error:
            held = isinstance(error, PermissionError) and os.path.exists(path)
            advice = " If another program, such as Excel, has it open, close it." if held else ""
            raise InputError(f"{flag}: can't write {name!r}. {error.strerror}.{advice}") from None
        if claimed.setdefault(path, flag) != flag:
            raise InputError(f"{claimed[path]} and {flag} both name {name!r}.")


def _identities(inputs: Sequence[str]) -> list[os.stat_result]:
    from gradfit.data import input_paths

    found = []
    for name in inputs:
        with suppress(InputError):  # a missing input is for its reader to report, and a cluster's is not here at all
            found += [path.stat() for path in input_paths(name)]
    if "-" in inputs:
        with suppress(OSError, ValueError):  # standard input may be no file at all
            found.append(os.fstat(sys.stdin.fileno()))
    return [each for each in found if stat.S_ISREG(each.st_mode)]
