"""Runs the course's notebooks."""

import re
import warnings

import nbclient
import nbformat
import pytest

import gradfit

SOLUTION = re.compile(r"<details>.*```python\n(.*?)```", re.DOTALL)


def code_of(cell):
    """A code cell, or the solution that a text cell holds."""
    return cell.source if cell.cell_type == "code" else "".join(SOLUTION.findall(cell.source))


def read(examples, name):
    return nbformat.read(examples / name, as_version=4)


def test_both_languages_have_the_same_code(examples):
    english, chinese = (
        [re.sub("#.*", "", code_of(cell)) for cell in read(examples, name).cells]
        for name in ("course.ipynb", "course.zh-CN.ipynb")
    )
    assert english == chinese


def test_in_jupyter_each_figure_shows_once_and_nothing_warns(examples, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that the kernel takes its inline backend
    notebook = read(examples, "course.ipynb")
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": examples}}).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            shown = [output.get("data", {}) for output in cell.outputs]
            pictures = sum("image/png" in each or "image/gif" in each.get("text/html", "") for each in shown)
            figures = 3 if "plot.fit(each)" in cell.source else len(re.findall(r"\bplot[.(]", cell.source))
            assert pictures == figures, cell.source
            assert not any("Warning" in output.get("text", "") for output in cell.outputs), cell.source


@pytest.fixture
def findings(monkeypatch):
    found, real = [], gradfit.check
    monkeypatch.setattr(gradfit, "check", lambda *args, **named: found.append(real(*args, **named)) or found[-1])
    return found


def test_each_exercise_has_its_slip_and_each_solution_is_correct(examples, monkeypatch, findings):
    monkeypatch.chdir(examples)
    monkeypatch.setattr(gradfit.plot, "animate", lambda *_: None)  # the test above plays it
    names = {}
    with warnings.catch_warnings():
        for cell in read(examples, "course.zh-CN.ipynb").cells:
            exec(code_of(cell), names)
    slips = ["squared_residual", None, "sum", "not_simultaneous", None, "no_accumulation", None, "sigmoid", None]
    assert [found.cause for found in findings] == slips
    # What the text says of the overfitting lesson.
    line, cubic, wiggly = ([each.metrics["rmse"], each.test_metrics["rmse"]] for each in names["models"].values())
    assert wiggly[0] < cubic[0] < line[0]
    assert cubic[1] < names["smooth"].test_metrics["rmse"] < line[1] < wiggly[1]
