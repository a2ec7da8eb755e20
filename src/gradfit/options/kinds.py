"""The kinds of values that options take: each with its check, its other spellings, and its look as a flag."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from itertools import islice
from numbers import Integral, Real
from typing import Any, NamedTuple

from gradfit.errors import InputError
from gradfit.output.wording import alternatives, brief, nearest

WHITESPACE = " "  # as a separator: any run of spaces and tabs
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE, "\\s+": WHITESPACE}


class Kind(NamedTuple):
    """The values that an option takes.

    expected:  completes the sentence "tol must be ...".
    accepts:   the check. It is given the result of ``convert``, which turns other spellings into the usual one.
    metavar:   what stands after the flag in ``--help``. With None, the option has no flag.
    flag_type: what the flag's text is parsed as. A bool is a switch, and a list is a flag that may be repeated.
    """

    expected: str
    accepts: Callable[[Any], bool]
    metavar: str | None
    flag_type: type = str
    convert: Callable[[Any], Any] = lambda value: value


def several(value: Any) -> tuple[Any, ...]:
    """An option that takes one value or several, as a tuple."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _is_number(value: Any) -> bool:
    return type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))


def _is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _is_column(value: Any) -> bool:
    return isinstance(value, str) or _is_integer(value)


def _is_label(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Hashable) and not isinstance(value, Iterable))


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def choice(*names: str) -> Kind:
    expected = alternatives([f'"{name}"' for name in names])
    return Kind(expected, lambda value: isinstance(value, str) and value in names, "|".join(names), convert=_lowered)


def whole_number(least: int, most: float = math.inf) -> Kind:
    return Kind(
        f"a whole number, {least} or more", lambda value: _is_integer(value) and least <= value <= most, "N", int
    )


def _text(expected: str, metavar: str, accepts: Callable[[str], bool] = bool) -> Kind:
    return Kind(expected, lambda value: isinstance(value, str) and accepts(value), metavar)


def _list_of(expected: str, accepts: Callable[[Any], bool], metavar: str) -> Kind:
    return Kind(expected, lambda values: all(map(accepts, values)), metavar, list, several)


def _as_bool(value: Any) -> Any:
    """0, 1 and NumPy's booleans are taken too."""
    return bool(value) if isinstance(value, Hashable) and value in (0, 1) else value


def _as_loss(value: Any) -> Any:
    from gradfit.engine.objective.loss_choice import requested_loss

    return requested_loss(value)


def as_optimizer(value: Any) -> Any:
    """A name in any case, or a class, stands for that optimizer with its defaults. "default" stands for None."""
    from gradfit.engine.rules import NAMED_RULES, Rule

    if isinstance(value, str):
        name, names = re.sub(r"[-_\s]", "", value.lower()), ["default", *NAMED_RULES]
        if name not in names:
            choices = f"{nearest(name, names)}Choose from: {', '.join(names)}."
            raise InputError(f"Unknown optimizer {brief(value)}. {choices}")
        return NAMED_RULES.get(name)
    return value() if isinstance(value, type) and issubclass(value, Rule) else value


def _is_optimizer(value: Any) -> bool:
    from gradfit.engine.rules import Rule

    return value is None or isinstance(value, Rule)


def _is_strength(value: Any) -> bool:
    """The values in an array are checked once the number of columns is known."""
    if _is_number(value):
        return bool(0 <= value < math.inf)
    from gradfit.engine.cross_validation import is_auto

    if isinstance(value, Mapping):
        return all(is_auto(each) or (_is_number(each) and _is_strength(each)) for each in value.values())
    return is_auto(value) or (isinstance(value, Iterable) and not isinstance(value, str))


def _is_dispersion(value: Any) -> bool:
    return bool(0 < value < math.inf) if _is_number(value) else isinstance(value, str) and value == "pearson"


def _is_codec(name: str) -> bool:
    try:
        "".encode(codecs.lookup(name).name)
    except (LookupError, ValueError):
        return False
    return True


def _is_separator(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value not in '"\r\n'


def _as_separator(value: Any) -> Any:
    return _SEPARATOR_NAMES.get(value, value) if isinstance(value, str) else value


def _as_names(value: Any) -> Any:
    """One name becomes a list of one, and an iterator is read. A million names are too costly to copy."""
    return several(value) if isinstance(value, str | Iterator) else value


def _is_names(value: Any) -> bool:
    return isinstance(value, Collection) and all(isinstance(name, Hashable) for name in islice(value, 1))


SWITCH = Kind("True or False", lambda value: isinstance(value, bool), "", bool, _as_bool)
COLUMN_OR_VALUES = Kind("a column, or a value for each row", lambda value: not callable(value), "COL")
COLUMNS = _list_of("a column's name or position, or a list of them", _is_column, "A,B")
STRENGTH = Kind(
    'a finite number, 0 or more, or "auto", or one for each column or term',
    _is_strength,
    "[TERM=]X|auto",
    list,
    _lowered,
)
FORMULA = _text('a formula such as "y ~ x + C(region)"', "FORMULA", lambda text: "~" in text or "～" in text)
REFERENCE_LEVELS = Kind(
    'a dict from column to level, such as {"plan": "basic"}',
    lambda value: isinstance(value, Mapping) and all(map(_is_column, value)) and all(map(_is_label, value.values())),
    "COL=LEVEL",
    list,
)
MARKERS = _list_of("text or a number, or a list of them", _is_label, "TEXT")
SEPARATOR = Kind('one character, "tab" or "space"', _is_separator, "CHAR", convert=_as_separator)
# In pandas, header=0 means that there is one, so 0 must not pass for False.
STRICT_SWITCH = SWITCH._replace(convert=lambda value: value)
DATE_FORMAT = _text("a pattern such as %d/%m/%Y", "PATTERN", lambda text: "%" in text)
ENCODING = _text("a known text encoding", "CODEC", _is_codec)
SHEET = Kind("a worksheet's name or position", _is_column, "NAME")
NAMES = Kind("a list of names", _is_names, None, convert=_as_names)
LABEL = Kind("one of the target's two labels", _is_label, "LABEL")
FRACTION = Kind("a fraction between 0 and 1", lambda value: _is_number(value) and 0 < value < 1, "FRACTION", float)
TEST_ROWS = Kind("a table, a file or a pair (X, y)", lambda value: not isinstance(value, Real), "FILE")
SIZE = Kind("a size such as 500MB or 2GB", lambda value: isinstance(value, str) or _is_number(value), "SIZE")
DEVICE = _text('"cpu", "cuda" or "cuda:N"', "cpu|cuda")
SCHEDULER = Kind("an address such as tcp://host:8786", lambda value: not isinstance(value, Real), "ADDRESS")
LOSS = Kind("a loss", bool, "NAME", convert=_as_loss)
TOLERANCE = Kind("a number, 0 or more", lambda value: _is_number(value) and 0 <= value < math.inf, "X", float)
OPTIMIZER = Kind(
    'None, a name such as "adam", or gradfit.Adam() and the like', _is_optimizer, "NAME", str, as_optimizer
)
CALLBACK = Kind("a function of one argument", callable, None)
DISPERSION = Kind('a positive number or "pearson"', _is_dispersion, "X|pearson", convert=_lowered)
