"""Who can race, what each is called, and how long they run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gradfit.engine.objective.problem import Problem
from gradfit.engine.rules import GD, RULES, Momentum, Rule
from gradfit.errors import InputError

RACERS: dict[str, Rule | None] = {
    "batch": GD(),
    "sgd": GD(batch_size=1),
    "minibatch": GD(batch_size=10),
    "nesterov": Momentum(nesterov=True),
    **{name: rule() for name, rule in RULES.items()},
    "default": None,
}
LINE_UP = ("batch", "sgd", "minibatch", "momentum", "adagrad", "adam", "default")
_EPOCHS = (500, 200, 100, 50, 20, 10, 5, 3)
_WORK = 100_000_000  # values that the slowest racer may touch; a few tenths of a second
_MANY_SPARSE_COLUMNS = 1000

Racer = str | Rule | None  # a key of RACERS, or an optimizer as `fit` takes it


def line_up(optimizers: Any) -> dict[str, Racer]:
    """Each racer under a name of its own."""
    if isinstance(optimizers, str):
        optimizers = [name.strip() for name in optimizers.split(",")]
    given = LINE_UP if optimizers is None else [optimizers] if isinstance(optimizers, Rule) else optimizers
    racers = list(given.values() if isinstance(given, Mapping) else given)
    if not racers:
        raise InputError("optimizers is empty, so there is nothing to race.")
    for racer in racers:
        if not (racer is None or isinstance(racer, Rule) or (isinstance(racer, str) and racer in RACERS)):
            raise InputError(f"Unknown optimizer {racer!r}. Choose from: {', '.join(RACERS)}.")
    if isinstance(given, Mapping):
        return dict(zip(map(str, given), racers, strict=True))
    rules = [RACERS[racer] if isinstance(racer, str) else racer for racer in racers]
    names = [rule_name(rule) for rule in rules]
    names = [
        f"{name}, lr {rule.lr}" if rule and names.count(name) > 1 else name
        for name, rule in zip(names, rules, strict=True)
    ]
    names = [f"{name} #{place}" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
    return dict(zip(names, racers, strict=True))


def rule_name(rule: Rule | None) -> str:
    return "Default" if rule is None else rule.label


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
