"""Each limit in docs/reference.md is refused by name, before the work that it guards."""

import numpy as np
import pytest
import scipy.sparse

import gradfit
from gradfit.engine.sources import budget
from gradfit.errors import InputError


def two_rows(columns):
    return scipy.sparse.csr_array(([1.0, 2.0], [0, columns - 1], [0, 1, 2]), shape=(2, columns))


def test_columns_of_a_matrix():
    with pytest.raises(InputError, match="limit is 50,000,000"):
        gradfit.fit(two_rows(50_000_001), [0.0, 1.0])


def test_classes():
    with pytest.raises(InputError, match="10,000 classes"):
        gradfit.fit(np.ones((10_001, 1)), np.arange(10_001), loss="softmax")


def test_coefficients():
    with pytest.raises(InputError, match="limit of 50,000,000 coefficients"):
        gradfit.fit(scipy.sparse.hstack([scipy.sparse.eye_array(100)] * 6000), np.arange(100), loss="softmax")


def test_coefficients_that_memory_cannot_hold(monkeypatch):
    monkeypatch.setattr(budget, "_cgroup_room", lambda: 5 * 10**8)
    with pytest.raises(InputError, match=r"2,000,000 coefficients would take about [\d,]+ MB"):
        gradfit.fit(scipy.sparse.csr_array(np.ones((2, 2_000_000))), [0.0, 1.0])
