"""How much memory a fit may use, and what that leaves for the rows."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path

from gradfit.engine.sources.threads import thread_count
from gradfit.errors import InputError
from gradfit.output.wording import option

MB = 10**6
_LIBRARIES = 230 * MB  # Arrow, SciPy and Numba, which may all be still to load
_PER_THREAD = 20 * MB  # the pieces of text and the blocks that are in flight
_LEAST_SPARE = 20 * MB
SURELY_FITS = 8 * MB  # up to this, asking the system would take longer than the fit
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(frozen=True)
class Shares:
    """In bytes: for rows held in memory, for the levels of categories, and for a solver's samples and matrices."""

    rows: int
    levels: int
    solver: int


class Budget:
    """The caller's limit for the whole process or, without one, what the system will let the process have."""

    def __init__(self, memory: str | float | None) -> None:
        if address_limit() < math.inf:  # Arrow's own allocator would reserve a gigabyte of addresses
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        self.limit = None if memory is None else parse_size(memory)
        if self.limit is not None and self._room < _LEAST_SPARE:
            least = math.ceil((self.limit - self._room + _LEAST_SPARE) / (10 * MB)) * 10
            raise InputError(
                f"{option('memory')} is too small to work in, at {memory}. "
                f"It covers the whole process, which needs {least + 10}MB."
            )

    @cached_property
    def threads(self) -> int:
        """How many can have rows in flight at once."""
        return min(thread_count(), max(2, self.free // (4 * _PER_THREAD)))

    @property
    def _room(self) -> int:
        return self.free - _PER_THREAD * self.threads

    @cached_property
    def free(self) -> int:
        import psutil

        usage = psutil.Process().memory_info()
        if self.limit is not None:
            free = self.limit - usage.rss
        else:
            # Libraries and threads map far more than they touch, and an address limit counts all of it.
            unmapped = (address_limit() - usage.vms) / 2
            free = int(0.9 * min(psutil.virtual_memory().available, _cgroup_room(), unmapped))
        return free - _LIBRARIES

    @cached_property
    def shares(self) -> Shares:
        room = max(self._room, _LEAST_SPARE)
        # A fit keeps a few numbers of its own for each row, and encoding may widen them, so rows get well under half.
        return Shares(rows=room * 2 // 5, levels=room // 2, solver=min(room // 2, 1 << 30))


def require_memory(size: int, what: str, remedy: str) -> None:
    """Refuse work that the system would kill the process for. Past a few libraries' worth, it is worth asking."""
    if size > _LIBRARIES and size > (free := Budget(None).free):
        raise InputError(f"{what} would take about {size // MB:,} MB, and {max(free, 0) // MB:,} MB are free. {remedy}")


def parse_size(size: str | float) -> int:
    """Bytes, from a number or from text such as "500MB" or "1.5 GiB"."""
    if isinstance(size, Real) and not isinstance(size, bool) and 0 < float(size) < math.inf:
        return int(float(size))
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)\s*([kmgt]i?)?b?", str(size).strip().lower())
    if not match:
        raise InputError(f"{option('memory')} must be a size such as 500MB or 2GB, not {size!r}.")
    return int(float(match[1]) * _UNITS[match[2] or ""])


def _cgroup_room(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """What is left under the tightest limit on this process's control group or those above it."""
    room = math.inf
    with suppress(OSError):
        for entry in membership.read_text().splitlines():
            _, controllers, path = entry.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            group = Path(path.lstrip("/"))
            for folder in (root / controllers / part for part in (group, *group.parents)):
                with suppress(OSError, ValueError):  # no such group, or a limit of "max"
                    limit = int((folder / ("memory.limit_in_bytes" if controllers else "memory.max")).read_text())
                    # Cached files count towards the limit, but give way, so only the processes' own memory is taken.
                    held = re.search(r"^(?:anon|total_rss) (\d+)", (folder / "memory.stat").read_text(), re.MULTILINE)
                    room = min(room, limit - (int(held[1]) if held else 0))
    return room


def address_limit() -> float:
    """The most address space that the process may map, in bytes."""
    try:
        import resource
    except ImportError:  # Windows
        return math.inf
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=math.inf)
