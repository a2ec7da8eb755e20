"""Errors, likelihoods and folds are made of sums, so they must be the same wherever the rows live."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gradfit
from gradfit.data.readers import delimited
from gradfit.engine.sources import budget, spill

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=900), "plan": RNG.choice([*"abc"], 900), "years": RNG.uniform(0.1, 1, 900)})
ROWS = ROWS.assign(firm=RNG.integers(70, size=900), day=np.arange(900) // 30, tries=RNG.integers(4, 9, 900))
ROWS = ROWS.assign(n=RNG.poisson(ROWS.years * np.exp(ROWS.x / 2) * RNG.gamma(2, 0.5, 900)).clip(0, 4) * (ROWS.firm > 2))
CASES = {
    "probit": ("n ~ x + plan", {"trials": "tries", "loss": "probit", "cluster": ["firm", "day"]}),
    "negative binomial": ("n ~ x + plan", {"exposure": "years", "loss": "negative_binomial"}),
    "tweedie": ("n ~ x + plan", {"exposure": "years", "loss": "tweedie", "robust": True}),
    "absorbed": ("n ~ x + plan | firm + day", {"exposure": "years", "cluster": "firm"}),
    "folds in time": ("years ~ x + plan", {"l2": gradfit.Auto([1.0, 0.1], time="day")}),
}
each_case = pytest.mark.parametrize(("formula", "options"), CASES.values(), ids=CASES)


def assert_same(model, expected):
    assert model.likelihood.fingerprint == expected.likelihood.fingerprint
    assert model.deviance == pytest.approx(expected.deviance, rel=1e-7)
    if expected.validation:
        assert_allclose(model.validation.mean_loss, expected.validation.mean_loss, rtol=1e-4)
    else:
        assert_allclose(model.covariance, expected.covariance, rtol=1e-5, atol=1e-9)
        assert_allclose(gradfit.anova(model).statistic, gradfit.anova(expected).statistic, rtol=1e-3)


@each_case
def test_on_a_cluster(cluster, formula, options):
    parts = pytest.importorskip("dask.dataframe").from_pandas(ROWS, npartitions=3)
    assert_same(gradfit.fit(parts, formula, scheduler=cluster, **options), gradfit.fit(ROWS, formula, **options))


@each_case
def test_streamed(monkeypatch, tmp_path, formula, options):
    monkeypatch.setattr(delimited, "PIECE", 8000)
    monkeypatch.setattr(spill, "SURELY_FITS", 500)
    monkeypatch.setattr(budget.Budget, "shares", budget.Shares(rows=500, levels=10**8, solver=10**8))
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    model = gradfit.fit(tmp_path / "rows.csv", formula, **options)
    assert isinstance(model.training.dataset.source, spill.SpillSource)
    assert_same(model, gradfit.fit(ROWS, formula, **options))


@each_case
def test_on_a_gpu(pretend_cupy, formula, options):
    assert_same(gradfit.fit(ROWS, formula, device="cuda", **options), gradfit.fit(ROWS, formula, **options))


def test_intervals_of_a_dask_frame_are_lazy(cluster):
    parts, model = pytest.importorskip("dask.dataframe").from_pandas(ROWS, 3), gradfit.fit(ROWS, "years ~ x + plan")
    assert_allclose(model.predict_interval(parts).compute(scheduler="sync"), model.predict_interval(ROWS))
