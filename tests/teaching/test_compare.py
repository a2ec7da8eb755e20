import json

import numpy as np
import pytest
from plot.drawn import X, Y, in_view, marked, plain_line, words

import gradfit
from gradfit import plot
from gradfit.cli.app import run
from gradfit.engine.textbook import reference


@pytest.fixture(scope="module")
def race(examples):
    return gradfit.compare(examples / "diabetes.csv", "Y", features=["BMI", "BP"], start=[10, 1, -1], epochs=20)


@pytest.fixture(scope="module")
def diabetes(examples):
    data = np.loadtxt(examples / "diabetes.csv", delimiter=",", skiprows=1)
    return data[:, 2:4], data[:, -1]


def curvatures(rows):
    design = np.c_[np.ones(len(rows)), rows]
    return np.linalg.eigvalsh(design.T @ design / len(rows))


def test_seven_optimizers_race_from_one_start(race, diabetes):
    names = ["Batch GD", "Stochastic GD", "Mini-batch GD (10)", "Momentum", "Adagrad", "Adam", "Default"]
    assert list(race.runs) == [result.name for result in race.results] == names
    design, y = np.c_[np.ones(442), diabetes[0]], diabetes[1]
    least = np.linalg.lstsq(design, y)[1][0]
    for result, model in zip(race.results, race.runs.values(), strict=True):
        np.testing.assert_allclose(model.history.path[0], [10, 1, -1])
        excess = (((design @ model.history.path[-1] - y) ** 2).sum() - least) / (2 * 442)
        assert result.excess == pytest.approx(excess, abs=1e-9)
        assert result.status == ("converged" if excess < 1e-8 * least / (2 * 442) else "unfinished")
        assert result.seconds > 0
    assert [(result.steps, result.passes) for result in race.results[1:3]] == [(20 * 442, 20), (20 * 45, 20)]


def test_the_condition_numbers_and_the_limit_are_the_hessians(race, diabetes):
    rows = diabetes[0]
    raw, scaled = curvatures(rows), curvatures((rows - rows.mean(axis=0)) / rows.std(axis=0, ddof=1))
    assert race.conditions == pytest.approx({"raw": raw[-1] / raw[0], "scaled": scaled[-1] / scaled[0]})
    assert race.stable_rate == pytest.approx(2 / scaled[-1])
    left, right = plot.scaling(race).axes
    assert f"{raw[-1] / raw[0]:,.0f}" in left.get_title("left")
    assert f"{scaled[-1] / scaled[0]:.3g}" in right.get_title("left")


def test_the_sweep_diverges_just_where_the_limit_is_marked(race):
    assert [model.status == "diverged" for model in race.sweep.runs.values()] == [False] * 9 + [True] * 2
    assert [lr > race.stable_rate for lr in race.sweep.runs] == [False] * 9 + [True] * 2
    assert f"stability limit: {race.stable_rate:.3g}" in words(plot.rates(race).axes[1])


def test_a_diverged_racer_leaves_the_others_readable():
    racers = {"_wild": gradfit.GD(lr=5), "calm": gradfit.GD(lr=0.1, epochs=30), "best": None}
    race = gradfit.compare(X[:, 0], Y, optimizers=racers)
    surface, curves = plot.race(race).axes
    assert [result.status for result in race.results] == ["diverged", "unfinished", "converged"]
    assert "_wild, lr = 5 (diverged)" in words(curves)
    assert in_view(surface, race.runs["calm"].history.path).all()
    assert np.ptp(surface.get_ylim()) < 10
    assert curves.get_ylim()[1] < 1e6


def test_without_an_optimum_the_curves_still_share_their_base():
    race = gradfit.compare(X[:, 0], X[:, 0] > 0, optimizers=["batch", "default"], epochs=5)
    curves = plot.loss_curve(race).axes[0]
    assert [plain_line(curves)[0, 1], marked(curves, "o", 1)[0, 1]] == pytest.approx([np.log(2)] * 2, rel=0.005)
    assert (race.stable_rate, race.conditions["raw"]) == (np.inf, None)
    assert "stability" not in words(plot.rates(race).axes[1])


def test_the_default_race_shows_what_each_method_is_known_for(diabetes):
    bmi, y = diabetes[0][:, 0], diabetes[1]
    race = gradfit.compare(bmi, y)
    batch, stochastic, momentum = (race.runs[name] for name in ("Batch GD", "Stochastic GD", "Momentum"))

    def intercepts(model):  # on the scaled column, where the optimum's is the mean of y
        return model.history.path @ [1, bmi.mean()]

    assert batch.status == momentum.status == "converged"
    assert 30 < momentum.passes < batch.passes
    assert intercepts(batch).max() < y.mean() < intercepts(momentum).max() / 1.1
    assert stochastic.history.objective_at(np.array([442]))[0] < batch.history.objective[30]
    assert intercepts(stochastic)[-2000:].std() > 1
    assert "Momentum, lr = 0.03" in words(plot.race(race).axes[1])


