"""What is said of an option that doesn't exist: the name, or the call, that was probably meant."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from gradfit.errors import InputError
from gradfit.options.kinds import as_optimizer
from gradfit.output.wording import brief, nearest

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
    from gradfit.engine.rules import GD, RULES, Rule

    chosen = as_optimizer(given.get("optimizer"))
    meant = {_SYNONYMS.get(each, each): value for each, value in given.items() if each not in known}
    for kind in (type(chosen) if isinstance(chosen, Rule) else GD, *RULES.values()):
        own = {each.name for each in fields(kind)}
        if "optimizer" in known and _SYNONYMS.get(name, name) in own:
            arguments = ", ".join(f"{each}={brief(value)}" for each, value in meant.items() if each in own)
            return f"It belongs to a textbook optimizer, so write optimizer=gradfit.{kind.__name__}({arguments})."
    return ""
