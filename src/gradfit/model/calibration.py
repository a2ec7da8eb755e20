"""Actual against expected: the mean target and the mean prediction in each of some groups of rows.

With an exposure, both are rates, and the groups' sizes are exposures.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.data import is_table
from gradfit.data.readers.arrow import cells_of
from gradfit.data.types.cells import Cells
from gradfit.data.types.numerals import Markers, parse_number
from gradfit.data.types.spellings import natural_order
from gradfit.engine.arrays import Array, to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.blocks.columns import select_columns
from gradfit.engine.blocks.tile import Tile
from gradfit.engine.dataset import TermColumns
from gradfit.engine.objective import Objective
from gradfit.errors import InputError
from gradfit.model.inference.weights import SIZE
from gradfit.model.metrics import Scorer, held_out_rows
from gradfit.model.prediction import table_scores
from gradfit.options import ReadOptions, refuse_unknown
from gradfit.output.wording import nearest, shown

if TYPE_CHECKING:
    from gradfit.model.result import Model

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:]+)?$")
_SAMPLE_ROWS = 50_000  # that place the edges between groups
_MOST_VALUES = 25  # a column with more different values is cut into ranges


@dataclass(frozen=True, eq=False)
class Calibration:
    """One entry for each group that has rows. ``places`` is its mean value of the column, or ``labels`` its level.

    stderr: of actual minus expected, from the rows' own scatter.
    rows:   which rows they are, in words.
    """

    size: Array
    actual: Array
    expected: Array
    stderr: Array
    places: Array
    labels: list[str] | None
    rows: str

    @classmethod
    def of(cls, sums: Array, labels: list[str] | None, rows: str) -> Calibration:
        [used] = (sums[0] > 0).nonzero()
        size, actual, expected, squares, places = sums[:, used]
        if not len(used):
            raise InputError("No row has both a target and a prediction.")
        kept = labels and [labels[place] for place in used.tolist()]
        return cls(size, actual / size, expected / size, np.sqrt(squares) / size, places / size, kept, rows)

    def largest(self, count: int) -> Calibration:
        kept = np.sort(np.argsort(-self.size, kind="stable")[:count])
        numbers: dict[str, Any] = {
            key: value[kept] for key, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, labels=self.labels and [self.labels[place] for place in kept.tolist()], **numbers)


@dataclass(frozen=True, eq=False)
class _Grouping:
    """By the predicted rate if ``columns`` is None. Without ``edges``, by which of those indicators is 1, if any."""

    columns: Array | None
    edges: Array | None = None

    def values(self, tile: Tile, rate: Array) -> Array:
        if self.columns is None:
            return rate
        part = select_columns(tile.block, self.columns)
        numbers = np.arange(1.0, 1 + part.columns)
        width = part.dense.shape[1]
        return to_host(part.dense) @ numbers[:width] + (0 if part.sparse is None else part.sparse @ numbers[width:])


def predicts_means(model: Model) -> bool:
    loss = model.loss_function
    return model.status != "diverged" and not loss.is_multiclass and (loss.gives_probabilities or not loss.classifies)


def require_means(model: Model) -> None:
    if not predicts_means(model):
        which = "a diverged model" if model.status == "diverged" else f"the {model.loss} loss"
        raise InputError(f"This figure needs one predicted mean for each row, which {which} doesn't give.")


def by_prediction(model: Model, groups: int) -> Calibration:
    """In groups of equal size, from the lowest predictions to the highest."""
    return _of_own_rows(model, _Grouping(None), None, groups)


def features_of(model: Model) -> list[str]:
    return [*(term.name for term in model.terms if term.categories), *model.names]


def by_feature(model: Model, name: str, groups: int) -> Calibration:
    """By one of the model's columns, or by the levels of one of its categories."""
    category = next((term for term in model.terms if term.name == name and term.categories), None)
    if category:
        columns = np.arange(category.columns.start, category.columns.stop)
        labels = _level_names(model, category)
        if model.training and model.training.dataset.held_out is not None:
            # Those rows have further columns for levels that training never saw.
            spare = [np.r_[place] for term, place in model.encoding.spare_places.items() if term.name == name]
            columns = np.concatenate([columns, *spare])
            labels += ["(unseen)"] * (1 + len(columns) - len(labels))
        return _of_own_rows(model, _Grouping(columns), labels, groups)
    if name not in (known := features_of(model)):
        raise InputError(
            f"{shown(name)} is not a column or a category of the model. {nearest(name, known)}"
            "For any other column, give the table as data."
        )
    return _of_own_rows(model, _Grouping(np.array([model.names.index(name)])), None, groups)


def by_column(
    model: Model, name: str, data: Any, groups: int, weights: str | None = None, **options: Any
) -> Calibration:
    """By any column of a table that also holds the target."""
    refuse_unknown(options, [*ReadOptions.declared, "weights"], "actual_expected")
    if not is_table(data) or not (weights is None or isinstance(weights, str)):
        raise InputError("data must be a file or a data frame, and weights the name of one of its columns.")
    keep, kept, parts = list(dict.fromkeys([name, weights or name])), [], []
    for batch, z in table_scores(model, data, ReadOptions(**options), keep, with_target=True):
        kept.append([cells_of(column) for column in batch.kept.values()])
        block = batch.block
        unit = block.extras.get("trials", _exposure(block) if model.exposure else np.ones(block.rows))
        mean = model.loss_function.mean(z[0]) * block.extras.get("trials", 1.0)
        parts.append([block.y, mean, unit])
    y, mean, unit = np.hstack(parts)
    values, labels = _column([each[0] for each in kept], options.get("decimal"))
    amounts, words = (
        _column([each[-1] for each in kept], options.get("decimal")) if weights else (np.ones(len(y)), None)
    )
    if words or (amounts < 0).any():
        raise InputError(f"The weights in {shown(weights)} must be numbers, 0 or more.")
    used = np.isfinite(values + y + mean + unit + amounts)
    values, y, mean, amounts, unit = (each[used] for each in (values, y, mean, amounts, unit))
    edges = None if labels else _edges(values, amounts * unit, groups, each_value=True)
    return Calibration.of(_sums(edges, labels, values, y, mean, amounts, unit), labels, f"{len(y):,} rows")


