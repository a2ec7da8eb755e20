"""Who can race, what each is called, and how long they run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gradfit.engine.objective.problem import Problem
from gradfit.engine.rules import Rule
from gradfit.errors import InputError
from gradfit.options import OPTIONS

LINE_UP = ("batch", "sgd", "minibatch", "momentum", "adagrad", "adam", "default")
FUNCTION_LINE_UP = ("gd", "momentum", "adagrad", "rmsprop", "adam")
_EPOCHS = (500, 200, 100, 50, 20, 10, 5, 3)
_WORK = 100_000_000  # values that the slowest racer may touch; a few tenths of a second
_MANY_SPARSE_COLUMNS = 1000


class Racer(NamedTuple):
    """``rule`` is None for the default optimizer. One that was given ``by_name`` leaves its options to the race."""

    rule: Rule | None
    by_name: bool


def line_up(optimizers: Any, on_function: bool) -> dict[str, Racer]:
    """Each racer under a name of its own."""
    if optimizers is None:
        optimizers = FUNCTION_LINE_UP if on_function else LINE_UP
    elif isinstance(optimizers, str):
        optimizers = optimizers.split(",")
    elif not isinstance(optimizers, Iterable):
        optimizers = [optimizers]
    given = list(optimizers.values() if isinstance(optimizers, Mapping) else optimizers)
    if not given:
        raise InputError("optimizers is empty, so there is nothing to race.")
    racers = [Racer(OPTIONS["optimizer"].checked("optimizer", each), isinstance(each, str | type)) for each in given]
    if isinstance(optimizers, Mapping):
        return dict(zip(map(str, optimizers), racers, strict=True))
    names = [rule.label.removeprefix("Batch " * on_function) if rule else "Default" for rule, _ in racers]
    names = [
        f"{name}, lr {rule.lr}" if rule and names.count(name) > 1 else name
        for name, (rule, _) in zip(names, racers, strict=True)
    ]
    names = [f"{name} #{place}" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
    return dict(zip(names, racers, strict=True))


def suited_options(problem: Problem, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Epochs and scaling that keep the race short, and a note of each choice that wasn't ``given``."""
    source, (outputs, width) = problem.objective.source, problem.objective.shape
    wide = width > _MANY_SPARSE_COLUMNS and 20 * source.entries < source.rows * width
    scale = given.get("scale", not wide)
    work = outputs * (source.entries + source.rows * (20 + (0 if wide and not scale else 3 * width)))
    epochs = next((count for count in _EPOCHS if count * work <= _WORK), _EPOCHS[-1])
    notes = []
    if "epochs" not in given:
        reason = "" if epochs == _EPOCHS[0] else ", to keep the race short on this much data"
        notes.append(f"Textbook optimizers had up to {epochs} epochs{reason}. Set epochs for more.")
    if wide and "scale" not in given:
        notes.append("The columns are not scaled: centring sparse ones would make every step touch all of them.")
    return {"epochs": epochs, "scale": scale}, notes
