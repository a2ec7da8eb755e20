"""Every option of ``fit``, with its kind, its help and its default."""

# ruff: noqa: RUF009 - `declare` makes a dataclass field, not a shared default.

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal, TextIO

from gradfit.errors import InputError
from gradfit.options import kinds
from gradfit.options.declaring import Option, OptionGroup, declare
from gradfit.output.wording import option, option_name

if TYPE_CHECKING:
    from gradfit.engine.arrays import Array
    from gradfit.engine.losses import Loss
    from gradfit.engine.outcome import Callback, Progress
    from gradfit.engine.rules import Rule
    from gradfit.engine.textbook.reference import Solution


@dataclass(frozen=True, eq=False)
class Roles(OptionGroup):
    """What a table's columns are for. A column goes by its name, or by its position counted from 1.

    The last fields follow from other options. ``target_kind`` is "labels" for a classification loss, "numbers" for any
    other, and None for "auto". Without an ``intercept``, the first category keeps an indicator for every level.
    So does every category under a penalty. ``l1`` and ``l2`` are None unless the caller gave them.
    """

    target: Any = declare(kinds.COLUMN_OR_VALUES, "The column to predict: its name, or its position from 1.")
    formula: str | None = declare(
        kinds.FORMULA,
        'The target and the terms in R\'s notation, such as "y ~ log(x) + C(region)".',
    )
    features: Any = declare(kinds.COLUMNS, "Use only these columns.")
    exclude: Any = declare(kinds.COLUMNS, "Leave these columns out.")
    categorical: Any = declare(kinds.COLUMNS, "Columns whose numbers are codes for categories.")
    weights: Any = declare(kinds.COLUMN_OR_VALUES, "The rows' weights.")
    offset: Any = declare(kinds.COLUMN_OR_VALUES, "Added to the score, with no coefficient.")
    exposure: Any = declare(kinds.COLUMN_OR_VALUES, "The time or size that a count was observed over.")
    trials: Any = declare(kinds.COLUMN_OR_VALUES, "The number of trials, when the target counts successes.")
    cluster: Any = declare(
        kinds.COLUMN_OR_VALUES._replace(metavar="A,B"),
        "One or two columns whose groups the standard errors are clustered by.",
    )
    groups: Any = declare(kinds.COLUMN_OR_VALUES, "The holdout and the folds keep each of this column's groups whole.")
    time: Any = declare(
        kinds.COLUMN_OR_VALUES, "The holdout and the folds test on the rows that are latest in this column."
    )
    reference: Mapping[str | int, Any] | None = declare(
        kinds.REFERENCE_LEVELS,
        "The level of a category that its other levels are compared with.",
    )
    min_count: int | None = declare(kinds.whole_number(1), "Pool the levels that have fewer rows than this.")
    missing: Literal["drop", "mean"] | None = declare(
        kinds.choice("drop", "mean"), "Drop the rows that lack a number (the default), or fill it in with the mean."
    )
    na: Any = declare(
        kinds.MARKERS,
        "More markers for a missing value, such as -200.",
    )
    target_kind: Literal["labels", "numbers"] | None = None
    intercept: bool = True
    l1: Any = None
    l2: Any = None

    @property
    def markers(self) -> tuple[str, ...]:
        return tuple(map(str, kinds.several(self.na)))


@dataclass(frozen=True)
class ReadOptions(OptionGroup):
    """How a file is written. Whatever is None is worked out from the file."""

    sep: str | None = declare(
        kinds.SEPARATOR,
        'The separator: one character, "tab", or "space" for runs of spaces and tabs.',
    )
    decimal: str | None = declare(kinds.choice(".", ","), "The decimal mark.")
    skip: int | None = declare(kinds.whole_number(0, 2**63 - 1), "The number of lines above the table.")
    header: bool | None = declare(
        kinds.STRICT_SWITCH,
        "Whether the first row names the columns.",
        advice=lambda: "To pass over lines, use skip=.",
    )
    date_format: str | None = declare(
        kinds.DATE_FORMAT,
        "How dates are written, such as %d/%m/%Y.",
    )
    encoding: str | None = declare(
        kinds.ENCODING,
        "The text encoding if it isn't UTF-8, such as cp1252 or gbk.",
        advice=lambda: "Try cp1252, gbk, big5 or utf-16.",
    )
    sheet: str | int | None = declare(kinds.SHEET, "The worksheet: its name, or its position from 1.")
    bad_rows: Literal["refuse", "drop"] | None = declare(
        kinds.choice("refuse", "drop"),
        "Refuse a table with ragged or impossible rows (the default), or leave them out.",
    )