def test_a_race_on_a_function_with_a_custom_rule():
    class Halved(gradfit.Rule):
        def update(self, g, m, v, lr, t):
            return -lr * g / 2, m, v

    racers = [Halved(lr=0.02), gradfit.GD(lr=0.01), "Adam"]
    race = gradfit.compare(lambda v: v[0] ** 2 + 25 * v[1] ** 2, [-4, 1], optimizers=racers)
    assert [result.status for result in race.results] == ["converged"] * 3
    np.testing.assert_allclose(race.runs["Halved"].history.path, race.runs["GD"].history.path, atol=1e-9)
    assert race.stable_rate == pytest.approx(2 / 50, rel=1e-5)
    assert [run.status == "diverged" for run in race.sweep.runs.values()] == [False] * 9 + [True] * 2
    assert len(plot.overview(race).axes) == 4
    models = gradfit.compare(X, Y, optimizers=racers[:2], epochs=9).runs
    np.testing.assert_allclose(models["Halved"].history.path, models["Batch GD"].history.path)


def test_racers_share_what_the_first_fit_chose():
    race = gradfit.compare(X, Y, l2="auto", offset=X[:, 0], optimizers=[gradfit.GD(), gradfit.GD(lr=0.5), "default"])
    assert list(race.runs) == ["Batch GD, lr auto", "Batch GD, lr 0.5", "Default"]
    expected = gradfit.fit(X, Y, l2="auto", offset=X[:, 0])
    for model in race.runs.values():
        np.testing.assert_allclose(model.predict(X, offset=X[:, 0]), expected.predict(X, offset=X[:, 0]), atol=2e-3)


def test_a_large_table_gets_fewer_epochs_and_says_so():
    rng = np.random.default_rng(0)
    race = gradfit.compare(rng.normal(size=(9_000, 60)), rng.normal(size=9_000), optimizers=["batch"])
    assert race.runs["Batch GD"].optimizer.epochs == 20
    assert "up to 20 epochs" in repr(race)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizers": ["newton"]}, "Unknown optimizer 'newton'"),
        ({"optimizers": []}, "nothing to race"),
        ({"optimizers": [gradfit.GD(start=[0, 1]), gradfit.Adam(start=[1, 0])]}, "different starts"),
        ({"rates": [0.1, -1]}, "positive numbers"),
        ({"epochs": -1}, "epochs"),
        ({"start": [1, 2, 3]}, "2 finite numbers"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.compare(X[:, 0], Y, **options)


def test_the_command_ends_with_0_even_if_a_racer_diverges(examples, tmp_path, capsys):
    command = ["compare", str(examples / "diabetes.csv"), "--target=Y", "--features=BMI", "--optimizers=batch,default"]
    figure = tmp_path / "rates.svg"
    assert (
        run(
            [
                *command,
                "--no-scale",
                "--lr=0.01",
                "--rates=0.001,0.003",
                "--json",
                "--plot",
                str(figure),
                "--figure=rates",
            ]
        )
        == 0
    )
    record = json.loads(capsys.readouterr().out)
    assert [result["status"] for result in record["results"]] == ["diverged", "converged"]
    assert [result["status"] for result in record["sweep"]] == ["unfinished", "diverged"]
    assert record["stable_rate"] == pytest.approx(0.00279, abs=5e-6)
    assert "stability limit: 0.00279" in figure.read_text()

    assert run(command) == 0
    assert capsys.readouterr().out.split()[:8] == [
        "optimizer",
        "lr",
        "steps",
        "passes",
        "time",
        "excess",
        "gap",
        "status",
    ]
    assert run([*command, "--figure=fit", "--plot", str(figure)]) == 2


def test_the_optimum_is_found_once_for_all_the_runs(monkeypatch):
    monkeypatch.setattr(reference, "optimise", None)  # a run that sought the optimum for itself would call this
    race = gradfit.compare(X, Y, optimizers="batch,momentum,adam", epochs=5)
    runs = [*race.runs.values(), *race.sweep.runs.values(), *race.by_scale.values()]
    best = np.linalg.lstsq(np.c_[np.ones(len(Y)), X], Y)[1][0] / (2 * len(Y))
    np.testing.assert_allclose([run.training.optimum_objective for run in runs], best)