def _column(parts: list[Cells], decimal: str | None) -> tuple[Array, list[str] | None]:
    """Numbers, or else each row's place among the labels. A date becomes its year, with a fraction."""
    if all(part.numbers is not None and part.declared in (None, "number", "date") for part in parts):
        numbers = np.concatenate([part.numbers for part in parts if part.numbers is not None]).astype(np.float64)
        return _years(numbers) if any(part.declared == "date" for part in parts) else numbers, None
    coded, markers = [part.distinct() for part in parts], Markers()
    texts = sorted({text.strip() for own, _ in coded for text in own}, key=natural_order)
    found = {text: np.nan if text in markers else parse_number(text, decimal or ".") for text in texts}
    are_numbers = None not in found.values() and not any(part.declared == "text" for part in parts)
    found = found if are_numbers else {text: place for place, text in enumerate(texts)}
    if not are_numbers and all(_ISO_DATE.match(text) for text in texts if text):
        with suppress(ValueError):
            days = (np.array(texts, "datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")
            found, are_numbers = dict(zip(texts, _years(days).tolist(), strict=True)), True
    values = [np.array([found[text.strip()] for text in own], np.float64)[codes] for own, codes in coded]
    return np.concatenate(values), None if are_numbers else [text or "(missing)" for text in texts]


def _years(days: Array) -> Array:
    return 1970 + days / 365.2425


def _exposure(block: Block) -> Array:
    """The offset is its logarithm, unless the user gave one too."""
    assert block.offset is not None
    return to_host(block.extras["exposure"] if "exposure" in block.extras else np.exp(block.offset))


def _level_names(model: Model, term: TermColumns) -> list[str]:
    return [
        name.removeprefix(f"{term.name}=")
        for name in (term.reference or "(the rest)", *model.column_names[term.columns])
    ]


def _of_own_rows(model: Model, grouping: _Grouping, labels: list[str] | None, groups: int) -> Calibration:
    """The held-out rows if there are any, and otherwise the training rows."""
    assert model.training
    model.training.require_unchanged()
    objective: Objective = model.training.problem.objective
    scorer, rows = Scorer(objective.loss, objective.scaling.from_data_units(model.parameters)), "training rows"
    with np.errstate(all="ignore"):
        if held_out := held_out_rows(model, model.parameters):
            (objective, scorer), rows = held_out, "held-out rows"
        if labels is None:
            share = _SAMPLE_ROWS / objective.source.rows
            values, sizes = np.hstack(objective.over_tiles(_sampled, scorer, model.exposure, grouping, share))
            grouping = replace(grouping, edges=_edges(values, sizes, groups, grouping.columns is not None))
        return Calibration.of(objective.over_tiles(_tile_sums, scorer, model.exposure, grouping, labels), labels, rows)


def _edges(values: Array, sizes: Array, groups: int, each_value: bool) -> Array:
    """The upper ends of all the groups but the last."""
    distinct = np.unique(values)
    if len(distinct) <= (_MOST_VALUES if each_value else groups):
        return (distinct[:-1] + distinct[1:]) / 2
    return np.unique(np.quantile(values, np.arange(1, groups) / groups, weights=sizes, method="inverted_cdf"))


def _parts(tile: Tile, scorer: Scorer, exposure: bool, grouping: _Grouping) -> tuple[Array, ...]:
    """For the rows that count: the values that group them, their targets, means, weights and exposures."""
    counted, y, weights, _ = scorer.targets(tile)
    mean, unit = to_host(scorer.loss.mean(tile.scores(scorer.theta)[0])), np.ones(tile.rows)
    if exposure and SIZE not in tile.block.extras:
        unit = _exposure(tile.block)
    rows = counted if isinstance(counted, slice) else to_host(counted)
    values = grouping.values(tile, mean / (unit + (unit == 0)))
    return values[rows], to_host(y), mean[rows], to_host(weights), unit[rows]


def _sampled(tile: Tile, scorer: Scorer, exposure: bool, grouping: _Grouping, share: float) -> list[Array]:
    values, _, _, weights, unit = _parts(tile, scorer, exposure, grouping)
    chosen = np.random.default_rng(tile.block.first).random(len(values)) < share
    return [np.stack([values, weights * unit])[:, chosen]]


def _tile_sums(tile: Tile, scorer: Scorer, exposure: bool, grouping: _Grouping, labels: list[str] | None) -> Array:
    return _sums(grouping.edges, labels, *_parts(tile, scorer, exposure, grouping))


def _sums(edges: Array | None, labels: list[str] | None, *rows: Array) -> Array:
    """In the ranges between the ``edges``, or else for each of the ``labels``, whose places the values then are."""
    values, y, mean, weights, unit = rows
    places = np.rint(values).astype(np.intp) if edges is None else np.searchsorted(edges, values)
    count = len(labels or ()) if edges is None else len(edges) + 1
    parts = weights * unit, weights * y, weights * mean, (weights * (y - mean)) ** 2, weights * unit * values
    return np.array([np.bincount(places, part, count) for part in parts], np.float64)
