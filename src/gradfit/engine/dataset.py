"""What a fit starts from, whatever the user passed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gradfit.engine.arrays import Array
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
class TermColumns:
    """The consecutive columns of X that one term of a table became.

    factors:    the names of the factors that it multiplies. One term is marginal to another if its own are a subset.
    categories: whether it is a category or a product of them, whose columns are mutually exclusive sparse indicators.
    absorbed:   whether it stands after the formula's bar. Such terms have the last columns of X.
    reference:  for one category with a reference level, the name that this level's column would have had.
    """

    name: str
    columns: slice
    factors: frozenset[str]
    categories: bool = False
    absorbed: bool = False
    reference: str | None = None


@dataclass(frozen=True)
class ExtraColumn:
    """A column of the table that ``Block.extras`` carries beside X: as codes below ``levels``, or as numbers."""

    name: str
    levels: int | None = None


@dataclass(frozen=True, eq=False)
class PartlyAuto:
    """A penalty that cross-validation chooses for the columns in the mask ``chosen``. The others keep ``fixed``."""

    auto: Any
    chosen: Array
    fixed: Array


@dataclass(frozen=True)
class Dataset:
    """Rows ready for the engine.

    names:     one for each column of the blocks.
    target:    the target's name.
    labels:    for a text or boolean target, its labels, with the event last; ``Block.y`` then holds their positions.
    exposure:  whether the offset includes the log of an exposure.
    encoding:  for tables, the stored recipe that turns new rows into these columns.
    notes:     what was done to the data, a sentence each.
    held_out:  rows kept back for the metrics, encoded like ``source``.
    offset:    whether the user gave an offset, which predictions then need too.
    intercept: False if a formula removed the intercept.
    terms:     for tables, the terms in the formula's order.
    extras:    what ``Block.extras`` holds, by its key: cluster, cluster2, groups, time, trials or exposure.
               For a formula in one column, the key x has that column.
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
    intercept: bool = True
    terms: tuple[TermColumns, ...] = ()
    extras: dict[str, ExtraColumn] = field(default_factory=dict)

    def for_held_out(self, parameters: Array) -> Array:
        """The parameters for the rows of ``held_out``, which have further columns for unseen levels."""
        return parameters if self.encoding is None else self.encoding.extended(parameters)
