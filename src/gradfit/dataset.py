"""What a fit starts from, whatever the user passed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gradfit.sources.base import Source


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
