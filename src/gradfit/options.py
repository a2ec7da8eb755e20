"""The options of ``fit``. Each is declared once, with its default, its check, its help and its flag.

Python, ``compare``, the estimators and the command line all read these declarations. NumPy isn't imported until a
check needs it, so ``gradfit --help`` stays quick.
"""

# ruff: noqa: RUF009 - `declare` makes a dataclass field, not a shared default.

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import islice
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TextIO

from gradfit.errors import InputError
from gradfit.output.wording import alternatives, brief, nearest, option, option_name

if TYPE_CHECKING:
    from gradfit.engine.arrays import Array
    from gradfit.engine.losses import Loss
    from gradfit.engine.outcome import Callback, Progress
    from gradfit.engine.rules import Rule
    from gradfit.engine.textbook.reference import Solution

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


class Option(NamedTuple):
    """``advice`` is added to the message that refuses a value."""

    kind: Kind
    help: str
    default: Any = None
    advice: Callable[[], str] = str

    def checked(self, name: str, value: Any) -> Any:
        """The value in its usual spelling. ``name`` is what the caller knows the option as."""
        if value is self.default:
            return value
        usual = self.kind.convert(value)
        if not self.kind.accepts(usual):
            message = f"{option_name(name)} must be {self.kind.expected}, not {brief(value)}. {self.advice()}"
            raise InputError(message.rstrip())
        return usual


def declare(kind: Kind, help: str, default: Any = None, advice: Callable[[], str] = str) -> Any:
    """A field of an ``OptionGroup`` that users can set."""
    return field(default=default, metadata={"option": Option(kind, help, default, advice)})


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


def _choice(*names: str) -> Kind:
    expected = alternatives([f'"{name}"' for name in names])
    return Kind(expected, lambda value: isinstance(value, str) and value in names, "|".join(names), convert=_lowered)


def _whole_number(least: int, most: float = math.inf) -> Kind:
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


_SWITCH = Kind("True or False", lambda value: isinstance(value, bool), "", bool, _as_bool)
_COLUMN = Kind("a column's name or position", _is_column, "COL")
_COLUMN_OR_VALUES = Kind("a column, or a value for each row", lambda value: not callable(value), "COL")
_COLUMNS = _list_of("a column's name or position, or a list of them", _is_column, "A,B")
_STRENGTH = Kind(
    'a finite number, 0 or more, or "auto", or one for each column or term',
    _is_strength,
    "[TERM=]X|auto",
    list,
    _lowered,
)


def checked_switch(name: str, value: Any) -> bool:
    """For True-or-False arguments outside ``fit``, where "no" must not pass for True."""
    return bool(Option(_SWITCH, "", False).checked(name, value))


class OptionGroup:
    """A frozen dataclass whose fields are declared options. They are checked when it is made."""

    declared: ClassVar[dict[str, Option]]

    def __post_init__(self) -> None:
        values = vars(self)
        for name, declared in self.declared.items():
            if values[name] is not declared.default:
                values[name] = declared.checked(name, values[name])

    @classmethod
    def of(cls, given: Mapping[str, Any], **internal: Any) -> Self:
        """From those of the given options that belong to this group."""
        return cls(**{name: value for name, value in given.items() if name in cls.declared}, **internal)


