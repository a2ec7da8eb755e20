"""Numbers that are not quantities: a value such as -999 that stands for missing, and columns of codes.

Neither can be told for certain, so each is fitted as it stands, with a warning. Both are sought in a sample of rows.
"""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gradfit.engine.arrays import Array

_NINES = re.compile(r"-?9+(?:\.9*|[678])?")
_NEAR = 0.25  # 997, 998 and 999 are one family of markers, so values this close to an extreme are not the others
_MOST_MARKERS = 3
# How far a marker lies from the other values, in multiples of their range: if it is written like one, and if not.
_FAR, _VERY_FAR = 3, 20
_CODE_NAME = re.compile(
    r"(?i:(?:^|[\s_.-])(?:id|code|zip|fips|naics|sku)|(?:zip|post|postal|area|bar)code)$"
    r"|[a-z](?:I[dD]|Code)$|(?:编号|编码|代码|邮编|編號|編碼|代碼)$"
)
_LEAST_CODE, _YEARS = 1000, (1500, 2100)
_MOST_EXAMINED = 200  # columns


def find_sentinels(
    names: Sequence[str], sample: Array, ranges: Array, whole_column: Callable[[str], Iterable[Array]]
) -> dict[str, set[float]]:
    """For each column that has them, the repeated values that lie far outside all its others.

    sample: rows x columns, with NaN for gaps.
    ranges: each whole column's least and greatest value, as columns x 2.
    """
    found: dict[str, set[float]] = {}
    with np.errstate(over="ignore", invalid="ignore"):
        for sign, ends in ((-1, ranges[:, 0]), (1, ranges[:, 1])):
            # With the sign applied, the extreme is always the greatest value.
            limits = sign * ends - _NEAR * np.abs(ends)
            nearest, farthest = _span_below(sign * sample, limits)
            spread = nearest - farthest
            far = (sign * ends - nearest > _FAR * spread) | ((ends <= -99) & (sign < 0) & (nearest <= 0))
            for at in np.flatnonzero(far & (spread > 0) & (ends != 0))[:_MOST_EXAMINED]:
                if _is_sentinel(ends[at], sign * nearest[at], sign * farthest[at]) and (
                    values := _confirmed(whole_column(names[at]), ends[at], limits[at], sign)
                ):
                    found.setdefault(names[at], set()).update(values)
    return found


def _span_below(values: Array, limits: Array | float) -> tuple[Array, Array]:
    """Each column's greatest and least value under its limit."""
    below = values < limits
    return values.max(axis=0, where=below, initial=-np.inf), values.min(axis=0, where=below, initial=np.inf)


def _is_sentinel(value: float, nearest: float, farthest: float) -> bool:
    """Whether a value looks like a marker, beside others that run from ``nearest`` to ``farthest``."""
    gap, spread = abs(value - nearest), abs(nearest - farthest)
    nines = _NINES.fullmatch(f"{value:.15g}") is not None
    if nines and value <= -99 and nearest >= 0:
        return True
    return gap > spread * (_FAR if nines or (value < 0 < farthest and value % 1 == 0) else _VERY_FAR)


def _confirmed(parts: Iterable[Array], extreme: float, limit: float, sign: int) -> set[float]:
    """The values near this extreme, if in the whole column they are few, repeated, and still far from the others."""
    values: set[float] = set()
    rows, nearest, farthest = 0, -np.inf, np.inf
    for part in parts:
        outlying = part[sign * part >= limit]
        rows += len(outlying)
        values.update(np.unique(outlying)[: _MOST_MARKERS + 1].tolist())
        if len(values) > _MOST_MARKERS:
            return set()
        greatest, least = _span_below(sign * part, limit)
        nearest, farthest = max(nearest, float(greatest)), min(farthest, float(least))
    return values if rows > len(values) and _is_sentinel(extreme, sign * nearest, sign * farthest) else set()


def find_codes(names: Sequence[str], sample: Array, ranges: Array) -> list[str]:
    """The columns of whole numbers that seem to name groups. The arguments are those of ``find_sentinels``."""
    whole = np.flatnonzero((ranges[:, 0] >= 0) & (ranges % 1 == 0).all(axis=1)).tolist()
    candidates = [at for at in whole if ranges[at, 1] >= _LEAST_CODE or _CODE_NAME.search(names[at])]
    return [names[at] for at in candidates[:_MOST_EXAMINED] if _are_codes(names[at], sample[:, at])]


def _are_codes(name: str, column: Array) -> bool:
    column = np.sort(column[~np.isnan(column)])
    values, counts = np.unique(column, return_counts=True)
    # One slope fits two values as well as an indicator does. An id that never repeats groups nothing.
    if len(values) < 3 or (values % 1).any() or values[-1] > 2**53 or 2 * counts[counts > 1].sum() < len(column):
        return False
    if _CODE_NAME.search(name):
        return True
    low, high = column[len(column) // 4], column[3 * len(column) // 4]
    if len(values) < 10 or high > 10 * low or (_YEARS[0] <= low and high <= _YEARS[1]):
        return False
    # A measurement that is common has common neighbours, unless it is a round number or a price. A code has none.
    steps = np.diff(values).astype(np.int64)
    adjacent = steps == np.gcd.reduce(steps)
    neighbours = np.append(counts[1:] * adjacent, 0) + np.append(0, counts[:-1] * adjacent)
    isolated = (counts > 1 + 3 * neighbours) & (values >= _LEAST_CODE) & (values % 5 != 0) & (values % 100 != 99)
    return bool(3 * counts[isolated].sum() > len(column))
