"""Faults that public tables brought to light, each cut down to a few rows."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gradfit
from gradfit import plot


def table(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame(columns | {"y": np.random.default_rng(0).normal(size=rows)})


def notes(model):
    return " ".join(model.notes)


@pytest.mark.parametrize("heading", ["Unnamed: 0", "...1", "rownames"])
def test_row_labels_stay_out_under_the_names_that_other_programs_give_them(heading, tmp_path):
    frame = table(**{heading: range(8), "x": [3, 1, 4, 1, 5, 9, 2, 6]})
    frame.to_csv(tmp_path / "data.csv", index=False)
    for data in (frame, tmp_path / "data.csv"):
        model = gradfit.fit(data, "y")
        assert model.names == ["x"]
        assert "row labels" in notes(model)
    assert gradfit.fit(frame, "y", features=[heading, "x"]).names == [heading, "x"]


def test_numbers_named_like_ids_are_pointed_out():
    names = ["id", "user_ID", "PassengerId", "paid", "ACID", "idle"]
    frame = table(**dict(zip(names, np.random.default_rng(1).normal(size=(6, 20)), strict=True)))
    assert "named like ids: 'id', 'user_ID', 'PassengerId'." in notes(gradfit.fit(frame, "y"))


@pytest.mark.parametrize(
    ("numbers", "strays"),
    [
        ([60 + i / 2 for i in range(40)], [f"{5 + i // 12} ft {i % 12} in" for i in range(24)]),
        (list(range(150, 190)), [f"rather not say{'!' * i}" for i in range(24)]),
    ],
)
def test_measurements_with_many_kinds_of_stray_answer_are_no_category(numbers, strays):
    with pytest.raises(gradfit.InputError, match=r"row 201, column 'height'.* is not a number"):
        gradfit.fit(table(height=[*map(str, numbers * 5), *strays]), "y")


def test_serials_of_which_most_are_all_digits_are_a_category():
    tickets = [*map(str, range(3400, 3440)), *(f"PC {17590 + i}" for i in range(24))]
    assert len(gradfit.fit(table(ticket=tickets * 3), "y").names) == 63


def test_a_span_of_days_is_no_date():
    spans = ["January 20-26", "February 17-23", "March 17-23"]
    assert gradfit.fit(table(poll=spans * 3), "y").names == ["poll=January 20-26", "poll=March 17-23"]
    dates = ["January 20, 26", "Feb-17-23", "March 17 2023"]
    assert gradfit.fit(table(poll=dates * 3), "y").names == ["poll"]


def test_phrases_that_differ_in_case_are_one_level():
    model = gradfit.fit(table(publisher=["MIT Press", "MIT Press", "MIT press", "Elsevier", "Elsevier"]), "y")
    assert model.names == ["publisher=Elsevier"]


def test_one_short_name_among_many_does_not_make_them_codes():
    pets = ["Bella", "Lucy", "Max", "Luna", "Daisy", "Jj"]
    assert len(gradfit.fit(table(pet=pets * 4 + [pet.upper() for pet in pets]), "y").names) == 5


def test_a_refusal_names_every_column_that_would_be_refused():
    frame = table(tv=["1", "2", "5+"] * 2, age=range(6), sleep=["7", "8", "<5"] * 2, end=[1, 2, np.inf] * 2)
    with pytest.raises(gradfit.InputError, match=r"column 'tv'.*can't be read: 'sleep', 'end'\.$"):
        gradfit.fit(frame, "y")


def test_a_mostly_missing_target_is_offered_only_the_remedy_that_works():
    frame = pd.DataFrame({"x": range(7), "y": [1, 3, 2, *[None] * 4]})
    with pytest.raises(gradfit.InputError, match=r"'y' in 4\. Fit the remaining rows with missing=.drop.\.$"):
        gradfit.fit(frame, "y")
    assert gradfit.fit(frame, "y", missing="drop").rows == 3


def test_help_and_a_star_import_work_without_scikit_learn():
    code = "import sys, pydoc; sys.modules['sklearn'] = None; import gradfit; from gradfit import *; fit; "
    code += "print(pydoc.render_doc(gradfit, renderer=pydoc.plaintext))"
    assert "fit(data" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_a_wide_estimator_pickles_without_its_path():
    rng = np.random.default_rng(0)
    X = scipy.sparse.csr_array((rng.random(6000), (np.arange(6000) // 20, rng.integers(10_000, size=6000))))
    classifier = gradfit.Classifier().fit(X, rng.random(300) < 0.5)
    history = classifier.model_.history
    assert history.step.tolist() == [0, classifier.n_iter_]
    np.testing.assert_array_equal(history.path[-1, 1:], classifier.coef_[0])
    assert len(pickle.dumps(classifier)) < 15 * classifier.coef_.nbytes


@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
def test_an_unfinished_runs_residuals_are_in_view_though_the_optimum_has_none():
    X = np.random.default_rng(0).normal(size=(30, 2))
    y = X @ (3, -2)
    model = gradfit.fit(X, y, optimizer=gradfit.GD(lr=0.1, epochs=10))
    low, high = plot.fit(model).axes[1].get_ylim()
    residuals = y - model.predict(X)
    assert low < residuals.min() < residuals.max() < high


@pytest.mark.parametrize("change", [np.positive, np.exp])
def test_a_target_taken_from_the_frame_does_not_predict_itself(change):
    frame = table(x=range(9))
    model = gradfit.fit(frame, change(frame.y))
    assert model.names == ["x"]
    np.testing.assert_allclose([*model.coef, model.intercept], np.polyfit(frame.x, change(frame.y), 1))
    assert gradfit.fit(frame, frame.y.shift(-1).rename("next")).names == ["x", "y"]
