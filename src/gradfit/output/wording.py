"""The parts that messages are made of: users' own text, lists, counts, and the names of options."""

from collections.abc import Iterable, Iterator, Sequence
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


def option_name(name: str) -> str:
    """An option as the subject of a sentence: min_count in Python, --min-count in a shell."""
    return option(name).rstrip("=")


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name most like this one, with a space after it. Empty if none is close."""
    from difflib import get_close_matches

    return "".join(f"Did you mean {close!r}? " for close in get_close_matches(name.lower()[:100], list(known), 1, 0.75))


def brief(value: object) -> str:
    """Any value as Python spells it, cut to a part of one line."""
    text = repr(value)
    if len(text) <= 60 and text.isprintable():
        return text
    return shown(value) if isinstance(value, str) else f"this {type(value).__name__}"


def shown(text: object) -> str:
    """Users' text for a message: quoted, short, and without control characters."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def alternatives(items: Sequence[str]) -> str:
    """a, b or c."""
    return ", ".join([*items[:-2], " or ".join(items[-2:])])


def named(names: Sequence[str]) -> str:
    """Users' names within a sentence: 'a', 'b' and 'c'."""
    quoted, rest = [*map(shown, names[:_MOST_LISTED])], len(names) - _MOST_LISTED
    return (
        f"{', '.join(quoted)} and {rest:,} more" if rest > 0 else ", ".join([*quoted[:-2], " and ".join(quoted[-2:])])
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
