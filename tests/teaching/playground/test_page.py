"""What goes into the page, and what is refused. These need no browser."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import gradfit
from gradfit.teaching import playground
from gradfit.teaching.functions import rosenbrock
from gradfit.teaching.playground import explore
from gradfit.teaching.playground.tables import read_table

FOLDER = Path(playground.__file__).parent
X = np.random.default_rng(0).normal(size=(40, 2))
Y = X @ [1, 2]


def test_the_page_is_small_and_refers_to_nothing():
    page = explore(X, Y).html
    assert len(page.encode()) < 300_000
    assert not re.search(r"https?:|(src|href)=\"(?!data:)", page)


def test_the_packaged_examples_are_the_projects(examples):
    copies = list((FOLDER / "examples").glob("*.csv"))
    assert [copy.read_bytes() == (examples / copy.name).read_bytes() for copy in copies] == [True, True]


def test_both_languages_have_the_same_phrases_and_blanks():
    def blanks(language):
        words = json.loads((FOLDER / "words" / f"{language}.json").read_text("utf-8"))
        return {key: set(re.findall(r"\{\w+\}", phrase)) for key, phrase in words.items()}

    assert blanks("en") == blanks("zh")


def test_a_large_table_is_sampled_from_end_to_end_and_keeps_its_rare_class():
    x = np.arange(50_000.0)
    table = read_table(x, x % 10_000 == 7, "auto", {})
    assert (len(table.y), table.totalRows, sum(table.y), table.topped) == (1000, 50_000, 5, True)
    assert table.y == [value % 10_000 == 7 for value in table.columns[0]]
    assert np.mean(table.columns[0]) == pytest.approx(25_000, rel=0.06)


def test_a_wide_table_keeps_the_columns_that_matter():
    wide = np.random.default_rng(1).normal(size=(200, 90))
    wide[:, 3] = 5
    table = read_table(wide, 3 * wide[:, 80] - wide[:, 60], "auto", {})
    assert (len(table.names), table.totalColumns) == (30, 90)
    assert "x60" in table.names and "x3" not in table.names
    assert [table.names[column] for column in table.chosen] == ["x80"]


def test_columns_that_are_left_out_stay_out_of_the_file(tmp_path):
    (path := tmp_path / "private.csv").write_text("x,salary,y\n1,918273,2\n2,918274,4\n3,918279,5\n")
    assert not re.search("91827|salary|private", explore(path, "y", features="x").html)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, Y), {"language": "fr"}, '"en" or "zh"'),
        ((X, Y), {"weights": Y}, "no option 'weights'"),
        ((X, Y), {"lr": 0.1}, r"GD\(lr=0.1\)"),
        ((X, Y), {"loss": "huber"}, "can't fit 'y' with the huber loss"),
        ((X, np.array(list("abcd") * 10)), {}, "4 classes"),
        ((X, Y), {"l1": 1, "l2": 1}, "one penalty"),
        ((X, Y), {"l2": "auto"}, "one number"),
        ((X, Y), {"optimizer": "default"}, "textbook"),
        ((X, Y), {"optimizer": gradfit.GD(start=[1, 2])}, "the intercept, x0, x1"),
        ((X * 0 + 1, Y), {}, "a column that varies"),
        ((X * 1e80, Y), {}, "'x0' reaches"),
        ((np.where(X > 1.9, np.nan, X), Y), {}, "holds nan"),
        ((np.ones((2, 6000)), Y[:2]), {}, "5,000 columns"),
        ((np.sum,), {}, "gradfit.minimize"),
        ((None, "y"), {}, "none was given"),
        ((rosenbrock,), {"l2": 1}, "needs data"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(gradfit.InputError, match=message):
        explore(*arguments, **options)
