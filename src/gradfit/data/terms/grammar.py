"""The grammar of formulas, for Lark. One tree serves for terms and for the arithmetic within them."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gradfit.data.terms.expressions import (
    MAX_DEPTH,
)
from gradfit.errors import InputError
from gradfit.output.wording import shown

if TYPE_CHECKING:
    from lark import Lark, Tree

MAX_LENGTH = 100_000

_GRAMMAR = r"""
    start: [either] "~" either
    !?either: both ("|" both)*
    !?both: comparison ("&" comparison)*
    !?comparison: sum (("<" | "<=" | ">" | ">=" | "==" | "!=") sum)?
    !?sum: product (("+" | "-") product)*
    !?product: cross (("*" | "/") cross)*
    !?cross: unary (":" unary)*
    !?unary: ("+" | "-") unary -> signed | power
    !?power: atom (("^" | "**") unary)?
    ?atom: NUMBER -> number | STRING -> string | NAME -> name | QUOTED -> name | "." -> dot
        | NAME "(" arguments ")" -> call | "[" arguments "]" -> list | "(" either ")" -> group
    arguments: (argument ("," argument)*)?
    ?argument: either | NAME "=" either -> keyword
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    NAME: /\.?([A-Za-z_]|[^\x00-\x7f\s])([A-Za-z0-9_.]|[^\x00-\x7f\s])*/
    QUOTED: /`([^`]|``)+`/
    STRING: /"[^"]*"|'[^']*'/
    %ignore /\s+/
"""
_UNQUOTED = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')|[^`"']+""")
_NARROW = str.maketrans("～（）［］，：＋－−＊／＾＝｜＜＞", "~()[],:+--*/^=|<>")  # as a Chinese keyboard types them


def has_tilde(text: object) -> bool:
    return isinstance(text, str) and ("~" in text or "～" in text)


def names_in(text: str) -> list[str]:
    """Whatever may be a column's name, for use before the table's header is known."""
    return [unquoted(node.children[0]) for node in parse_tree(text).find_data("name")]


@functools.cache
def _parser() -> Lark:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


@functools.lru_cache(8)
def parse_tree(text: str) -> Tree[Any]:
    from lark import UnexpectedInput

    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    try:
        tree = _parser().parse(_UNQUOTED.sub(lambda found: found[1] or found[0].translate(_NARROW), text))
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", "") == "$END":
            lacks = "a bracket or a term is missing at its end" if has_tilde(text) else "it has no ~"
            raise InputError(f"The formula {shown(text)} is incomplete: {lacks}. An example is y ~ a + b.") from None
        raise InputError(
            f"The formula can't be read from {shown(text[error.pos_in_stream :])} on. Join terms with + or *, and put "
            "a name that has spaces or symbols in backticks, as in `unit price`."
        ) from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in getattr(node, "children", ())]
    if level:
        raise InputError(f"The formula is nested too deeply. The limit is {MAX_DEPTH} levels.")
    return tree


def unquoted(token: Any) -> str:
    return token[1:-1].replace("``", "`") if token.type == "QUOTED" else str(token)


def operations(node: Any) -> Iterable[tuple[str, Any]]:
    """After a chain's first operand, each operator with the next."""
    return zip(node.children[1::2], node.children[2::2], strict=True)
