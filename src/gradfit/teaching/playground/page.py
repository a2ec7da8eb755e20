"""``gradfit.explore``: puts the rows, the formulas and the first settings into one page."""

from __future__ import annotations

import html
import json
import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib.resources import files
from numbers import Real
from typing import Any
from urllib.parse import urlencode

import numpy as np

from gradfit.engine.losses import Loss
from gradfit.engine.rules import NAMED_RULES, RULES, SCHEDULES, Rule
from gradfit.engine.tracing import TraceError
from gradfit.errors import InputError
from gradfit.options import OPTIONS, ReadOptions, refuse_unknown
from gradfit.output.atomic import replacing
from gradfit.output.html import templates
from gradfit.output.script import joined_modules, security_policy
from gradfit.output.wording import brief, option_name
from gradfit.plot import colours
from gradfit.teaching.functions import FUNCTIONS, Function
from gradfit.teaching.playground import formulas
from gradfit.teaching.playground.tables import LOSSES, MOST_ROWS, PageTable, examples, read_table

LANGUAGES = "en", "zh"
READING = (
    *("formula", "features", "exclude", "categorical", "reference", "min_count", "missing", "na", "names", "positive"),
    *(each.name for each in fields(ReadOptions)),
    "memory",
)
_PACKAGE = "gradfit.teaching.playground"
_BUILT_IN = {type(rule) for rule in NAMED_RULES.values()}
_MOST_PINS = 6
_MORE_SCHEDULES: dict[str, Callable[[int], float]] = {
    "exponential": lambda t: 0.98**t,
    "halving": lambda t: 0.5 ** (t // 50),
}

Optimizer = Rule | type[Rule] | str


@dataclass(frozen=True)
class Playground:
    """The page. It shows inline in Jupyter, and ``html`` is its whole text."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that needs no Python and no network. It holds rows of the data."""
        with replacing(path) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and names apart from the notebook's. The page then sets its height.
        return (
            '<iframe title="gradfit" allow="clipboard-write" style="width: 100%; height: 900px; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return '<gradfit playground: show it in Jupyter, or call .save("page.html")>'


def explore(
    data: Any = None,
    target: Any = None,
    *,
    language: str = "en",
    loss: str | Loss = "auto",
    optimizer: Optimizer | Sequence[Optimizer] | None = None,
    l1: float | None = None,
    l2: float | None = None,
    **reading: Any,
) -> Playground:
    """A page for trying gradient descent by hand: move the rate, drag the start or a point, and race optimizers.

    >>> gradfit.explore("examples/diabetes.csv", "Y").save("page.html")

    data, target: as for ``fit``. With no data, or one of ``gradfit.functions``, the page offers the examples.
    language:     "en", or "zh" for Simplified Chinese. The page can switch too.
    loss:         "auto", "squared" or "logistic".
    optimizer:    the one that the page opens with. It may be a rule of your own. In a list, the others are pinned.
    l1, l2:       the penalty that the page opens with: one or the other.
    reading:      ``fit``'s options for choosing and reading columns, such as ``features`` and ``encoding``.
    """
    refuse_unknown(reading, (*READING, "language", "loss", "optimizer", "l1", "l2"), "explore")
    settings = {"lang": _language(language), **_penalty(l1, l2)}
    loss = OPTIONS["loss"].checked("loss", loss)
    if data is None or callable(data):
        settings["data"], tables = _example(data, loss, {"target": target, **reading})
    else:
        settings["data"], tables = "own", {"own": read_table(data, target, loss, {**reading, "l1": l1, "l2": l2})}
    if settings["data"] in FUNCTIONS and (l1 or l2):
        raise InputError("A penalty applies to a model's coefficients, so it needs data and not a function.")

    menu = _Menu(FUNCTIONS.get(settings["data"]) or tables[settings["data"]])
    given: Sequence[object] = (
        optimizer if isinstance(optimizer, list | tuple) else [] if optimizer is None else [optimizer]
    )
    if len(given) > 1 + _MOST_PINS:
        raise InputError(f"The playground races up to {1 + _MOST_PINS} optimizers, not {len(given)}.")
    rules = [*map(_textbook_rule, given)]
    if len({(rule.seed, rule.shuffle) for rule in rules}) > 1:
        raise InputError("The optimizers on one page share an order of rows, so give them the same seed and shuffle.")
    first, *pinned = [run for rule in rules if (run := menu.add(rule))] or [{}]
    if l1 and (unfit := [rule["title"] for rule in menu.rules.values() if not rule["takesL1"]]):
        raise InputError(
            f"{unfit[0]} can't take an L1 penalty, as its update returns no fourth value. See gradfit.Rule."
        )

    config = {
        "settings": urlencode([*settings.items(), *first.items(), *(("pin", urlencode(run)) for run in pinned)]),
        "tables": {name: vars(table) for name, table in tables.items()},
        "functions": {} if "own" in tables else {key: formulas.function_code(each) for key, each in FUNCTIONS.items()},
        "losses": {each.name: formulas.loss_code(each) for each in LOSSES},
        "rules": menu.rules,
        "schedules": menu.schedules,
        "untraced": menu.untraced,
        "order": _row_order(rules[0] if rules else Rule()),
        "colours": {"optimizers": colours.OPTIMIZERS, "surface": colours.SURFACE},
        "words": {each: _words(each) for each in LANGUAGES},
        "mostRows": MOST_ROWS,
        "mostPins": _MOST_PINS,
    }
    script = f'{joined_modules(_PACKAGE, "main.js")}\nmodules["main.js"].start({formulas.literal(config)});\n'
    page = templates(_PACKAGE).get_template("playground.html")
    return Playground(page.render(script=script, policy=security_policy(script), words=_words(settings["lang"])))


class _Menu:
    """The rules and schedules that the page offers for a problem: the built-in ones, and those that are added."""

    def __init__(self, problem: PageTable | Function) -> None:
        self._problem = problem
        self.rules = {name: self._described(kind()) for name, kind in RULES.items()}
        self.schedules = {name: formulas.schedule_code(each, name) for name, each in SCHEDULES.items()}
        self.schedules |= {name: formulas.schedule_code(each) for name, each in _MORE_SCHEDULES.items()}
        self.untraced: list[str] = []

    def add(self, rule: Rule) -> dict[str, object] | None:
        """The page's settings for a run of this rule. None, with a warning, if its code can't be traced."""
        name, part = rule.name, "'s schedule"
        schedule = f"own{len(self.schedules)}" if callable(rule.schedule) else rule.schedule
        try:
            if callable(rule.schedule):
                self.schedules[schedule] = formulas.schedule_code(rule.schedule)
            part = ""
            if type(rule) not in _BUILT_IN:
                name = f"own{len(self.rules)}"
                self.rules[name] = self._described(rule)
        except TraceError as error:
            self.untraced.append(type(rule).__name__)
            message = f"{type(rule).__name__}{part} is left out of the page, as it can't become JavaScript: {error}."
            warnings.warn(message, stacklevel=3)
            return None
        options = {f"rule.{key}": json.dumps(value) for key, value in formulas.adjustable_options(rule).items()}
        rows = len(self._problem.y) if isinstance(self._problem, PageTable) else 1
        return {
            "optimizer": name,
            **options,
            "lr": rule.lr,
            "batch": rule.batch_size or 0,
            "schedule": schedule,
            "steps": rule.epochs * math.ceil(rows / (rule.batch_size or rows)),
            "scale": json.dumps(bool(rule.scale)),
            "start": self._start(rule.start),
        }

    def _start(self, start: object) -> str:
        if start is None:
            return ""
        if isinstance(self._problem, PageTable):
            names = ["the intercept", *(self._problem.names[column] for column in self._problem.chosen)]
        else:
            names = [*"xy"[: len(self._problem.start)]]
        values = np.array(start, dtype=object).ravel().tolist()
        if len(values) != len(names) or not all(isinstance(each, Real) and math.isfinite(each) for each in values):
            raise InputError(f"start must be a finite number for each of: {', '.join(names)}. It is {brief(start)}.")
        return ",".join(repr(float(each)) for each in values)

    @staticmethod
    def _described(rule: Rule) -> dict[str, object]:
        return {"title": type(rule).__name__, "builtIn": type(rule) in _BUILT_IN, **formulas.rule_code(rule)}


def _language(given: object) -> str:
    """A region or a script may follow, as in zh-CN."""
    language = str(given).lower().replace("_", "-").split("-")[0]
    if language not in LANGUAGES:
        raise InputError(f'{option_name("language")} must be "en" or "zh", not {brief(given)}.')
    return language


def _words(language: str) -> dict[str, str]:
    return json.loads((files(_PACKAGE) / "words" / f"{language}.json").read_text(encoding="utf-8"))


def _penalty(l1: object, l2: object) -> dict[str, str]:
    for name, strength in ("l1", l1), ("l2", l2):
        if not (strength is None or (isinstance(strength, Real) and 0 <= float(strength) < math.inf)):
            raise InputError(f"In the playground, {option_name(name)} is one number, 0 or more, not {brief(strength)}.")
    if l1 and l2:
        raise InputError("The playground shows one penalty at a time. Give l1 or l2, not both.")
    return {"penalty": "l1" if l1 else "l2", "strength": str(l1 or l2)} if l1 or l2 else {}


def _example(data: object, loss: str | Loss, reading: dict[str, Any]) -> tuple[str, dict[str, PageTable]]:
    """The name of the function or table to open with, and the example tables."""
    if data is not None and data not in FUNCTIONS.values():
        raise InputError("explore takes data or one of gradfit.functions. For your own function, use gradfit.minimize.")
    if given := [name for name, value in reading.items() if value is not None]:
        raise InputError(f"{option_name(given[0])} describes a table, but none was given.")
    tables = examples()
    if isinstance(data, Function):
        return data.name, tables
    for name, table in tables.items():
        if loss in ("auto", table.loss):
            return name, tables
    raise InputError(f"The playground has the squared and logistic losses, not {brief(loss)}.")


def _textbook_rule(given: object) -> Rule:
    rule = OPTIONS["optimizer"].checked("optimizer", given)
    if rule is None:
        raise InputError("The playground runs the textbook optimizers, such as gradfit.GD() or gradfit.Adam().")
    if rule.step_tol:
        raise InputError("The playground runs a set number of steps, so it takes no step_tol.")
    return rule if isinstance(given, Rule) else replace(rule, epochs=0)  # a name leaves the run's length to the page


def _row_order(rule: Rule) -> dict[str, object]:
    """The first state of the generator that shuffles the rows, from which the page draws the same orders."""
    state = np.random.default_rng(rule.seed).bit_generator.state["state"]
    return {"shuffle": bool(rule.shuffle), "seed": str(rule.seed), **{key: str(each) for key, each in state.items()}}
