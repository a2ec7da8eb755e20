"""The parts that messages are made of: users' own text, lists, counts, and the names of options."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_MOST_LISTED = 12

in_flags: ContextVar[bool] = ContextVar("in_flags", default=False)


@contextmanager
def using_flags(wanted: bool = True) -> Iterator[None]:
    """Messages that are made in this block spell options for a shell."""
    token = in_flags.set(wanted)
    try:
        yield
    finally:
        in_flags.reset(token)


def option(name: str, value: str | bool = "") -> str:
    """An option as its reader types it: min_count=5 or header=False in Python, --min-count 5 or --no-header in a shell.

    It is spelled as the message is made. Rewriting a finished message would touch users' own text too.
    """
    if in_flags.get():
        flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
        return f"{flag} {value}" if value and value is not True else flag
    quoted = isinstance(value, str) and value and not value[0].isdecimal()
    return f'{name}="{value}"' if quoted else f"{name}={value}"


def shown(text: object) -> str:
    """Users' text for a message: quoted, short, and without control characters."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def named(names: Sequence[str]) -> str:
    """Users' names within a sentence: 'a', 'b' and 'c'."""
    quoted, rest = [*map(shown, names[:_MOST_LISTED])], names[_MOST_LISTED:]
    return listed([*quoted, *rest] if rest else [*quoted[:-2], " and ".join(quoted[-2:])])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
