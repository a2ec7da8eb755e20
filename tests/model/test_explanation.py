import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import gradfit
from gradfit import GD, Adam, Momentum

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")


def test_a_step_that_can_be_worked_by_hand():
    model = gradfit.fit([1, 2, 3], [2, 4, 9], optimizer=Momentum(lr=0.1, beta=0.5, scale=False, epochs=3))
    first, second = model.explain_step(1), model.explain_step(2)
    assert_allclose([first.errors, second.predictions], [[-2, -4, -9], 0.5 + 37 / 30 * np.array([1, 2, 3])])
    assert_allclose([first.gradient, first.update, first.after], [[-5, -37 / 3], [0.5, 37 / 30], [0.5, 37 / 30]])
    assert_allclose(second.state["m"], 0.5 * first.gradient + second.gradient)
    assert list(second.state) == ["m"]
    text = str(second).encode("gbk").decode("gbk")
    for expected in ("Step 2 of Momentum", "m = beta * m + g", "-12.3333", "1.73333", "beta = 0.5"):
        assert expected in text


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("rule", "options"),
    [
        (GD(lr=0.1, batch_size=7, epochs=30, schedule="sqrt"), {"l1": 0.05, "l2": 0.1}),
        (Adam(lr=0.1, batch_size=7, epochs=30), {"loss": "softmax"}),
        (Adam(lr=0.1, batch_size=7, epochs=30, scale=False), {"weights": np.arange(40.0) % 3}),
        (Momentum(lr=0.01, scale=False, epochs=180), {"loss": "poisson", "offset": np.ones(40), "intercept": False}),
    ],
)
def test_it_is_the_step_that_the_run_took(storage, rule, options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)), rng.integers(3, size=40)
    model = gradfit.fit(storage(X), y, optimizer=rule, tol=0, **options)
    spread = X.std(axis=0, ddof=1) if rule.scale else 1
    for step in (1, 6, 7, 170):
        after = model.explain_step(step).after.reshape(-1, 4)
        assert_allclose(after[:, 1:] / spread, np.atleast_2d(model.history.path[step])[:, 1:], atol=1e-10)


def test_a_step_on_a_function():
    found = gradfit.minimize(gradfit.functions.valley, [1, 1], gradfit.Adagrad(lr=0.5)).explain_step(2)
    assert_allclose([found.before, found.gradient, found.state["v"]], [[0.5, 0.5], [1, 25], [5, 3125]])


def test_what_can_not_be_explained_is_refused():
    with pytest.raises(gradfit.InputError, match="textbook"):
        gradfit.fit([1, 2, 3], [2, 4, 9]).explain_step(1)
    for step in (0, 4, 1.5):
        with pytest.raises(gradfit.InputError, match="took 3 steps"):
            gradfit.fit([1, 2, 3], [2, 4, 9], optimizer=GD(lr=0.1, epochs=3)).explain_step(step)
