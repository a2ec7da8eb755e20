"""JSON that every parser accepts: NaN and infinity become null."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np


def strict_json(record: dict[str, Any]) -> str:
    """One object, with a line for each key. Floats are written with the digits that give back their bits."""
    return "{\n" + ",\n".join(f" {member}" for member in _members(record)) + "\n}"


def _members(record: dict[str, Any]) -> list[str]:
    return [f"{json.dumps(str(key))}: {_text(value)}" for key, value in record.items()]


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.dtype == np.float64 and value.ndim:
        import orjson  # ten times as fast on floats, but it refuses some text and integers that json takes

        return orjson.dumps(np.ascontiguousarray(value), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    if isinstance(value, dict):
        return "{" + ", ".join(_members(value)) + "}"
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [*map(_plain, value)] if isinstance(value, Iterable) and not isinstance(value, str) else value
