"""The page's arithmetic beside Python's, and what it says of a run."""

import math
import re

import numpy as np
import pytest

import gradfit
from gradfit.engine.rules import Rule
from gradfit.teaching.functions import FUNCTIONS
from gradfit.teaching.playground import explore

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")


class Lion(Rule):
    """Chen et al., 2023, with a clipped gradient and a warm-up."""

    beta: float = 0.9
    clip: float = 50
    warm_up: int = 3

    def update(self, g, m, v, lr, t):
        g = np.clip(g, -self.clip, self.clip)
        if t <= self.warm_up:
            lr *= math.sqrt(t / self.warm_up)
        return -lr * np.sign(self.beta * m + (1 - self.beta) * g), 0.99 * m + 0.01 * g, v


@pytest.mark.parametrize(
    "rule",
    [
        gradfit.GD(lr=0.002, scale=False, epochs=2000),
        gradfit.Momentum(lr=0.05, beta=0.8, start=[30, -1, 2], epochs=200),
        gradfit.Momentum(lr=0.3, nesterov=True, schedule="sqrt", epochs=200),
        gradfit.Adagrad(lr=1, scale=False, epochs=500),
        gradfit.RMSProp(lr=0.3, rho=0.95, epochs=200),
        gradfit.Adam(lr=2, beta1=0.7, eps=1e-3, epochs=100),
    ],
    ids=lambda rule: rule.label,
)
def test_batch_paths_and_their_calls_match_python(page, examples, rule):
    options = {"features": ["BMI", "S5"], "optimizer": rule}
    page.open(playground=explore(examples / "diabetes.csv", "Y", **options))
    page.assert_path_is(gradfit.fit(examples / "diabetes.csv", "Y", tol=0, **options).history.path)
    page.assert_path_is(page.python_path())


@pytest.mark.parametrize(
    "fragment",
    [
        "data=diabetes_classes&optimizer=adam&lr=0.05&penalty=l1&strength=0.1",
        "data=diabetes_classes&scale=false&lr=0.005&penalty=l2&strength=0.3&columns=0,2,3,8",
        "data=diabetes&batch=32&lr=0.1&schedule=exponential&penalty=l2&strength=2",
        "data=ten_points&batch=1&lr=0.1&schedule=halving&moved=9,-1,100&moved=9,0,500",
        "data=ten_points&lr=2.5",
        *(f"data={name}&optimizer=momentum&lr=0.0005" for name in FUNCTIONS),
    ],
)
def test_the_call_repeats_any_run(page, fragment):
    page.open(fragment)
    page.assert_path_is(page.python_path())


def test_the_worked_example_runs_whole(page, examples):
    rule = gradfit.Adagrad(lr=1, start=[-120, -4], scale=False, epochs=100_000)
    page.open(playground=explore(examples / "ten_points.csv", "y", optimizer=rule))
    assert page.evaluate("playground.path()[1000]") == pytest.approx([-118.99340791, 2.46967487], rel=1e-8)
    assert page.text("equation") == "y ≈ −188.4 + 2.669·x"


def test_a_rule_and_a_schedule_of_ones_own_appear(page, examples):
    rule = Lion(lr=20, warm_up=5, epochs=30, batch_size=4, seed=7, schedule=lambda t: math.exp(-t / 40) if t else 0.5)
    page.open(playground=explore(examples / "ten_points.csv", "y", optimizer=[rule, gradfit.Adam(seed=7)]))
    page.assert_path_is(gradfit.fit(examples / "ten_points.csv", "y", optimizer=rule, tol=0).history.path)
    assert re.search(r"Lion.*Adam", page.text("racers"), re.DOTALL)
    before = page.path
    page.set("option-clip", 2)
    assert not np.allclose(page.path, before)
    page.assert_path_is(page.python_path(Lion=Lion))


def test_a_rule_that_cannot_be_traced_is_left_out_with_the_reason(page):
    class Normalised(Rule):
        def update(self, g, m, v, lr, t):
            return -lr * g / np.linalg.norm(g), m, v

    with pytest.warns(UserWarning, match="Normalised is left out.*norm"):
        page.open(playground=explore(optimizer=Normalised()))
    assert "Normalised is left out" in page.text("notice")
    assert page.state == "arrived"


@pytest.mark.parametrize("penalty", [{}, {"l1": 0.05}, {"l2": 0.5}])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_optimum_is_the_one_that_fit_finds(page, diabetes, loss, penalty):
    X, y = diabetes[0], (diabetes[1] > 140) * 1.0
    page.open("columns=0,1,2,3,4,5,6,7,8,9&lr=0.1", explore(X, y, loss=loss, **penalty))
    model = gradfit.fit(X, y, loss=loss, tol=1e-12, **penalty)
    assert page.evaluate("playground.scene.problem.lowest") == pytest.approx(model.objective, rel=1e-9)