@dataclass(frozen=True, eq=False)
class DataOptions(OptionGroup):
    """The options for rows in any container: an array, a table, a GPU or a cluster."""

    names: Sequence[str] | None = declare(
        kinds.NAMES,
        "Names for the columns of an array. By default they are x0, x1, ...",
    )
    positive: Any = declare(
        kinds.LABEL,
        "The class whose probability is modelled. By default it is the last.",
    )
    holdout: float | None = declare(
        kinds.FRACTION,
        "Keep this share of the rows from training, and score them.",
    )
    test: Any = declare(
        kinds.TEST_ROWS,
        "Other rows to score.",
        advice=lambda: f"To keep a share of the rows for testing, use {option('holdout', '0.2')}.",
    )
    threads: int | None = declare(kinds.whole_number(1), "The threads to use. By default there is one for each core.")
    memory: str | float | None = declare(
        kinds.SIZE,
        "A limit for the whole process, such as 500MB. Files that don't fit are streamed.",
    )
    device: str | None = declare(kinds.DEVICE, "Where to fit: cpu (the default) or cuda.")
    scheduler: Any = declare(
        kinds.SCHEDULER,
        "The scheduler of a Dask cluster, whose workers read the files.",
    )


@dataclass(frozen=True, eq=False)
class Settings(OptionGroup):
    """The model, the descent and the statistics. Two more fields serve callers that solve a problem again.

    start:  where the default optimizer begins, in the data's units.
    known:  the same problem's solution at a hundredth of ``tol``, as the reference optimum for a textbook run.
    """

    loss: str | Loss = declare(
        kinds.LOSS,
        "auto, squared, logistic, probit, softmax, poisson, negative_binomial, gamma, tweedie, huber or squared_hinge.",
        "auto",
    )
    l1: Any = declare(kinds.STRENGTH, "The lasso penalty. auto chooses it by cross-validation.")
    l2: Any = declare(kinds.STRENGTH, "The ridge penalty. auto chooses it by cross-validation.")
    intercept: bool = declare(kinds.SWITCH, "Fit an intercept. It is never penalised.", True)
    tol: float = declare(
        kinds.TOLERANCE,
        "The relative excess over the optimum that counts as converged.",
        1e-8,
    )
    optimizer: Rule | None = declare(
        kinds.OPTIMIZER,
        "gd, sgd, minibatch, momentum, nesterov, adagrad, rmsprop or adam. The default optimizer needs no tuning.",
    )
    seed: int = declare(kinds.whole_number(0), "The seed for sampled rows, the folds and the holdout.", 0)
    callback: Callback | None = declare(kinds.CALLBACK, "A function that is given a Progress now and then.")
    log_every: int | None = declare(
        kinds.whole_number(1), "Print the loss every so many steps, or give it to the callback."
    )
    weight_kind: Literal["frequency", "precision", "sampling"] | None = declare(
        kinds.choice("frequency", "precision", "sampling"),
        "What a weight is: a count of repeated rows, an inverse variance, or a survey weight. Standard errors need it.",
    )
    robust: bool = declare(
        kinds.SWITCH,
        "Sandwich standard errors, which hold when the variance isn't what the loss assumes.",
        False,
        advice=lambda: f"For errors clustered by a column, use {option('cluster', 'firm')}.",
    )
    dispersion: float | Literal["pearson"] | None = declare(
        kinds.DISPERSION,
        "The dispersion that standard errors assume. By default it is estimated where the data call for that.",
    )
    start: Array | None = None
    known: Solution | None = None

    def __post_init__(self) -> None:
        given = self.optimizer
        super().__post_init__()
        # An optimizer that was only named has no seed of its own.
        if self.optimizer is not None and self.optimizer is not given:
            vars(self)["optimizer"] = replace(self.optimizer, seed=self.seed)

    @property
    def automatic(self) -> list[Any]:
        """Each "auto" or ``Auto`` among the penalties, which may be given by term."""
        if all(each is None or type(each) is float for each in (self.l1, self.l2)):
            return []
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
        if not automatic and "groups" not in given and "time" not in given:
            return reading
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
