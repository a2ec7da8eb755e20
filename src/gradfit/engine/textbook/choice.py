"""One compiled loop for several rules, with the rule picked as it runs."""

from __future__ import annotations

from typing import Any

from numba.extending import overload

from gradfit.engine.blocks.jit import INLINED, call, formula
from gradfit.engine.rules import RULES, Rule


def choice_of(rule: Rule, shared: bool) -> tuple[tuple[Any, ...], int]:
    """A ``shared`` loop holds every rule. Its steps are slower, but a race compiles it only once."""
    updates = [each.update for each in RULES.values()]
    if not (shared and rule.update in updates):
        updates = [rule.update]
    return tuple(map(formula, updates)), updates.index(rule.update)


def call_chosen(formulas: tuple[Any, ...], index: int, arguments: tuple[Any, ...]) -> Any:
    """Inside a kernel, ``call(formulas[index], arguments)``. Each formula has its own type, so that won't compile."""
    raise NotImplementedError


@overload(call_chosen, jit_options=INLINED, strict=False)
def _call_chosen(formulas: Any, index: Any, arguments: Any) -> Any:
    if len(formulas) == 1:
        return lambda formulas, index, arguments: call(formulas[0], arguments)
    return lambda formulas, index, arguments: (
        call_chosen(formulas[1:], index - 1, arguments) if index else call(formulas[0], arguments)
    )
