"""Tables, tests and clustered errors from the command line."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"=1+1": RNG.normal(size=200), "plan": RNG.choice(["甲", "乙"], 200), "firm": np.arange(200) % 25})
ROWS = ROWS.assign(y=RNG.poisson(np.exp(ROWS["=1+1"] / 2)))


@pytest.fixture
def fit(cli):
    ROWS.to_csv("rows.csv", index=False)
    return lambda flags: cli(f"fit rows.csv --target y --loss poisson {flags}")


def test_clustered_relativities_as_csv_and_excel(fit):
    assert [fit(f"--cluster firm --table t.{kind} --exponentiate").code for kind in ("csv", "xlsx")] == [0, 0]
    text, sheet = pd.read_csv("t.csv"), pd.read_excel("t.xlsx", engine="openpyxl")
    assert_allclose(text.iloc[:, 2:], sheet.iloc[:, 2:], rtol=1e-14)
    assert text.name[1] == "'=1+1" and sheet.name[1] == "=1+1" and set(sheet.name[2:]) == {"plan=甲", "plan=乙"}
    assert openpyxl.load_workbook("t.xlsx").active["B3"].data_type == "s"
    options = {"groups": ROWS.firm, "use_correction": False}
    expected = smf.poisson("y ~ Q('=1+1') + plan", ROWS).fit(cov_type="cluster", cov_kwds=options, disp=0)
    assert text.estimate[1] == pytest.approx(np.exp(expected.params.iloc[2]), rel=1e-5)
    assert text.std_error[1] == pytest.approx(expected.bse.iloc[2] * (25 / 24) ** 0.5, rel=1e-6)


def test_an_unknown_kind_of_table_is_refused(fit):
    ending = fit("--table t.docx")
    assert ending.code == 2 and ".csv or .xlsx" in ending.err


def test_anova_of_one_model_and_of_two(fit, cli):
    terms = fit("--exclude firm --anova --json --save large.json").json["anova"]
    fit("--exclude firm,plan --save small.json")
    pair = cli("anova small.json large.json --json").json
    assert pair["term"] == ["plan"] and pair["p_value"][0] == pytest.approx(terms["p_value"][1], rel=1e-4)
    assert "Wald chi-squared" in cli("anova large.json").out
    fit("--exclude firm,plan --holdout 0.2 --save other.json")
    ending = cli("anova other.json large.json")
    assert ending.code == 2 and "different rows" in ending.err


@pytest.mark.parametrize("by", ["plan", "firm"])
def test_actual_against_expected_by_a_column_inside_or_outside_the_model(fit, tmp_path, by):
    assert fit(f"--exclude firm --by {by} --plot figure.svg --report page.html").code == 0
    assert f"<!-- {by} -->" in (tmp_path / "figure.svg").read_text(encoding="utf-8")
    assert "Residuals against predictions" in (tmp_path / "page.html").read_text(encoding="utf-8")
