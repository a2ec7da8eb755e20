"""``gradfit anova``."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from gradfit.model.table import Columns


@click.command()
@click.argument("model")
@click.argument("larger", required=False)
@click.option("--sequential", is_flag=True, help="Test each term beside the earlier ones only.")
@click.option("--json", is_flag=True, help="Print one JSON object, with a list for each column.")
def anova(model: str, larger: str | None, sequential: bool, json: bool) -> int:
    """Test each term of a saved MODEL, or test it against a LARGER one.

    A saved model can't be fitted again, so its terms get Wald tests. For likelihood ratios, use gradfit fit --anova.
    """
    from gradfit.model.anova import anova_columns
    from gradfit.model.storage import load
    from gradfit.output.strict_json import strict_json

    columns = anova_columns(load(model), load(larger) if larger else None, sequential)
    print(strict_json(dict(columns)) if json else as_text(columns))
    return 0


def as_text(columns: Columns) -> str:
    from gradfit.model.summary import number_text, probability_text
    from gradfit.output.text import aligned

    rows = [
        [term, f"{freedom:,}", number_text(deviance), number_text(statistic), probability_text(p_value), test]
        for term, freedom, deviance, statistic, p_value, test in zip(*columns.values(), strict=True)
    ]
    return "\n".join(aligned([["", "df", "deviance", "statistic", "p-value", "test"], *rows]))