@dataclass(frozen=True, eq=False)
class Roles(OptionGroup):
    """What a table's columns are for. A column goes by its name, or by its position counted from 1.

    The last fields follow from other options. ``target_kind`` is "labels" for a classification loss, "numbers" for any
    other, and None for "auto". Without an ``intercept``, the first category keeps an indicator for every level.
    So does every category under a penalty. ``l1`` and ``l2`` are None unless the caller gave them.
    """

    target: Any = declare(_COLUMN_OR_VALUES, "The column to predict: its name, or its position from 1.")
    formula: str | None = declare(
        _text('a formula such as "y ~ x + C(region)"', "FORMULA", lambda text: "~" in text),
        'The target and the terms in R\'s notation, such as "y ~ log(x) + C(region)".',
    )
    features: Any = declare(_COLUMNS, "Use only these columns.")
    exclude: Any = declare(_COLUMNS, "Leave these columns out.")
    categorical: Any = declare(_COLUMNS, "Columns whose numbers are codes for categories.")
    weights: Any = declare(_COLUMN_OR_VALUES, "The rows' weights.")
    offset: Any = declare(_COLUMN_OR_VALUES, "Added to the score, with no coefficient.")
    exposure: Any = declare(_COLUMN_OR_VALUES, "The time or size that a count was observed over.")
    trials: Any = declare(_COLUMN_OR_VALUES, "The number of trials, when the target counts successes.")
    cluster: Any = declare(
        _COLUMN_OR_VALUES._replace(metavar="A,B"),
        "One or two columns whose groups the standard errors are clustered by.",
    )
    groups: Any = declare(_COLUMN_OR_VALUES, "The holdout and the folds keep each of this column's groups whole.")
    time: Any = declare(_COLUMN_OR_VALUES, "The holdout and the folds test on the rows that are latest in this column.")
    reference: Mapping[str | int, Any] | None = declare(
        Kind(
            'a dict from column to level, such as {"plan": "basic"}',
            lambda value: (
                isinstance(value, Mapping) and all(map(_is_column, value)) and all(map(_is_label, value.values()))
            ),
            "COL=LEVEL",
            list,
        ),
        "The level of a category that its other levels are compared with.",
    )
    min_count: int | None = declare(_whole_number(1), "Pool the levels that have fewer rows than this.")
    missing: Literal["drop", "mean"] | None = declare(
        _choice("drop", "mean"), "Drop the rows that lack a number (the default), or fill it in with the mean."
    )
    na: Any = declare(
        _list_of("text or a number, or a list of them", _is_label, "TEXT"),
        "More markers for a missing value, such as -200.",
    )
    target_kind: Literal["labels", "numbers"] | None = None
    intercept: bool = True
    l1: Any = None
    l2: Any = None

    @property
    def markers(self) -> tuple[str, ...]:
        return tuple(map(str, several(self.na)))


@dataclass(frozen=True)
class ReadOptions(OptionGroup):
    """How a file is written. Whatever is None is worked out from the file."""

    sep: str | None = declare(
        Kind('one character, "tab" or "space"', _is_separator, "CHAR", convert=_as_separator),
        'The separator: one character, "tab", or "space" for runs of spaces and tabs.',
    )
    decimal: str | None = declare(_choice(".", ","), "The decimal mark.")
    skip: int | None = declare(_whole_number(0, 2**63 - 1), "The number of lines above the table.")
    header: bool | None = declare(
        # In pandas, header=0 means that there is one, so 0 must not pass for False.
        _SWITCH._replace(convert=lambda value: value),
        "Whether the first row names the columns.",
        advice=lambda: "To pass over lines, use skip=.",
    )
    date_format: str | None = declare(
        _text("a pattern such as %d/%m/%Y", "PATTERN", lambda text: "%" in text),
        "How dates are written, such as %d/%m/%Y.",
    )
    encoding: str | None = declare(
        _text("a known text encoding", "CODEC", _is_codec),
        "The text encoding if it isn't UTF-8, such as cp1252 or gbk.",
        advice=lambda: "Try cp1252, gbk, big5 or utf-16.",
    )
    sheet: str | int | None = declare(
        Kind("a worksheet's name or position", _is_column, "NAME"), "The worksheet: its name, or its position from 1."
    )
    bad_rows: Literal["refuse", "drop"] | None = declare(
        _choice("refuse", "drop"), "Refuse a table with ragged or impossible rows (the default), or leave them out."
    )


