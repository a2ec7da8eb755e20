"""What formatted cells mean: numbers with units, codes with leading zeros, short years, and markers."""

import datetime
import warnings

import numpy as np
import pandas as pd
import pytest
from data.reading import encode, read

import gradfit
from gradfit.errors import DataWarning, InputError

VALUES = [5, 0, -12.5, 999, 1200, -34567.25, 1234567]


def column(cells, sep=","):
    return f"x{sep}y\n" + "".join(f'"{cell}"{sep}{row}\n' for row, cell in enumerate(cells))


def days(*date):
    return (datetime.date(*date) - datetime.date(1970, 1, 1)).days


def continental(text):
    return text.translate(str.maketrans(",.", ".,"))


STYLES = {
    "thousands": (",", "{:,.2f}".format),
    "dollars": (",", lambda value: f"{'-' * (value < 0)}${abs(value):,.2f}"),
    "accounting": ("\t", lambda value: f"$ ({-value:,.2f})" if value < 0 else f"$ {value:,.2f} " if value else "$ -  "),
    "brackets": (",", lambda value: f"({-value})" if value < 0 else value),
    "trailing minus": (",", lambda value: f"{-value}-" if value < 0 else value),
    "euros": (";", lambda value: continental(f"{value:,.2f} €")),
    "spaces": (";", lambda value: continental(f"{value:,.2f}").replace(".", "\u202f")),
    "francs": (";", lambda value: f"CHF {value:,.2f}".replace(",", "'")),
    "rupees": (",", "Rs. {}".format),
    "percent": (",", "{}%".format),
    "unit": (",", "{} m2".format),
    "Chinese unit": (",", "{}万元".format),
}


@pytest.mark.parametrize("style", STYLES)
def test_a_column_in_one_style_is_read_in_the_units_written(write, either_parser, tmp_path, style):
    sep, spell = STYLES[style]
    values = [*range(1, 50), *VALUES]
    path = write(column(map(spell, values), sep))
    table = read(path)
    assert table.column("x") == values
    assert "Read as numbers, in the units written: 'x'" in table.notes
    gradfit.fit(path, "y").save(tmp_path / "model.json")
    encoding = gradfit.load(tmp_path / "model.json").encoding
    assert encode(encoding, write(column(map(spell, VALUES[-2:]), sep))).X[:, 0].tolist() == VALUES[-2:]
    assert encode(encoding, {"x": VALUES}).X[:, 0].tolist() == VALUES


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("${}", "€5"),
        ("${}", "5"),
        ("{}%", "0.05"),
        ("-{}", "(5)"),
        ("{}", "(5)"),
        ("{}", "5%"),
        ("{}万", "2亿"),
        ("{},000", "2500"),
        ("{}000", "2,500"),
    ],
)
@pytest.mark.parametrize("place", [0, 80])
def test_mixed_styles_are_refused(write, either_parser, usual, odd, place):
    cells = [usual.format(value) for value in range(1, 81)]
    with pytest.raises(InputError, match=r"column 'x': '.+' is not a number"):
        read(write(column([*cells[:place], odd, *cells[place:]])))


def test_two_units_in_equal_shares_are_refused(write):
    with pytest.raises(InputError, match="in one style"):
        read(write(column(f"{value} {['kg', 'lb'][value % 2]}" for value in range(1, 9))))


def test_parts_of_a_table_must_share_a_style(write):
    frame = pd.DataFrame({"x": ["5%", "7%", "0.06", "0.08"], "y": [1, 2, 3, 5]})
    for data in (
        [write(frame[:2].to_csv(index=False), "a.csv"), write(frame[2:].to_csv(index=False), "b.csv")],
        pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2),
    ):
        with pytest.raises(InputError, match="in one style"):
            gradfit.fit(data, "y")


@pytest.mark.parametrize(("trained", "given"), [("{}", "5%"), ("{} kg", "5 g"), ("${}", "€5")])
def test_new_rows_in_another_unit_are_refused(write, trained, given):
    encoding = read(write(column(map(trained.format, range(1, 20))))).encoding
    with pytest.raises(InputError, match="In training, the column was written"):
        encode(encoding, {"x": [given]})


def test_a_sheets_fractions_are_not_taken_for_percentages(write, tmp_path):
    pd.DataFrame({"x": [0.05, 0.07]}).to_excel(tmp_path / "new.xlsx", index=False)
    with pytest.raises(InputError, match=r"'0\.05' may be a fraction"):
        encode(read(write(column(["5%", "7%"]))).encoding, tmp_path / "new.xlsx")


@pytest.mark.parametrize("cells", [["Room 1", "Room 2"], ["A1", "A2"], ["36 months", "60 months"], ["Q1", "Q2"]])
def test_names_with_a_number_stay_levels(write, cells):
    assert read(write(column(cells * 10))).names == (f"x={cells[1]}",)


