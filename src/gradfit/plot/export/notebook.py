"""The tables of a model or a comparison as HTML: alone in a notebook, and at the head of the report."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from gradfit.model.summary import outline
from gradfit.output.text import printable

if TYPE_CHECKING:
    from gradfit.comparison import Comparison
    from gradfit.model.result import Model

_NOTEBOOK_ROWS = 12


@cache
def templates() -> Environment:
    loader = PackageLoader("gradfit.plot.export")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable
    return environment


def model_html(model: Model) -> str:
    """Showing a model must be quick, so standard errors appear only if they are."""
    parts = outline(model.detached(stderr=None), _NOTEBOOK_ROWS)
    tables = [parts.coefficients, parts.metrics]
    return templates().get_template("notebook.html").render(facts=parts.facts, tables=tables, notes=parts.notes)


def comparison_html(comparison: Comparison) -> str:
    template = templates().get_template("notebook.html")
    return template.render(facts=(), tables=[comparison.table()], notes=comparison.remarks())
