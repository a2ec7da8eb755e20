"""The rows of a table that are scored apart from training."""

from dataclasses import replace
from typing import Any

from gradfit.data.options import ReadOptions
from gradfit.data.readers.paths import is_frame
from gradfit.data.terms.apply import converter_like, open_like
from gradfit.data.terms.recipe import Encoding
from gradfit.data.training.scan import Scan
from gradfit.engine.dataset import Dataset
from gradfit.engine.sources.base import Source
from gradfit.errors import InputError
from gradfit.output.wording import counted


def scan_test(scan: Scan, encoding: Encoding, test: Any, options: ReadOptions) -> None:
    """Add the test rows to a scan. They have no say in the columns' kinds."""
    scan.judged = dict(scan.kinds)
    paired = isinstance(test, tuple) and len(test) == 2 and is_frame(test[0])
    data, arrays = (test[0], {"target": test[1]}) if paired else (test, {})
    if unmatched := scan.plan.arrays.keys() - arrays.keys():
        raise InputError(
            f"The test rows need their own {' and '.join(sorted(unmatched))}. Name a column for it in both tables, or "
            "for the target alone, pass test=(frame, y)."
        )
    with open_like(encoding, data, options, arrays) as source:
        if paired:
            own = [f"{name} (column)" if name == scan.plan.target else name for name in source.table.names[:-1]]
            source.table.names = (*own, scan.plan.target)
        features = [feature.name for group in (encoding.numbers, encoding.categories) for feature in group]
        scan.read(source, converter_like(encoding, source, options), features)


def with_held_out(dataset: Dataset, held_out: Source, offered: int) -> Dataset:
    if not held_out.rows:
        raise InputError("No held-out row can be scored: each lacks a value, or has a class that training never saw.")
    notes = dataset.notes
    if unscored := offered - held_out.rows:
        notes += (f"Not scored: {counted(unscored, 'held-out row')} with a missing value, no exposure or a new class.",)
    return replace(dataset, held_out=held_out, notes=notes)