@pytest.mark.parametrize("quote", ["", '"'])
def test_leading_zeros_mean_codes_wherever_they_first_appear(write, either_parser, quote):
    rows = [
        f'{row % 9},"01, a",{quote}{zip_code}{quote},{row}\n' for row, zip_code in enumerate(["94110"] * 90 + ["02134"])
    ]
    table = read(write("n,note,zip,y\n" + "".join(rows)))
    assert table.names == ("n", "zip=02134")
    assert "because of leading zeros: 'zip'" in table.notes


@pytest.mark.parametrize("cells", [["05", "7", "12"], ["05", "07", "12.5"], ["-05", "007", "120"]])
def test_numbers_that_are_not_all_padded_stay_numbers(write, either_parser, cells):
    assert read(write(column(cells * 30))).column("x") == [*map(float, cells)] * 30


@pytest.mark.parametrize(
    "years", [(1955, 1960, 1975, 1995), (1998, 2003), (2024, 2028, 2032, 2045), (1950, 2005), range(1925, 2006)]
)
def test_two_digit_years_stay_together(write, either_parser, years):
    cells = [f"3/25/{year % 100:02}" for year in years for _ in range(12)]
    table = read(write(column(cells)))
    assert table.column("x")[::12] == [days(year, 3, 25) for year in years]
    assert f"as {years[0]} to {years[-1]}" in table.notes
    assert encode(table.encoding, {"x": cells[:1]}).X[0, 0] == days(years[0], 3, 25)
    assert read(write(column(cells)), date_format="%m/%d/%y").column("x") == table.column("x")


def test_new_two_digit_years_are_read_near_the_years_of_training():
    encoding = read({"x": ["1940-01-01", "1980-01-01"], "y": [1, 2]}).encoding
    assert encode(encoding, {"x": ["25-Mar-55"]}).X[0, 0] == days(1955, 3, 25)


def test_quarters_and_weeks_are_dates(write):
    quarters = ["2020Q2", "2020-Q2", "Q2 2020", "2Q2020", "2020年第二季度", "2020M04"]
    assert read(write(column([*quarters, "2020-W02"]))).column("x") == [days(2020, 4, 1)] * 6 + [days(2020, 1, 6)]
    assert read(write("shop,2020Q1,2020Q2\na,1,2\na,3,5\n"), "2020Q2").names == ("2020Q1",)


def test_na_is_a_level_of_a_declared_category(write, either_parser):
    path = write("region,y\n" + "NA,10\n" * 60 + "EU,20\n" * 70 + ",50\n")
    model = gradfit.fit(path, "y", categorical="region")
    assert model.predict(path)[[0, 60, 130]] == pytest.approx([10, 20, 50])
    with pytest.warns(DataWarning, match="If NA is a level"):
        gradfit.fit(path, "y")
    assert read(path, "region", categorical="region").labels == ("EU", "NA")
    assert read(write("x,y\n1,1\n2,2\n3,NA\n"), categorical="y").labels == (1, 2)


def warnings_for(x, name="x", **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gradfit.fit({name: x, "y": np.random.default_rng(1).normal(size=len(x))}, "y", **options)
    return " ".join(str(each.message) for each in caught if each.category is DataWarning)


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "markers"),
    [
        (RNG.normal(15, 8, 500), [-200]),
        (RNG.integers(18, 90, 500), [999]),
        (RNG.integers(1, 6, 500), [98, 99]),
        (RNG.lognormal(9, 1, 500), [-999]),
        (RNG.normal(size=50_000), [9999]),
    ],
)
def test_a_far_repeated_value_gets_a_warning(values, markers):
    x = np.insert(values, 77, markers * 3)
    assert f"pass na={markers if len(markers) > 1 else markers[0]}" in warnings_for(x).replace('"', "")
    assert not warnings_for(x, na=markers)


@pytest.mark.parametrize(
    "x",
    [
        RNG.lognormal(0, 2.5, 3000).round(),
        np.append(RNG.normal(120, 3, 500), [0] * 50),
        np.append(RNG.normal(size=500), 9999),
        RNG.choice([0, 1, 10, 100, 1000], 500),
        RNG.choice([0, 999], 500),
        RNG.integers(1000, 3000, 5000),
        RNG.choice(np.arange(1952, 2008, 5), 500),
        RNG.choice(RNG.integers(10, 90, 30) * 100 + 99, 500),
        RNG.choice(RNG.integers(200, 900, 30) * 50, 500),
    ],
)
def test_ordinary_numbers_get_no_warning(x):
    assert not warnings_for(x)


def test_numbers_that_look_like_codes_get_a_warning():
    codes, small = RNG.choice(RNG.integers(10_000, 99_999, 40), 600), RNG.integers(1, 9, 600)
    for x, name in ((codes, "branch"), (small, "store_id"), (small, "地区代码")):
        assert f"look like codes: '{name}'. If they name groups, pass them to categorical=" in warnings_for(x, name)
        assert not warnings_for(x, name, categorical=name) + warnings_for(x, name, features=name)
    assert not warnings_for(small, "paid") + warnings_for(np.arange(600), "id")