@dataclass(frozen=True, eq=False)
class DataOptions(OptionGroup):
    """The options for rows in any container: an array, a table, a GPU or a cluster."""

    names: Sequence[str] | None = declare(
        Kind("a list of names", _is_names, None, convert=_as_names),
        "Names for the columns of an array. By default they are x0, x1, ...",
    )
    positive: Any = declare(
        Kind("one of the target's two labels", _is_label, "LABEL"),
        "The class whose probability is modelled. By default it is the last.",
    )
    holdout: float | None = declare(
        Kind("a fraction between 0 and 1", lambda value: _is_number(value) and 0 < value < 1, "FRACTION", float),
        "Keep this share of the rows from training, and score them.",
    )
    test: Any = declare(
        Kind("a table, a file or a pair (X, y)", lambda value: not isinstance(value, Real), "FILE"),
        "Other rows to score.",
        advice=lambda: f"To keep a share of the rows for testing, use {option('holdout', '0.2')}.",
    )
    threads: int | None = declare(_whole_number(1), "The threads to use. By default there is one for each core.")
    memory: str | float | None = declare(
        Kind("a size such as 500MB or 2GB", lambda value: isinstance(value, str) or _is_number(value), "SIZE"),
        "A limit for the whole process, such as 500MB. Files that don't fit are streamed.",
    )
    device: str | None = declare(
        _text('"cpu", "cuda" or "cuda:N"', "cpu|cuda"), "Where to fit: cpu (the default) or cuda."
    )
    scheduler: Any = declare(
        Kind("an address such as tcp://host:8786", lambda value: not isinstance(value, Real), "ADDRESS"),
        "The scheduler of a Dask cluster, whose workers read the files.",
    )


