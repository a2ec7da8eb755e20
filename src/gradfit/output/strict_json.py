"""JSON that every parser accepts: NaN and infinity become null."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np


def strict_json(record: dict[str, Any]) -> str:
    """One object, with a line for each key. Floats are written with the digits that give back their bits."""
    lines = (f" {json.dumps(key)}: {json.dumps(_plain(value), allow_nan=False)}" for key, value in record.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f" and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [*map(_plain, value)] if isinstance(value, Iterable) else value
