import numpy as np
import pytest

from gradfit.data.inputs import array_dataset
from gradfit.engine.objective.problem import build_problem


@pytest.fixture(autouse=True)
def overflows_are_expected():
    """As inside ``fit``, where a trial step may overflow."""
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def objective_of():
    def make(X, y, loss, l1=0.0, l2=0.0, weights=None):
        problem = build_problem(array_dataset(X, y, weights, None, None, None), loss, True)
        return problem.with_penalty(l1, l2).objective

    return make
