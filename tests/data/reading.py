"""Reading a table into plain arrays that tests can compare."""

from types import SimpleNamespace

import numpy as np

from gradfit.data import ReadOptions, Roles, encode_rows, read_dataset
from gradfit.engine.blocks.block import stack


def arrays(source, encoding=None):
    """Held-out rows have spare columns, which their ``encoding`` folds into the model's own."""
    block = stack(list(source.visit()))
    block = encoding.folded(block) if encoding else block
    return SimpleNamespace(X=block.to_dense(), y=block.y, weights=block.weights, offset=block.offset)


def read(data, target="y", **given):
    options = {key: given.pop(key) for key in list(given) if key in ReadOptions.__dataclass_fields__}
    roles = {key: given.pop(key) for key in list(given) if key in Roles.__dataclass_fields__}
    with read_dataset(data, Roles(target, **roles), ReadOptions(**options), **given) as dataset:
        result = arrays(dataset.source)
    result = SimpleNamespace(**vars(dataset) | vars(result) | {"notes": " ".join(dataset.notes)})
    result.column = lambda name: result.X[:, dataset.names.index(name)].tolist()
    return result


def encode(encoding, data, /, keep=(), **options):
    parts = list(encode_rows(encoding, data, ReadOptions(**options), keep))
    block = encoding.folded(stack([part.block for part in parts]))
    totals = {
        name: dict(sum((getattr(part, name) for part in parts[1:]), getattr(parts[0], name)))
        for name in ("unseen", "lacking", "filled")
    }
    return SimpleNamespace(
        X=block.to_dense(),
        offset=block.offset,
        unusable=np.concatenate([part.unusable for part in parts]).tolist(),
        kept={name: [cell for part in parts for cell in part.kept[name].to_pylist()] for name in parts[0].kept},
        **totals,
    )
