"""When two names or levels are one word typed in two ways, such as "Male" and "MALE.", and how words are ordered."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from gradfit.engine.arrays import Array

_SHORT_WORDS = {"no", "ok", "on", "ja", "si", "uk", "us", "eu"}


def tidy(text: str) -> str:
    """Without the differences that can't be seen: padding round it, and how accents are composed."""
    text = text.strip("\0\ufeff\u200b").strip()
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def loose(name: str) -> str:
    """What stays the same when a name is typed in another case, or with other spacing."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).replace("_", "")


def natural_order(text: str) -> tuple[list[Any], str]:
    """A sort key that puts part2 before part10."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], text


def class_order(labels: Iterable[Any]) -> tuple[Any, ...]:
    """Sorted. The second of two is the positive class, which their case must not decide: "Yes" comes after "no"."""
    ordered = sorted(labels)
    return tuple(sorted(ordered, key=as_word) if len(ordered) == 2 and isinstance(ordered[0], str) else ordered)


def typed_labels(texts: Sequence[str]) -> list[Any]:
    """Labels as integers or truth values, if that is what they all spell."""
    if set(texts) <= {"False", "True"}:
        return [text == "True" for text in texts]
    whole = all(text.removeprefix("-").isdecimal() and len(text) < 19 and str(int(text)) == text for text in texts)
    return [int(text) for text in texts] if whole else list(texts)


def as_word(level: str) -> str:
    """Without letter case, full-width forms, repeated spaces and a closing full stop."""
    text = level if level.isascii() else unicodedata.normalize("NFKC", level)
    return " ".join(text.casefold().split()).rstrip(".。") or text


def alike(levels: Sequence[str], counts: Array) -> list[list[int]]:
    """The groups of levels in use that spell the same word, each with its commonest first."""
    first: dict[str, int] = {}
    groups: defaultdict[int, list[int]] = defaultdict(list)
    for at in counts.nonzero()[0].tolist():
        if (head := first.setdefault(as_word(levels[at]), at)) != at:
            groups[head].append(at)
    return [sorted([head, *rest], key=lambda at: (-counts[at], levels[at])) for head, rest in groups.items()]


def case_matters(groups: Sequence[Sequence[str]]) -> bool:
    """Whether a column with these groups of spellings holds codes. Among many names, a JJ and a Jj don't make it so."""
    return 5 * sum(map(_are_codes, groups)) >= len(groups) > 0


def _is_usual_case(word: str) -> bool:
    return word in (word.lower(), word.upper(), word.title(), word.capitalize())


def _are_codes(spellings: Sequence[str]) -> bool:
    """Whether their case seems to carry meaning, as in the genotypes aa, Aa and AA, or the keys x7Qb and x7qB."""
    word = as_word(spellings[0])
    if len({level.casefold() for level in spellings}) == len(spellings):
        return False
    if sum(map(str.isalpha, word)) < 3 and word not in _SHORT_WORDS:
        return True
    irregular = [level for level in spellings if not all(map(_is_usual_case, level.split()))]
    # One such spelling is a name like McLean, unless its letters come in pairs as genes do.
    return len(irregular) > 1 or (bool(irregular) and word[::2] == word[1::2])
