"""A model as one JSON file. Reading it runs no code, and trusts nothing in it."""

from __future__ import annotations

import json
import math
import os
from dataclasses import asdict
from typing import Any

import numpy as np

from gradfit import __version__
from gradfit.data.inputs.arrays import MAX_COLUMNS
from gradfit.engine.arrays import Array
from gradfit.engine.dataset import NumberedNames
from gradfit.engine.history import History
from gradfit.engine.losses import LOSSES, Loss
from gradfit.engine.objective.used_columns import UsedColumns
from gradfit.engine.rules import SAVED_RULES
from gradfit.errors import DivergedError, InputError, WarningNote
from gradfit.model.fields import Fields
from gradfit.model.migration import from_format_1
from gradfit.model.result import Model
from gradfit.model.statistics import Statistics
from gradfit.model.storage_terms import encoding_record, read_encoding
from gradfit.model.wide import WideModel
from gradfit.output.atomic import replacing
from gradfit.output.strict_json import strict_json
from gradfit.output.wording import in_flags

KIND, FORMAT = "gradfit model", 2
_HISTORY_NUMBERS = 5_000
_TEXT_LISTS = ("constant", "aliased", "escaping")
_WEIGHT_KINDS = ("frequency", "precision", "sampling")
_SWITCHES = ("has_intercept", "offset", "exposure", "robust")


def save(model: Model, path: str | os.PathLike[str]) -> None:
    if model.status == "diverged":
        raise DivergedError(f"A diverged model can't predict, so it isn't saved. {model.message}")
    record = _record(model.compact.detached() if isinstance(model, WideModel) else model.detached())
    if isinstance(model, WideModel):
        record["used_columns"] = {
            "width": model.used.width,
            "indices": model.used.indices,
            "encoding": model.encoding and encoding_record(model.encoding),
        }
    text = strict_json(record)
    with replacing(path) as file:
        file.write(f"{text}\n".encode())


def _record(model: Model) -> dict[str, Any]:
    rule = model.optimizer
    return {
        "kind": KIND,
        "format": FORMAT,
        "written_by": __version__,
        "target": model.target,
        "loss": {"name": model.loss, **asdict(model.loss_function)},
        "classes": model.classes,
        "names": None if isinstance(model.column_names, NumberedNames) else list(model.column_names),
        "parameters": model.parameters,
        "encoding": model.encoding and encoding_record(model.encoding),
        **{key: getattr(model, key) for key in (*_SWITCHES, "weight_kind", "l1", "l2", "status", "message")},
        **{key: getattr(model, key) for key in ("objective", "gap", "passes", "rows")},
        **{key: list(getattr(model, key)) for key in (*_TEXT_LISTS, "notes")},
        "warnings": [place for place, note in enumerate(model.notes) if isinstance(note, WarningNote)],
        "optimizer": rule and rule.record(),
        **Statistics(model.errors, *model.measured, model.likelihood).to_json(),
        "history": _thinned(model.history.known(), model.parameters.size),
    }


