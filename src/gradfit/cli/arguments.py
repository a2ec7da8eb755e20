"""From flags to the library's arguments. A flag that wasn't used is None, or () if it may be repeated."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from gradfit.errors import InputError
from gradfit.options import OPTIONS, as_optimizer
from gradfit.output.wording import alternatives, option

if TYPE_CHECKING:
    from gradfit.engine.losses import Loss
    from gradfit.engine.rules import Rule

Flags = Mapping[str, Any]
_LOSS_FLAGS = {"threshold": "huber", "power": "tweedie", "shape": "negative_binomial"}


def given(flags: Flags, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named flags that were used."""
    return {name: flags[name] for name in names if flags.get(name) not in (None, ())}


def fit_arguments(flags: Flags) -> dict[str, Any]:
    """The arguments of ``gradfit.fit``, but for the optimizer."""
    arguments = given(flags, ["data", *(name for name in OPTIONS if name != "optimizer")])
    arguments |= _penalties(flags)
    if "dispersion" in arguments:
        arguments["dispersion"] = _number_or_word("dispersion", arguments["dispersion"], "pearson")
    if "na" in arguments:
        arguments["na"] = [marker for text in arguments["na"] for marker in _markers(text)]
    if "reference" in arguments:
        arguments["reference"] = dict(map(_column_and_level, arguments["reference"]))
    if "weight_kind" in arguments and "weights" not in arguments:
        raise InputError("--weight-kind applies only with --weights.")
    return arguments | {"loss": _loss(flags)}


def rule(flags: Flags) -> Rule | None:
    """The optimizer that ``--optimizer`` and its options describe, or None for the default."""
    from dataclasses import fields, replace

    from gradfit.engine.rules import RULES

    chosen: Rule | None = as_optimizer(flags.get("optimizer"))
    name = chosen.name if chosen else "default"
    offered = {each: [field.name for field in fields(kind)] for each, kind in RULES.items()}
    options = given(flags, dict.fromkeys(flag for names in offered.values() for flag in names))
    for flag, value in options.items():
        if flag not in offered.get(name, ["seed"]):
            takers = [each for each in RULES if flag in offered[each]]
            raise InputError(
                f"{option(flag, value is not False)} doesn't apply to the {name} optimizer. "
                f"It needs --optimizer {alternatives(takers)}."
            )
    return chosen and replace(chosen, **descent_arguments(flags, options))


def descent_arguments(flags: Flags, names: Iterable[str]) -> dict[str, Any]:
    arguments = given(flags, names)
    if "lr" in arguments:
        arguments["lr"] = _number_or_word("lr", arguments["lr"])
    if "start" in arguments:
        arguments["start"] = _start(arguments["start"])
    return arguments


def _number_or_word(name: str, text: str, word: str = "auto") -> float | str:
    try:
        return word if text.strip().lower() == word else float(text)
    except ValueError:
        raise InputError(f"{option(name)} must be a number such as 0.01, or {word}, not {text!r}.") from None


def _penalties(flags: Flags) -> dict[str, Any]:
    """Each use of --l1 or --l2 gives a term's strength, or that of all the other terms."""
    from gradfit.engine.cross_validation import Auto

    folding = given(flags, ("folds", "strengths", "rule"))
    auto, any_auto = Auto(**folding) if folding else "auto", False
    penalties = {}
    for name, uses in given(flags, ("l1", "l2")).items():
        by_term = {}
        for use in uses:
            term, _, text = use.rpartition("=")  # a term may hold an equals sign itself, as in ns(age, df=5)
            strength = _number_or_word(name, text)
            by_term[term or "."] = auto if strength == "auto" else strength
            any_auto |= strength == "auto"
        penalties[name] = by_term["."] if by_term.keys() == {"."} else by_term
    if folding and not any_auto:
        raise InputError(f"--{next(iter(folding))} applies only with --l1 auto or --l2 auto.")
    return penalties


def _column_and_level(text: str) -> tuple[str, str]:
    column, equals, level = text.partition("=")
    if not (column and equals):
        raise InputError(f"--reference must be a column and its level, such as plan=basic, not {text!r}.")
    return column, level


def _start(text: str) -> list[float] | str:
    if text.strip().lower() == "random":
        return "random"
    try:
        return [float(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise InputError(f"--start must be random, or numbers with commas such as -120,-4, not {text!r}.") from None


def _markers(text: str) -> list[str]:
    """One use of --na, which may list several markers, as --features lists columns."""
    from gradfit.data.types.numerals import parse_number
    from gradfit.data.types.styles import is_formatted_number

    if "," in text and parse_number(text, ",") is not None:
        whole, fraction = text.split(",")
        raise InputError(f"--na {text} is ambiguous. Write --na {whole}.{fraction}, or --na {whole} --na {fraction}.")
    return [text] if is_formatted_number(text) else [*dict.fromkeys([text, *re.split("[,，、]", text)])]


def _loss(flags: Flags) -> str | Loss:
    from gradfit.engine.losses import LOSSES
    from gradfit.engine.objective.loss_choice import requested_loss

    name = str(requested_loss(flags.get("loss") or "auto"))
    options = given(flags, _LOSS_FLAGS)
    for flag, owner in _LOSS_FLAGS.items():
        if flag in options and name != owner:
            raise InputError(f"--{flag} applies only with --loss {owner}.")
    return LOSSES[name](**options) if options else name