@pytest.mark.parametrize(("rule", "reach"), [("gd", 1), ("momentum", 1.9), ("momentum&rule.nesterov=true", 1.9 / 2.8)])
def test_the_marked_limit_is_where_descent_starts_to_diverge(page, diabetes, rule, reach):
    columns = np.column_stack([np.ones(442), diabetes[0][:, 2]])
    limit = 2 * reach / np.linalg.eigvalsh(columns.T @ columns / 442)[-1]
    page.open(settings := f"data=diabetes&scale=false&steps=2000&optimizer={rule}")
    assert page.text("limit") == f"stability limit {limit:.3g}"
    for factor in (0.999, 1.001):
        page.go(f"{settings}&lr={factor * limit}")
        assert (page.state == "diverging") == (factor > 1)


def test_the_sentence_names_what_happens_and_its_advice_helps(page):
    page.open()
    for fragment, state, advice in [
        ("data=ten_points&lr=2.1", "diverging", "lower rate"),
        ("data=diabetes_classes&scale=false&lr=1", "diverging", "lower rate"),
        ("data=ten_points&lr=2", "bouncing", "lower rate"),
        ("data=ten_points&lr=1.97", "zigzagging", "lower rate"),
        ("data=valley&lr=0.039&steps=50", "zigzagging", "Momentum"),
        ("data=diabetes&scale=false&lr=0.0027", "zigzagging", "scaling"),
        ("data=diabetes&scale=false&lr=0.001", "crawling", "scaling"),
        ("data=diabetes&lr=0.001", "crawling", "higher rate"),
        ("data=diabetes&optimizer=adam&lr=0.01", "crawling", "higher rate"),
        ("data=himmelblau&optimizer=adagrad&lr=40", "crawling", "lower rate"),
        ("data=diabetes&lr=0.01&schedule=exponential&steps=500", "crawling", "constant rate"),
        ("data=diabetes&lr=0.1&batch=4&steps=1000", "jittering", "shrinks"),
        ("data=diabetes&optimizer=momentum&rule.beta=0.98&lr=0.1", "swinging", "less momentum"),
        ("data=diabetes&lr=0.1&steps=20", "descending", "more steps"),
    ]:
        page.go(fragment)
        assert (fragment, page.state) == (fragment, state)
        assert advice in page.text("sentence")
        loss = "playground.scene.run.value(playground.scene.run.steps)"
        before = page.evaluate(loss)
        page.click("try")
        assert page.evaluate(loss) < before, fragment
    for fragment, state in [
        ("data=diabetes&lr=0.5", "arrived"),
        ("data=diabetes_classes&optimizer=momentum&lr=1", "arrived"),
        ("data=himmelblau&lr=0.01", "arrived"),
        ("data=double_well&lr=0.01", "local"),
        ("data=saddle&lr=0.1", "saddle"),
        ("data=saddle&lr=0.1&start=-1,0.01", "falling"),
        ("data=pasted&pasted=1,no%0A2,no%0A3,yes%0A4,yes", "separable"),
        ("data=pasted&pasted=1,no%0A2,no%0A2,yes%0A4,yes", "separable"),
        ("data=pasted&pasted=1,no%0A2,no%0A3,yes%0A4,yes&penalty=l2", "arrived"),
        ("data=pasted&pasted=1,3%0A2,5%0A3,7", "arrived"),
    ]:
        page.go(fragment)
        assert (fragment, page.state) == (fragment, state)


def test_a_step_shows_its_numbers(page, examples):
    x, y = np.loadtxt(examples / "ten_points.csv", delimiter=",", skiprows=1).T
    page.open("data=ten_points&optimizer=momentum&lr=1e-6&scale=false&batch=4")
    page.click("step")
    page.click("step")
    rows = np.random.default_rng(0).permutation(10)
    assert ", ".join(map(str, rows[4:8] + 1)) in page.text("update-note")
    m = -y[rows[:4]].mean()
    intercept, slope = -1e-6 * m, 1e-6 * (y * x)[rows[:4]].mean()
    g = (intercept + slope * x - y)[rows[4:8]].mean()
    lines = [line.split("\t")[:2] for line in page.text("update").replace("−", "-").splitlines()]
    assert ["m₂ = beta·m₁ + g", f"0.9 × ({m:.4g}) + ({g:.4g}) = {0.9 * m + g:.4g}"] in lines
    assert lines[-2][0] == "Δ = -lr·m₂"
    page.set("optimizer", "adam")
    assert "Δ = −lr / (√(v₂ / (1 − beta2^t)) + eps)·m₂ / (1 − beta1^t)" in page.text("update")
