"""Checking that pandas objects which are matched by position are meant to be."""

import sys
from collections.abc import Mapping

from gradfit.errors import InputError


def require_same_order(given: Mapping[str, object]) -> None:
    """Refuse pandas objects whose indexes pair their rows otherwise than their positions do.

    A plain 0, 1, 2, ... beside other labels says nothing, and nor do indexes that share no label.
    """
    if (pandas := sys.modules.get("pandas")) is None:
        return
    indexes = [(what, each.index) for what, each in given.items() if isinstance(each, pandas.Series | pandas.DataFrame)]
    for (what, index), (other_what, other) in ((indexes[0], later) for later in indexes[1:]):
        if len(index) != len(other) or index.equals(other):
            continue
        shared = index.to_flat_index().isin(other.to_flat_index())
        plain = pandas.RangeIndex(len(index))
        if shared.all() or (shared.any() and not index.equals(plain) and not other.equals(plain)):
            raise InputError(
                f"The index of {other_what} differs from that of {what}, as after sorting or filtering only one of "
                "them, so their rows would not match. To match them by index, use .loc[data.index]. To match them by "
                "position, use .to_numpy()."
            )
