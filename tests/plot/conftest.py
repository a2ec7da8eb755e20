import warnings

import pytest

import gradfit


@pytest.fixture(autouse=True)
def _no_status_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gradfit.ConvergenceWarning)
        yield


@pytest.fixture(scope="session")
def adagrad(examples):
    rule = gradfit.Adagrad(lr=1, start=[-120, -4], scale=False, epochs=100_000)
    return gradfit.fit(examples / "ten_points.csv", "y", optimizer=rule)


@pytest.fixture(scope="session")
def diverged(examples):
    with pytest.warns(gradfit.ConvergenceWarning):
        return gradfit.fit(examples / "diabetes.csv", "Y", features="BMI", optimizer=gradfit.GD(lr=0.01, scale=False))
