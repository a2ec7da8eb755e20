import json
import runpy
import warnings

import pytest

import gradfit


@pytest.fixture(autouse=True)
def statuses_are_asserted_not_warned():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gradfit.ConvergenceWarning)
        yield


@pytest.fixture(scope="session")
def hard_cases(shared):
    """Each case's name, its arguments for fit, and its answer."""
    answers = json.loads((shared / "cases" / "answers.json").read_text())
    cases = []
    for name, make in runpy.run_path(shared / "cases" / "cases.py")["CASES"].items():
        case = make()
        case["weights"] = case.pop("sample_weight", None)
        del case["l1"]
        cases.append((name, case.pop("X"), case.pop("y"), case, answers[name]))
    return cases
