"""What a fit starts from, whatever the user passed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gradfit.engine.sources.base import Source


class NumberedNames(Sequence[str]):
    """x0, x1, ... made on demand: a million strings would take longer than a sparse fit."""

    def __init__(self, count: int) -> None:
        self._numbers = range(count)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        found = self._numbers[index]
        return [f"x{number}" for number in found] if isinstance(found, range) else f"x{found}"


@dataclass(frozen=True)
class Dataset:
    """Rows ready for the engine.

    names:     one for each column of the blocks.
    target:    the target's name.
    labels:    for a text or boolean target, its labels in sorted order; ``Block.y`` then holds their positions.
    exposure:  whether the offset includes the log of an exposure.
    encoding:  for tables, the stored recipe that turns new rows into these columns.
    notes:     what was done to the data, a sentence each.
    held_out:  rows kept back for the metrics, encoded like ``source``.
    offset:    whether the user gave an offset, which predictions then need too.
    """

    source: Source
    names: Sequence[str]
    target: str = "y"
    labels: tuple[Any, ...] | None = None
    exposure: bool = False
    encoding: Any = None
    notes: tuple[str, ...] = ()
    held_out: Source | None = None
    offset: bool = False
