"""A model in words and tables."""

from __future__ import annotations

import math
import textwrap
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from gradfit.model.metrics import TITLES
from gradfit.output.text import aligned, printable
from gradfit.output.wording import counted, in_flags, listed, shown

if TYPE_CHECKING:
    from gradfit.model.result import Model

_LINE = 100


@dataclass(frozen=True)
class Outline:
    """What a summary says, before it is laid out as text or as HTML. A table's first row holds its headings."""

    facts: list[tuple[str, str]]
    coefficients: list[list[str]]
    metrics: list[list[str]]
    notes: list[str]


class _Text(str):
    """Shows as its lines at a prompt and in a notebook, without ``print``."""

    def __repr__(self) -> str:
        return str(self)


def headline(model: Model) -> str:
    size = f"{counted(model.rows, 'row')}, {counted(len(model.column_names), 'column')}"
    return f"{shown(model.target)}, {_loss(model)}, {size}, {model.status}"


def summary(model: Model, max_rows: int | None) -> str:
    parts = outline(model, max_rows)
    sections = [
        [_wrapped(f"{title:<11}", text) for title, text in parts.facts],
        *(aligned(table) for table in (parts.coefficients, parts.metrics) if table),
        [_wrapped("- ", note) for note in parts.notes],
    ]
    return _Text("\n\n".join("\n".join(lines) for lines in sections))


def outline(model: Model, max_rows: int | None) -> Outline:
    model = model.detached()
    size = f"{counted(model.rows, 'row')} and {counted(len(model.column_names), 'column')}"
    work = f"objective {model.objective:.10g} after {model.passes:,.1f} passes".replace(".0 passes", " passes")
    facts = [
        ("Model", f"{shown(model.target)} on {size}, {_loss(model)}"),
        *([("Penalty", penalty)] if (penalty := _penalty(model)) else []),
        *([("Optimizer", _optimizer(model))] if model.optimizer else []),
        ("Status", f"{model.status}, {work}"),
        *([("", model.message)] if model.status != "converged" else []),
    ]
    table, remarks = _coefficients(model, max_rows)
    notes = [*remarks, model.stderr_note, *model.notes]
    if (held_out := model.measured[1]) and held_out.unscored:
        notes.append(f"Not scored: {counted(held_out.unscored, 'held-out row')} whose target the model can't have.")
    return Outline(facts, table, _metrics(model), notes)


def _loss(model: Model) -> str:
    text = f"{model.loss} loss"
    if model.loss_function.is_multiclass:
        assert model.classes
        return f"{text} over the classes {listed([*map(repr, model.classes)])}"
    text += "".join(f" with {name} {value:.6g}" for name, value in asdict(model.loss_function).items())
    return f"{text}, positive class {model.positive_class!r}" if model.classes else text


def _penalty(model: Model) -> str:
    parts = []
    for name, strength in (("l1", model.l1), ("l2", model.l2)):
        low, high = np.min(strength, initial=np.inf), np.max(strength, initial=0)
        if high:
            parts.append(f"{name} = {high:.6g}" if low == high else f"{name} by column, from {low:.3g} to {high:.3g}")
    if chosen := model.validation:
        parts.append(f"cross-validation chose {chosen.penalty} = {chosen.strength:.4g} on standardised columns")
    return "; ".join(parts)


def _optimizer(model: Model) -> str:
    rule = model.optimizer
    assert rule
    batches = "all rows" if rule.batch_size is None else counted(rule.batch_size, "row")
    rate = f"{rule.lr:.4g}" if isinstance(rule.lr, float) else rule.lr
    columns = "scaled columns (mean 0, standard deviation 1)" if rule.scale else "the raw columns"
    steps = counted(int(model.history.step[-1]), "step")
    return f"{type(rule).__name__} at lr {rate}, {steps} of {batches}, on {columns}"


def _coefficients(model: Model, max_rows: int | None) -> tuple[list[list[str]], list[str]]:
    """The table's cells, and what there is to say about it."""
    parameters, remarks = model.parameters, []
    listable = np.ones(parameters.shape, bool)
    listable[:, 0] = model.has_intercept
    if max_rows is not None and (total := np.count_nonzero(listable)) > max_rows:
        listable[:, 1:] = parameters[:, 1:] != 0
        nonzero = np.count_nonzero(listable)
        which = f"The {nonzero:,}" if nonzero <= max_rows else f"The first {max_rows:,} of the {nonzero:,}"
        whole = "--json" if in_flags.get() else "model.coef"
        remarks.append(f"{which} nonzero coefficients are shown, out of {total:,}. {whole} has them all.")
    columns = {"coef": parameters}
    stderr, pvalues, intervals = model.stderr, model.pvalues, model.intervals()
    if stderr is not None and pvalues is not None and intervals is not None:
        columns |= {"std err": stderr, "p-value": pvalues}
        columns |= {"95% low": intervals[..., 0], "95% high": intervals[..., 1]}
    forms = {"std err": _brief, "p-value": _probability}
    cells = [(values.reshape(parameters.shape), forms.get(title, _number)) for title, values in columns.items()]

    rows, several, last = [["", *columns]], len(parameters) > 1, None
    for output, column in np.argwhere(listable)[:max_rows].tolist():
        if several and output != last and model.classes:
            rows.append([f"class {model.classes[output]!r}"] + [""] * len(columns))
            last = output
        name = "  " * several + (model.column_names[column - 1] if column else "(intercept)")
        rows.append([name, *(form(values[output, column]) for values, form in cells)])
    if several and not np.any(model.l1) and not model.optimizer:
        remarks.append("Each coefficient is measured from its mean over the classes.")
    return rows, remarks


def _metrics(model: Model) -> list[list[str]]:
    training, held_out = model.measured
    if training is None:
        return []
    rows = [["", "rows", *(TITLES[name] for name in training.values)]]
    for title, metrics in (("training", training), ("held out", held_out)):
        if metrics:
            rows.append([title, f"{metrics.rows:,}", *map(_brief, metrics.values.values())])
    return rows


def _number(value: float, digits: int = 6) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e10 else f"{value + 0.0:.{digits}g}"


def _brief(value: float) -> str:
    return _number(value, 4)


def _probability(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.3f}" if value >= 1e-3 else f"{value:.1e}" if value >= 1e-300 else "<1e-300"


def _wrapped(lead: str, text: str) -> str:
    wrapper = textwrap.TextWrapper(_LINE, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(printable(text))