@dataclass(frozen=True, eq=False)
class Settings(OptionGroup):
    """The model, the descent and the statistics. Two more fields serve callers that solve a problem again.

    start:  where the default optimizer begins, in the data's units.
    known:  the same problem's solution at a hundredth of ``tol``, as the reference optimum for a textbook run.
    """

    loss: str | Loss = declare(
        Kind("a loss", bool, "NAME", convert=_as_loss),
        "auto, squared, logistic, probit, softmax, poisson, negative_binomial, gamma, tweedie, huber or squared_hinge.",
        "auto",
    )
    l1: Any = declare(_STRENGTH, "The lasso penalty. auto chooses it by cross-validation.")
    l2: Any = declare(_STRENGTH, "The ridge penalty. auto chooses it by cross-validation.")
    intercept: bool = declare(_SWITCH, "Fit an intercept. It is never penalised.", True)
    tol: float = declare(
        Kind("a number, 0 or more", lambda value: _is_number(value) and 0 <= value < math.inf, "X", float),
        "The relative excess over the optimum that counts as converged.",
        1e-8,
    )
    optimizer: Rule | None = declare(
        Kind('None, a name such as "adam", or gradfit.Adam() and the like', _is_optimizer, "NAME", str, as_optimizer),
        "gd, sgd, minibatch, momentum, nesterov, adagrad, rmsprop or adam. The default optimizer needs no tuning.",
    )
    seed: int = declare(_whole_number(0), "The seed for sampled rows, the folds and the holdout.", 0)
    callback: Callback | None = declare(
        Kind("a function of one argument", callable, None), "A function that is given a Progress now and then."
    )
    log_every: int | None = declare(_whole_number(1), "Print the loss every so many steps, or give it to the callback.")
    weight_kind: Literal["frequency", "precision", "sampling"] | None = declare(
        _choice("frequency", "precision", "sampling"),
        "What a weight is: a count of repeated rows, an inverse variance, or a survey weight. Standard errors need it.",
    )
    robust: bool = declare(
        _SWITCH,
        "Sandwich standard errors, which hold when the variance isn't what the loss assumes.",
        False,
        advice=lambda: f"For errors clustered by a column, use {option('cluster', 'firm')}.",
    )
    dispersion: float | Literal["pearson"] | None = declare(
        Kind('a positive number or "pearson"', _is_dispersion, "X|pearson", convert=_lowered),
        "The dispersion that standard errors assume. By default it is estimated where the data call for that.",
    )
    start: Array | None = None
    known: Solution | None = None

    def __post_init__(self) -> None:
        given = self.optimizer
        super().__post_init__()
        if (
            self.optimizer is not None and self.optimizer is not given
        ):  # it was only named, so it has no seed of its own
            vars(self)["optimizer"] = replace(self.optimizer, seed=self.seed)

    @property
    def automatic(self) -> list[Any]:
        """Each "auto" or ``Auto`` among the penalties, which may be given by term."""
        from gradfit.engine.cross_validation import is_auto

        parts = (each.values() if isinstance(each, Mapping) else [each] for each in (self.l1, self.l2))
        return [strength for part in parts for strength in part if is_auto(strength)]

    def for_reading(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of ``open_dataset``: the given options about the data, and the settings that it needs."""
        return {
            **self.with_split_columns({name: value for name, value in given.items() if name not in self.declared}),
            **{name: getattr(self, name) for name in ("loss", "intercept", "l1", "l2", "seed")},
            "batch_size": self.optimizer.batch_size if self.optimizer else None,
        }

    def with_split_columns(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options for reading, with the ``groups`` or ``time`` of an ``Auto``, which the rows must carry."""
        reading, automatic = dict(given), self.automatic
        for name in ("groups", "time"):
            for auto in automatic:
                if (column := getattr(auto, name, None)) is not None and reading.get(name) is None:
                    reading[name] = column
        split = [option_name(name) for name in ("groups", "time") if reading.get(name) is not None]
        if len(split) > 1:
            raise InputError(f"The rows can be split by {' or by '.join(split)}, but not by both.")
        if split and not automatic and reading.get("holdout") is None:
            raise InputError(
                f"{split[0]} says how to split the rows, so it needs {option_name('holdout')} or an automatic penalty."
            )
        return reading

    @property
    def listener(self) -> Callback | None:
        """The callback. With ``log_every`` alone, it is one that prints the loss."""
        return print_progress if self.callback is None and self.log_every else self.callback


def print_progress(progress: Progress, file: TextIO | None = None) -> None:
    print(f"step {progress.step:>7}   loss {progress.objective:.12g}", file=file, flush=True)


OPTIONS: dict[str, Option] = {}
for _group in (Roles, ReadOptions, DataOptions, Settings):
    _group.declared = {each.name: each.metadata["option"] for each in fields(_group) if each.metadata}
    OPTIONS |= _group.declared

# What other libraries and courses call our options, and those of the textbook optimizers.
_SYNONYMS = {
    "alpha": "l2",
    "lambda_": "l2",
    "penalty": "l2",
    "family": "loss",
    "fit_intercept": "intercept",
    "random_state": "seed",
    "n_jobs": "threads",
    "sample_weight": "weights",
    "test_size": "holdout",
    "delimiter": "sep",
    "skiprows": "skip",
    "sheet_name": "sheet",
    "na_values": "na",
    "usecols": "features",
    "solver": "optimizer",
    "method": "optimizer",
    "verbose": "log_every",
    "X": "data",
    "x": "data",
    "y": "target",
    **dict.fromkeys(("learning_rate", "eta", "eta0", "step_size"), "lr"),
    **dict.fromkeys(("max_iter", "n_iter", "iterations", "num_iters", "n_epochs", "steps"), "epochs"),
}


def refuse_unknown(given: Mapping[str, Any], known: Collection[str], caller: str) -> None:
    """Raise InputError, with the nearest name, if ``caller`` (such as "fit") was given an option that it lacks."""
    for name in given:
        if name not in known:
            meant = _SYNONYMS.get(name, name)
            advice = f"Did you mean {meant!r}?" if meant in known else _optimizer_call(given, known, name)
            raise InputError(f"{caller} has no option {brief(name)}. {advice or nearest(name, known)}".rstrip())


def _optimizer_call(given: Mapping[str, Any], known: Collection[str], name: str) -> str:
    """If ``name`` is an option of a textbook optimizer, the call that passes it to one."""
    from gradfit.engine.rules import GD, RULES

    chosen = as_optimizer(given.get("optimizer"))
    meant = {_SYNONYMS.get(each, each): value for each, value in given.items() if each not in known}
    for kind in (type(chosen) if _is_optimizer(chosen) and chosen else GD, *RULES.values()):
        own = {each.name for each in fields(kind)}
        if "optimizer" in known and _SYNONYMS.get(name, name) in own:
            arguments = ", ".join(f"{each}={brief(value)}" for each, value in meant.items() if each in own)
            return f"It belongs to a textbook optimizer, so write optimizer=gradfit.{kind.__name__}({arguments})."
    return ""
