"""Facts, tables and notes as HTML. Every template escapes what it is given."""

from collections.abc import Sequence
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from gradfit.output.text import printable


@cache
def templates(package: str = "gradfit.output") -> Environment:
    """The templates in a package's ``templates`` folder, with the shared parts."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("gradfit.output")])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable
    return environment


def notebook_html(facts: Sequence[object], tables: Sequence[object], notes: Sequence[str]) -> str:
    """What a result shows in a notebook."""
    return templates().get_template("notebook.html").render(facts=facts, tables=tables, notes=notes)
