"""Which stored rows are held out from training."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from numbers import Real

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.blocks.block import Block
from gradfit.errors import InputError
from gradfit.output.wording import option

_RUN = 1 << 16


def check_holdout(fraction: float | None, test: object) -> None:
    if fraction is not None and not (isinstance(fraction, Real) and 0 < fraction < 1):
        raise InputError(f"{option('holdout')} must be a fraction between 0 and 1, not {fraction!r}.")
    if fraction is not None and test is not None:
        raise InputError(f"Give {option('holdout')} or {option('test')}, not both.")


def held_groups(count: int, fraction: float, seed: int | None) -> Array:
    """A mask of the groups to hold out, among so many."""
    if count < 2:
        raise InputError(f"{option('holdout')} needs two or more {option('groups')} to keep apart.")
    return np.random.default_rng(seed).permutation(count) < np.clip(round(fraction * count), 1, count - 1)


def latest_trained(quantiles: Callable[[Array], Array], fraction: float) -> float:
    """The rows after this time are held out. Those at one time stay together, so the last time always is."""
    first, start, last = quantiles(np.array([0, 1 - fraction, 1]))
    if not first < last:
        raise InputError(f"{option('holdout')} needs earlier and later rows, but {option('time')} has only one value.")
    return float(min(start, np.nextafter(last, first)))


class Split:
    """Holds out a fraction of the rows in chunks of these sizes, and all of any later chunk: those are the test's.

    Each run of rows gives its exact share, so the choice takes little memory and doesn't depend on the chunks.
    """

    def __init__(self, sizes: Sequence[int], fraction: float | None, seed: int | None) -> None:
        self._starts = [0, *accumulate(sizes)]
        self._fraction = fraction
        self._seed = np.random.SeedSequence(seed).entropy if fraction else None
        self.chunks, self.rows = len(sizes), self._starts[-1]
        self.held = round((fraction or 0) * self.rows)
        if fraction and not 0 < self.held < self.rows:
            use = "fit" if self.held else "test"
            raise InputError(f"{option('holdout', str(fraction))} of {self.rows:,} rows leaves none to {use}.")

    def select(self, index: int, held_out: bool, rows: int) -> Array:
        """A mask of the chunk's rows that are held out, or of those that aren't."""
        if index >= self.chunks or not self._fraction or not rows:
            return np.full(rows, (index >= self.chunks) == held_out)
        start = self._starts[index]
        runs = [self._run(run, self._fraction) for run in range(start // _RUN, (start + rows - 1) // _RUN + 1)]
        return np.concatenate(runs)[start % _RUN :][:rows] == held_out

    def side(self, block: Block, index: int, held_out: bool) -> Block:
        """The rows of a chunk's block that ``select`` marks."""
        used = self.select(index, held_out, block.rows)
        return block if used.all() else block.take(np.flatnonzero(used))

    def _run(self, run: int, fraction: float) -> Array:
        start, stop = run * _RUN, min((run + 1) * _RUN, self.rows)
        rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(run,)))
        held = np.zeros(stop - start, bool)
        count = round(fraction * stop) - round(fraction * start)
        held[rng.choice(stop - start, count, replace=False, shuffle=False)] = True
        return held


class PartSplit(Split):
    """One part's view of the split of a whole table, in which ``before`` rows precede it."""

    def __init__(self, sizes: Sequence[int], before: int, total: int, fraction: float | None, seed: int) -> None:
        super().__init__([before, *sizes, total - before - sum(sizes)], fraction, seed)
        self._starts, self.chunks = self._starts[1:], len(sizes)


def part_splits(parts: Sequence[Sequence[int]], fraction: float | None, seed: int) -> list[PartSplit]:
    """For consecutive parts whose chunks have these sizes."""
    *befores, total = accumulate(map(sum, parts), initial=0)
    return [PartSplit(sizes, before, total, fraction, seed) for sizes, before in zip(parts, befores, strict=True)]