def _thinned(history: History, size: int) -> dict[str, Array]:
    """Rows from the first to the last, closest together at the start, where a descent changes most."""
    most = max(2, _HISTORY_NUMBERS // (size + 4))
    rows = np.arange(len(history))
    if len(rows) > most:
        rows = np.array(sorted({round(place) - 1 for place in np.geomspace(1, len(rows), most)}))
    return {key: getattr(history, key)[rows] for key in ("step", "path", "objective", "passes", "seconds")}


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that ``Model.save`` wrote. A damaged or newer file raises ``InputError``."""
    name = os.path.expanduser(path)
    writer = "gradfit fit --save" if in_flags.get() else "model.save"
    foreign = InputError(f"{name!r} is not a gradfit model. Write one with {writer}.")
    try:
        with open(name, "rb") as file:
            if b"{" not in file.peek(64)[:64]:  # a table given in its place may be far too large to read
                raise foreign
            content = file.read()
    except OSError as error:
        raise InputError(f"Can't read the model {name!r}: {error.strerror}.") from None
    try:
        record = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The model {name!r} is damaged or cut short: it isn't valid JSON ({error}).") from None
    if not isinstance(record, dict) or record.get("kind") != KIND:
        raise foreign
    version = record.get("format")
    if type(version) is int and version > FORMAT:
        raise InputError(
            f"The model {name!r} is in format {version}, from a newer gradfit. This one ({__version__}) reads up to "
            f"format {FORMAT}, so upgrade it."
        )
    try:
        fields = from_format_1(Fields(record)) if type(version) is int and version == 1 else Fields(record)
        return _widened(_model(fields), fields.part("used_columns")) if "used_columns" in record else _model(fields)
    except InputError as error:
        raise InputError(f"The model {name!r} is damaged. {error}") from None


def _model(fields: Fields) -> Model:
    fields.require("format", fields.count("format") == FORMAT)
    loss: Loss = fields.built("loss", dict(LOSSES))
    if fields.absent("classes") and loss.on_proportions:
        loss = loss.on_proportions
    parameters = fields.numbers("parameters")
    fields.require("loss", loss.pilot is None and type(loss.outputs) is int)
    fields.require("parameters", parameters.ndim == 2 and parameters.size and len(parameters) == loss.outputs)
    columns = parameters.shape[1] - 1
    names = NumberedNames(columns) if fields.absent("names") else fields.texts("names")
    fields.require("names", fields.absent("names") or len(names) == len(set(names)) == columns)
    encoding = None if fields.absent("encoding") else read_encoding(fields.part("encoding"))
    if encoding is not None:
        # The count goes first: it spares making millions of names for a count that is wrong.
        fields.require("encoding", encoding.width == columns)
        fields.require("encoding", tuple(encoding.names) == names)
        fields.require("exposure", fields.get("exposure", bool) or not encoding.exposure)
    l1, l2 = (fields.numbers(key, (), (columns,), least=0) for key in ("l1", "l2"))
    row_shape = parameters.shape[1:] if len(parameters) == 1 else parameters.shape
    return Model(
        parameters=parameters,
        column_names=names,
        target=fields.get("target", str),
        classes=_classes(fields, loss),
        loss_function=loss,
        l1=l1 if l1.ndim else float(l1),
        l2=l2 if l2.ndim else float(l2),
        status=fields.choice("status", ("converged", "unfinished", "no_optimum")),
        known_message=fields.get("message", str),
        objective=fields.number("objective", math.inf),
        known_gap=fields.number("gap", math.inf),
        passes=fields.number("passes", math.nan),
        rows=fields.count("rows"),
        history=_history(fields.part("history"), row_shape),
        optimizer=None if fields.absent("optimizer") else fields.built("optimizer", dict(SAVED_RULES)),
        weight_kind=None if fields.absent("weight_kind") else fields.choice("weight_kind", _WEIGHT_KINDS),
        encoding=encoding,
        notes=_notes(fields),
        training=None,
        statistics=Statistics.from_json(fields, (len(parameters), 1 + (encoding.visible if encoding else columns))),
        **{key: fields.get(key, bool) for key in _SWITCHES},
        **{key: fields.texts(key) for key in _TEXT_LISTS},  # type: ignore[arg-type]
    )


def _widened(compact: Model, fields: Fields) -> Model:
    """The model of a hashed matrix is stored as that of the columns that it uses."""
    width, indices = (
        fields.count("width", MAX_COLUMNS + 1),
        fields.whole_numbers("indices", (len(compact.column_names),)),
    )
    used = UsedColumns(indices, width)
    fields.require("indices", len(indices) and (np.diff(indices) > 0).all() and indices[-1] < width)
    encoding = None if fields.stored.get("encoding") is None else read_encoding(fields.part("encoding"))
    fields.require("encoding", encoding is None or (encoding.indices and encoding.width == width))
    fields.require("indices", compact.encoding is None and used.names(encoding) == tuple(compact.column_names))
    fields.require("indices", set(compact.constant) <= set(compact.column_names))
    return WideModel(compact, used, encoding)


def _notes(fields: Fields) -> tuple[str, ...]:
    warnings = set(fields.whole_numbers("warnings").tolist())
    return tuple(WarningNote(note) if place in warnings else note for place, note in enumerate(fields.texts("notes")))


def _classes(fields: Fields, loss: Loss) -> tuple[Any, ...] | None:
    if not loss.classifies:
        return fields.get("classes", type(None))
    classes = fields.get("classes", list)
    kinds = set(map(type, classes))
    numbers = kinds <= {int, float} and all(abs(label) < 1.8e308 for label in classes)
    fields.require("classes", numbers or kinds in ({str}, {bool}))
    fields.require("classes", len(classes) == len(set(classes)) == getattr(loss, "classes", 2) >= 2)
    return tuple(classes)


def _history(fields: Fields, row_shape: tuple[int, ...]) -> History:
    step = fields.numbers("step", least=0)
    fields.require("step", step.ndim == 1 and len(step) and step.max() < 2**62)
    path = fields.numbers("path", (len(step), *row_shape), finite=False)
    objective, passes, seconds = (
        fields.numbers(key, step.shape, finite=False) for key in ("objective", "passes", "seconds")
    )
    return History(step.astype(np.int64), path, np.where(np.isnan(objective), np.inf, objective), passes, seconds)
