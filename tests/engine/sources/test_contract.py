"""Wherever the rows live, a fit is the one that they give in memory."""

import functools
import warnings
from dataclasses import replace

import numpy as np
import pytest
import reference
import traps

import gradfit
from gradfit.data import reading
from gradfit.data.inputs import array_dataset
from gradfit.data.training.split import Split
from gradfit.engine.blocks.block import Block
from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.spill import SpillSource, Store

LARGE = 130_000  # rows; enough for the compiled passes, and for curvature from a sample
PER_ROW = ("X", "y", "weights", "offset", "exposure")
pytestmark = pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")


def cuts(rows):
    """Uneven, with an empty piece and a single row."""
    return 0, 1, rows // 3, rows - 1 - rows // 3


def spilled_dataset(*args, **kwargs):
    dataset = array_dataset(*args, **kwargs)
    [whole] = dataset.source.visit()
    budget = Budget(None)
    budget.shares = replace(budget.shares, rows=0)
    store = Store(budget)
    store.append({"ballast": np.zeros(9_000_000, np.uint8)})
    assert store.spilled
    for rows in np.split(np.arange(whole.rows), np.cumsum(cuts(whole.rows))[:-1]):
        part = vars(whole.take(rows))
        store.append({name: part[name] for name in ("dense", "y", "weights", "offset") if part[name] is not None})
    loaders = [lambda at=at: Block(sparse=None, **store[at]) for at in range(1, len(store))]
    return replace(dataset, source=SpillSource(loaders, budget))


@pytest.fixture(params=["Dask without a client", "spilled", "cluster", "pretend GPU", "real GPU"])
def fit_there(request, monkeypatch):
    """``gradfit.fit``, with the arrays first put in another kind of source."""
    move, extra = (lambda values: values), {}
    if request.param == "spilled":
        monkeypatch.setattr(reading, "array_dataset", spilled_dataset)
    elif request.param.endswith("GPU"):
        cupy = request.getfixturevalue(request.param.lower().replace(" gpu", "_cupy"))
        move = lambda values: values if values.dtype.kind == "U" else cupy.asarray(values)  # noqa: E731
    else:
        da = pytest.importorskip("dask.array")
        move = lambda values: da.from_array(values, (cuts(len(values)), -1)[: values.ndim], name=False)  # noqa: E731
        extra = {"scheduler": request.getfixturevalue("cluster")} if request.param == "cluster" else {}

    def fit(**problem):
        moved = {name: move(value) if name in PER_ROW else value for name, value in problem.items()}
        return gradfit.fit(moved.pop("X"), moved.pop("y"), **moved, **extra)

    return fit


def case(trap="plain", rows=400, kind="logistic", columns=4, **changes):
    def make():
        problem = traps.make(trap, rows, kind, columns=columns)
        rng = np.random.default_rng(1)
        return problem | {name: value(problem, rng) if callable(value) else value for name, value in changes.items()}

    return make


def weights(problem, rng):
    return rng.integers(0, 4, len(problem["y"])).astype(float)


def positive(problem, rng):
    return rng.uniform(0.5, 2, len(problem["y"]))


CASES = {
    "squared": case(kind="squared", weights=weights, offset=positive),
    "no intercept": case(kind="squared", intercept=False, robust=True),
    "logistic": case(y=lambda problem, _: 2 * problem["y"] - 1, weights=weights),
    "softmax of sorted labels": case(
        "sorted_by_target", kind="softmax", y=lambda problem, _: np.array(["c", "a", "b"])[problem["y"].astype(int)]
    ),
    "poisson": case(kind="poisson", exposure=positive, weights=weights),
    "gamma": case(kind="squared", loss="gamma", y=lambda problem, _: np.exp(problem["y"] / 3), robust=True),
    "tweedie": case(kind="poisson", loss=gradfit.Tweedie(1.3)),
    "huber": case(kind="squared", loss=gradfit.Huber(0.5)),
    "squared hinge": case(loss="squared_hinge", l2=0.01),
    "elastic net": case(l1=0.02, l2=0.01, y=lambda problem, _: problem["y"] > 0),
    "lasso on many columns": case(kind="squared", rows=100, columns=700, l1=0.25),
    "aliased": case("dummy_trap"),
    "no optimum": case("twins_differing_on_one_outcome"),
    "batch descent": case(optimizer=gradfit.Momentum(epochs=6), weights=weights),
    "large": case("float32_large_means", LARGE, weights=weights),
    "large with a rare direction": case("twins_but_for_three_rows", LARGE),
    "large without an optimum": case("rare_flag_of_one_outcome", LARGE),
}


@functools.cache
def in_memory(name):
    problem = CASES[name]()
    with warnings.catch_warnings(action="ignore", category=gradfit.ConvergenceWarning):
        return gradfit.fit(problem.pop("X"), problem.pop("y"), **problem)


@pytest.fixture
def expected(name):
    """It comes before ``fit_there`` in a test's arguments, and so before anything is patched."""
    return in_memory(name)


@pytest.mark.parametrize("name", CASES)
def test_the_fit_is_that_in_memory(name, expected, fit_there):
    model = fit_there(**CASES[name]())
    for field in ("status", "loss", "classes", "rows", "aliased", "escaping"):
        assert getattr(model, field) == getattr(expected, field)
    assert model.status == ("no_optimum" if "optimum" in name else "unfinished" if "descent" in name else "converged")
    assert model.objective == pytest.approx(expected.objective, rel=1e-7)
    assert (model.stderr is None) == (expected.stderr is None)
    if expected.stderr is not None:
        np.testing.assert_allclose(model.stderr, expected.stderr, rtol=1e-4)
    assert model.metrics == pytest.approx(expected.metrics, rel=1e-4)


@pytest.mark.parametrize("name", ["squared", "large with a rare direction"])
def test_the_fit_in_memory_is_the_optimum(name):
    assert reference.true_gap(in_memory(name), **CASES[name]()) < 1e-8


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        ("X", np.nan, "Column 'x0' holds nan in row 333"),
        ("y", np.inf, "row 333 .* holds inf"),
        ("weights", -1, "row 333 .* holds -1"),
    ],
)
def test_a_fault_is_named_by_its_row_in_the_whole(fit_there, part, value, message):
    problem = CASES["squared"]()
    problem["weights"][333] = 1
    problem[part][333] = value
    with pytest.raises(gradfit.InputError, match=message):
        fit_there(**problem)


def test_a_holdout_takes_the_same_rows(fit_there):
    problem = CASES["logistic"]()
    model = fit_there(**problem, holdout=0.25)
    held = Split([400], 0.25, 0).select(0, True, 400)
    rest = {key: value[~held] if key in PER_ROW else value for key, value in problem.items()}
    assert reference.true_gap(model, **rest) < 1e-8
    right = model.predict(problem["X"][held]) == problem["y"][held]
    assert model.test_metrics["accuracy"] == pytest.approx(np.average(right, weights=problem["weights"][held]))
