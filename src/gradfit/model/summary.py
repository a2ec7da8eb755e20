"""A model in words and tables."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from gradfit.engine.arrays import Array
from gradfit.engine.dataset import TermColumns
from gradfit.errors import WarningNote
from gradfit.model.metrics import TITLES
from gradfit.model.table import shows_intercept
from gradfit.output.text import aligned, printable
from gradfit.output.wording import counted, in_flags, listed, shown

if TYPE_CHECKING:
    from gradfit.model.result import Model

_LINE = 100
_KEPT_IN_FOLD = 5, 0  # the rows left of a folded term, and then if that isn't enough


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
    size = f"{counted(model.rows, 'row')}, {counted(model.coef.shape[-1], 'column')}"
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
    size = f"{counted(model.rows, 'row')} and {counted(model.coef.shape[-1], 'column')}"
    work = f"objective {model.objective:.10g} after {model.passes:,.1f} passes".replace(".0 passes", " passes")
    facts = [
        ("Model", f"{shown(model.target)} on {size}, {_loss(model)}"),
        *([("Absorbed", absorbed)] if (absorbed := _absorbed(model)) else []),
        *([("Penalty", penalty)] if (penalty := _penalty(model)) else []),
        *([("Optimizer", _optimizer(model))] if model.optimizer else []),
        ("Status", f"{model.status}, {work}"),
        *([("", model.message)] if model.status != "converged" else []),
    ]
    table, remarks = _coefficients(model, max_rows)
    notes = [f"Warning: {note}" for note in model.notes if isinstance(note, WarningNote)]
    notes += [*remarks, model.stderr_note, *_likelihood(model)]
    notes += [note for note in model.notes if not isinstance(note, WarningNote)]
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


def _absorbed(model: Model) -> str:
    sizes = [(term.name, term.columns.stop - term.columns.start) for term in model.terms if term.absorbed]
    return ", ".join(f"{shown(name)} ({counted(size, 'group')})" for name, size in sizes)


def _likelihood(model: Model) -> list[str]:
    """Left out for a textbook optimizer, whose user is watching the loss."""
    found = model.likelihood
    if found is None or model.stderr is None or model.optimizer:
        return []
    text = f"Deviance {number_text(found.deviance, 7)} on {found.freedom:,.10g} degrees of freedom"
    if found.aic is None or found.log_likelihood is None:
        return [f"{text}."]
    return [f"{text}; log-likelihood {number_text(found.log_likelihood, 7)}; AIC {number_text(found.aic, 7)}."]


def _penalty(model: Model) -> str:
    parts = []
    for name, strength in (("l1", model.l1), ("l2", model.l2)):
        low, high = np.min(strength, initial=np.inf), np.max(strength, initial=0)
        if high:
            parts.append(f"{name} = {high:.6g}" if low == high else f"{name} by column, from {low:.3g} to {high:.3g}")
    if chosen := model.validation:
        if np.all(getattr(model, chosen.penalty) == chosen.strength):
            return f"{'; '.join(parts)}, with {chosen.penalty} chosen by cross-validation"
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
    parameters, remarks = np.atleast_2d(model.estimates), []
    listable = np.ones(parameters.shape, bool)
    listable[:, 0] = shows_intercept(model)
    folded: dict[int, TermColumns] = {}
    if max_rows is not None and (total := np.count_nonzero(listable)) > max_rows:
        listable[:, 1:] = parameters[:, 1:] != 0
        nonzero = np.count_nonzero(listable)
        folded = _fold(listable, model.terms, max_rows)
        count = sum(column not in folded for column in np.argwhere(listable)[:max_rows, 1].tolist())
        which = (
            f"The {nonzero:,}" if count == nonzero else f"{'' if folded else 'The first '}{count:,} of the {nonzero:,}"
        )
        whole = "--table" if in_flags.get() else "model.table()"
        kind = "coefficients are shown" if nonzero == total else f"nonzero coefficients are shown, out of {total:,}"
        remarks.append(f"{which} {kind}. {whole} has them all.")
    columns = {"coef": parameters}
    stderr, pvalues, intervals = model.stderr, model.pvalues, model.intervals()
    if stderr is not None and pvalues is not None and intervals is not None:
        columns |= {"std err": stderr, "p-value": pvalues}
        columns |= {"95% low": intervals[..., 0], "95% high": intervals[..., 1]}
    forms = {"std err": _brief, "p-value": probability_text}
    cells = [(values.reshape(parameters.shape), forms.get(title, number_text)) for title, values in columns.items()]

    rows, several, last = [["", *columns]], len(parameters) > 1, None
    for output, column in np.argwhere(listable)[:max_rows].tolist():
        if several and output != last and model.classes:
            rows.append([f"class {model.classes[output]!r}"] + [""] * len(columns))
            last = output
        if term := folded.get(column):
            size = counted(term.columns.stop + 1 - column, "level" if term.categories else "column")
            rows.append([f"{'  ' * several}{term.name}: {size} not shown"] + [""] * len(columns))
            continue
        name = "  " * several + (model.column_names[column - 1] if column else "(intercept)")
        rows.append([name, *(form(values[output, column]) for values, form in cells)])
    if several and not np.any(model.l1) and not model.optimizer:
        remarks.append("Each coefficient is measured from its mean over the classes.")
    return rows, remarks


def _fold(listable: Array, terms: Sequence[TermColumns], max_rows: int) -> dict[int, TermColumns]:
    """Cut the longest terms short until the rows fit. Gives each such term by the column that stands for its rest."""
    places: dict[str, int] = {}
    for kept in _KEPT_IN_FOLD:
        parts = [(term, listable[:, 1:][:, term.columns]) for term in terms if not term.absorbed]
        for term, part in sorted(parts, key=lambda pair: -np.count_nonzero(pair[1])):
            used = np.flatnonzero(part.any(axis=0))
            if np.count_nonzero(listable) > max_rows and len(used) > kept + 1:
                part[:, used[kept] :] = False
                part[:, used[kept]] = True
                places[term.name] = 1 + term.columns.start + int(used[kept])
    return {places[term.name]: term for term in terms if term.name in places}


def _metrics(model: Model) -> list[list[str]]:
    training, held_out = model.measured
    if training is None:
        return []
    rows = [["", "rows", *(TITLES[name] for name in training.values)]]
    for title, metrics in (("training", training), ("held out", held_out)):
        if metrics:
            rows.append([title, f"{metrics.rows:,}", *map(_brief, metrics.values.values())])
    return rows


def number_text(value: float, digits: int = 6) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e10 else f"{value + 0.0:.{digits}g}"


def _brief(value: float) -> str:
    return number_text(value, 4)


def probability_text(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.3f}" if value >= 1e-3 else f"{value:.1e}" if value >= 1e-300 else "<1e-300"


def _wrapped(lead: str, text: str) -> str:
    wrapper = textwrap.TextWrapper(_LINE, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(printable(text))
