import pickle
import re
import statistics

import numpy as np
import pytest
import reference
import scipy.sparse as sp
import traps
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import gradfit
from gradfit import GD, Adagrad, Adam, Momentum, RMSProp
from gradfit.engine import history
from gradfit.engine.objective import Objective
from gradfit.engine.textbook import custom_rule, loop_setup, monitor, run


def transcription(rule, X, y, loss="squared", l1=0.0, l2=0.0, weights=None, offset=None):
    """Every step's [intercept, *coef] in the data's units, from the published formulas in plain NumPy."""
    rows, classes = len(y), int(y.max()) + 1 if loss == "softmax" else 1
    mean, spread = (
        (X.mean(axis=0), X.std(axis=0, ddof=1)) if rule.scale else (np.zeros(X.shape[1]), np.ones(X.shape[1]))
    )
    A = np.column_stack([np.ones(rows), (X - mean) / spread])
    weights = np.ones(rows) if weights is None else weights / weights.mean()
    offset = np.zeros(rows) if offset is None else offset
    unit = np.append(0, 1 / spread)
    theta, m, v = np.zeros((3, classes, A.shape[1]))
    path, t, rng = [theta], 0, np.random.default_rng(rule.seed)
    for _ in range(rule.epochs):
        size = rule.batch_size or rows
        order = rng.permutation(rows) if rule.shuffle and size < rows else np.arange(rows)
        for batch in np.split(order, range(size, rows, size)):
            z = theta @ A[batch].T + offset[batch]
            if loss == "softmax":
                slope = softmax(z, axis=0) - (y[batch] == np.arange(classes)[:, None])
            else:
                slope = {"squared": z, "logistic": expit(z), "poisson": np.exp(np.minimum(z, 50))}[loss] - y[batch]
            g = (slope * weights[batch]) @ A[batch] / len(batch) + l2 * unit**2 * theta
            lr = rule.lr / np.sqrt(t + 1) if rule.schedule == "sqrt" else rule.lr
            lr *= rule.schedule(t) if callable(rule.schedule) else 1
            t += 1
            if isinstance(rule, GD):
                theta = theta - lr * g
                theta = np.sign(theta) * np.maximum(abs(theta) - lr * l1 * unit, 0)
            elif isinstance(rule, Momentum):
                m = rule.beta * m + g
                theta = theta - lr * (g + rule.beta * m if rule.nesterov else m)
            elif isinstance(rule, Adagrad):
                v = v + g**2
                theta = theta - lr * g / (np.sqrt(v) + 1e-10)
                theta = np.sign(theta) * np.maximum(abs(theta) - lr * l1 * unit / (np.sqrt(v) + 1e-10), 0)
            elif isinstance(rule, RMSProp):
                v = 0.9 * v + 0.1 * g**2
                theta = theta - lr * g / (np.sqrt(v) + 1e-8)
            else:
                m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
                theta = theta - lr * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
            path.append(theta)
    coef = np.array(path)[..., 1:] / spread
    path = np.concatenate([np.array(path)[..., :1] - (coef @ mean)[..., None], coef], axis=-1)
    return path if classes > 1 else path[:, 0]


def data(loss="squared", rows=23, columns=6, density=0.4):
    rng = np.random.default_rng(4)
    X = rng.uniform(0.5, 2, (rows, columns)) * (rng.random((rows, columns)) < density)
    return X, traps.targets(rng, X @ rng.normal(size=columns) / 2, loss)


def assert_follows(rule, X, y, storage=np.asarray, **options):
    model = gradfit.fit(storage(X), y, optimizer=rule, tol=0, **{"loss": "squared", **options})
    assert_allclose(model.history.path, transcription(rule, X, y, **options), rtol=1e-8, atol=1e-11)
    return model


@pytest.mark.parametrize("batch_size", [None, 1, 5])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    ("rule", "own"),
    [(GD, {}), (Momentum, {}), (Momentum, {"nesterov": True}), (Adagrad, {}), (RMSProp, {}), (Adam, {})],
)
def test_each_rule_follows_its_formula(rule, own, batch_size, scale):
    X, y = data()
    common = {"lr": 0.02, "batch_size": batch_size, "scale": scale, **own}
    assert_follows(rule(**common, epochs=70, seed=3), X, y)
    weights, offset = np.arange(23.0) % 4, np.linspace(0, 1, 23)
    options = {"l2": 0.1, "offset": offset, "weights": None if scale else weights}
    assert_follows(rule(**common, epochs=4, schedule="sqrt", shuffle=False), X, y, **options)


@pytest.mark.parametrize("batch_size", [None, 1, 2])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("rule", [GD, Adagrad])
def test_sparse_rows_follow_the_same_path(rule, l2, scale, batch_size):
    assert_follows(rule(lr=0.05, batch_size=batch_size, scale=scale, epochs=6), *data(), sp.csr_array, l2=l2)


@pytest.mark.parametrize("loss", ["logistic", "poisson", "softmax"])
def test_other_losses_and_the_history_of_their_objective(loss):
    X, y = data(loss)
    model = assert_follows(GD(lr=0.05, batch_size=4, epochs=5), X, y, loss=loss, l2=0.01)
    values = np.array([reference.value(row, X, y, loss, l2=0.01) for row in model.history.path])
    assert_allclose(model.history.objective - model.objective, values - values[-1], atol=1e-12)


def test_an_l1_penalty_takes_a_proximal_step():
    X, y = data()
    assert_follows(GD(lr=0.1, batch_size=5, epochs=9), X, y, l1=0.1)
    zeros = gradfit.fit(X, y, l1=0.1).coef == 0
    assert zeros.any()
    for rule in (GD, Momentum, Adagrad):
        model = gradfit.fit(X, y, l1=0.1, optimizer=rule())
        assert model.status == "converged"
        assert (model.coef[zeros] == 0).all()


@pytest.mark.parametrize("batch_size", [None, 40_000])
def test_much_data_follows_the_same_path(batch_size):
    assert_follows(GD(lr=0.1, batch_size=batch_size, epochs=3), *data(rows=110_000), l2=0.01)


@pytest.fixture
def as_if_large(monkeypatch):
    """The methods for much data, in calls so short that batches straddle them."""
    monkeypatch.setattr(Objective, "large", True)
    monkeypatch.setattr(run, "_WORK_PER_CALL", 1700)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("batch_size", [None, 1, 4])
@pytest.mark.parametrize("scale", [True, False])
def test_the_methods_for_much_data_follow_the_same_path(as_if_large, storage, batch_size, scale):
    X, y = data(rows=130, columns=40, density=0.1)
    X[:, 0] += 3  # stored in every row
    options = {"offset": np.linspace(0, 1, 130), "weights": None if scale else np.arange(130.0) % 4}
    rule = GD(lr=0.01, batch_size=batch_size, scale=scale, epochs=3, schedule="sqrt")
    for columns in (X, X[:, 1:]):
        assert_follows(rule, columns, y, storage, l2=0.1, **options)


def test_long_epochs_are_shuffled_ahead_and_measured_on_demand(as_if_large, monkeypatch):
    monkeypatch.setattr(run, "_LONG_EPOCH", 100)
    monkeypatch.setattr(monitor, "_NOISY_BATCHES", 100)
    X, y = data(rows=130)
    rule = GD(lr=0.01, batch_size=1, epochs=4)
    model = gradfit.fit(X, y, optimizer=rule, threads=2)
    assert_allclose(model.history.path, transcription(rule, X, y), rtol=1e-8, atol=1e-11)
    assert list(model.history.known().step) == [0, 520]
    assert model.history.objective[260] == pytest.approx(reference.value(model.history.path[260], X, y, "squared"))


@pytest.mark.parametrize("batch_size", [None, 1])
def test_much_data_stops_at_the_first_step_under_step_tol(as_if_large, batch_size):
    X, y = data(rows=130)
    rule = GD(lr=0.1, batch_size=batch_size, scale=False, epochs=200, step_tol=0.01)
    path = transcription(rule, X, y)
    last = np.flatnonzero(abs(np.diff(path, axis=0)).sum(axis=1) < 0.01)[0] + 1
    assert_allclose(gradfit.fit(X, y, optimizer=rule, tol=0).history.path, path[: last + 1], atol=1e-12)


def test_single_rows_of_much_data_keep_a_rule_s_state(as_if_large):
    assert_follows(Adam(lr=0.01, batch_size=1, epochs=2), *data(rows=130), l2=0.1)
    assert_follows(Adagrad(lr=0.01, batch_size=1, epochs=2, scale=False), *data(rows=130), sp.csr_array)


def test_an_l2_decay_past_the_range_of_a_float_loses_nothing():
    X, y = data(rows=3000, columns=400, density=0.01)
    rule = GD(lr=0.1, batch_size=1, scale=False, epochs=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "MAX_NUMBERS", 1)  # so that recording doesn't flush it
        model = gradfit.fit(sp.csr_array(X), y, optimizer=rule, l2=4.9)
    assert_allclose(model.parameters[0], transcription(rule, X, y, l2=4.9)[-1], rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize(
    ("rule", "own", "options"),
    [
        (Momentum, {}, {"l2": 0.1}),
        (Momentum, {"nesterov": True}, {}),
        (Momentum, {}, {"l2": 0.1, "loss": "softmax"}),
        (RMSProp, {}, {}),
        (GD, {}, {"l1": 0.002, "l2": 0.1}),
        (Adagrad, {}, {"l1": 0.002}),
    ],
)
def test_columns_catch_up_on_the_updates_that_they_missed(monkeypatch, rule, own, options, batch_size):
    X, y = data(options.get("loss", "squared"), rows=1100, columns=150, density=0.02)
    rule = rule(lr=0.01, batch_size=batch_size, scale=False, epochs=2, **own)
    tables = []
    monkeypatch.setattr(
        loop_setup, "idling", lambda *args, real=loop_setup.idling: tables.append(real(*args)) or tables[-1]
    )
    monkeypatch.setattr(run, "_WORK_PER_CALL", 20_011)
    monkeypatch.setattr(history, "MAX_NUMBERS", 1)  # each recorded step brings every column up to date
    model = gradfit.fit(sp.csr_array(X), y, optimizer=rule, tol=0, **options)
    assert tables
    expected = transcription(rule, X, y, **options)[model.history.step]
    assert_allclose(model.history.path, expected, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("scale", [True, False])
def test_many_classes_in_large_batches_follow_the_same_path(scale):
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, size=(5000, 20)), rng.integers(12, size=5000)
    options = {"loss": "softmax", "l2": 0.01, "weights": None if scale else np.arange(5000.0) % 4}
    assert_follows(Momentum(lr=0.05, batch_size=2300, epochs=2, scale=scale), X, y, **options)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_objective_of_a_batch_run_is_that_of_its_path(loss):
    X, y = data(loss, rows=700)
    options = {"l2": 0.1, "weights": np.arange(700.0) % 4, "offset": np.linspace(0, 1, 700)}
    model = assert_follows(GD(lr=0.1, epochs=200, scale=False), X, y, loss=loss, **options)
    assert_allclose(
        model.history.objective, [reference.value(row, X, y, loss, **options) for row in model.history.path]
    )


def test_a_long_epoch_that_blows_up_early_keeps_its_first_steps(monkeypatch):
    monkeypatch.setattr(history, "MAX_NUMBERS", 700)
    X, y = data(rows=50_000)
    model = gradfit.fit(X, y, optimizer=GD(lr=1e20, batch_size=1, epochs=1))
    assert model.status == "diverged"
    assert list(model.history.step[:5]) == [0, 1, 2, 3, 4]


def test_a_long_history_is_thinned_evenly_and_keeps_its_ends():
    X, y = data(rows=23, columns=99)
    rule = GD(lr=0.001, batch_size=1, epochs=500)
    model = gradfit.fit(X, y, optimizer=rule, tol=0, l2=0.1)
    assert 500_000 < model.history.path.size <= 1_000_000
    assert list(model.history.step) == list(range(0, 11_501, 2))
    assert_allclose(model.history.path, transcription(rule, X, y, l2=0.1)[::2], rtol=1e-8, atol=1e-11)


def test_a_run_stops_at_the_first_epoch_within_tol():
    X, y = data()
    model = gradfit.fit(X, y, optimizer=GD(), tol=1e-6)
    excess = model.history.objective / reference.value(reference.optimum(X, y, "squared"), X, y, "squared") - 1
    assert model.status == "converged"
    assert excess[-1] <= 1e-6 < excess[-2]
    assert model.gap == pytest.approx(excess[-1], rel=1e-3)


def test_the_callback_hears_of_every_nth_step():
    X, y = data()
    heard = []
    model = gradfit.fit(X, y, optimizer=GD(batch_size=5, epochs=4), callback=heard.append, log_every=3)
    assert [progress.step for progress in heard] == list(range(0, 21, 3))
    assert_allclose([progress.objective for progress in heard], model.history.objective[::3])


def test_starts():
    X, y = data()
    start = np.arange(7.0)
    assert_allclose(gradfit.fit(X, y, optimizer=GD(start=start, epochs=1)).history.path[0], start)
    first, again, other = (
        gradfit.fit(X, y, optimizer=GD(start="random", epochs=1, seed=s)).history.path[0] for s in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).all()
    with pytest.raises(ValueError, match="7 finite numbers"):
        gradfit.fit(X, y, optimizer=GD(start=[0, 0]))


@pytest.mark.parametrize("factor", [1.01, 3, 1e300])
def test_the_stable_limit_divides_converging_from_diverging(factor):
    X, y = data()
    design = np.column_stack([np.ones(23), X])
    limit = 2 / np.linalg.eigvalsh(design.T @ design / 23)[-1]
    assert gradfit.fit(X, y, optimizer=GD(lr=0.99 * limit, scale=False)).status == "converged"
    model = gradfit.fit(X, y, optimizer=GD(lr=factor * limit, scale=False, epochs=200))
    assert model.status == "diverged"
    assert f"{limit:.3g}" in model.message
    assert np.isfinite(model.history.path).all()


@pytest.mark.parametrize(
    ("rule", "said", "unsaid"),
    [
        (GD(lr=2), "too large", "more epochs"),
        (GD(lr=1.999), "too large", "more epochs"),
        (GD(lr=0.001), "raise it to about lr=0.6", "smaller"),
        (GD(lr=0.5, epochs=3), "run more epochs", "learning rate"),
        (GD(lr=0.05, batch_size=1), "noise floor", "more epochs"),
        (GD(lr=1e-6, batch_size=10, epochs=30), "too small", "noise floor"),
        (GD(lr=0.1, schedule=lambda t: 0.9**t), "schedule has cut", "more epochs"),
        (Momentum(lr=0.1, epochs=60), "momentum carries it past", "noise"),
        (Adam(lr=20, epochs=40), "overshoots", "noise"),
        (Adam(lr=0.001), "larger lr", "smaller"),
    ],
)
def test_the_advice_names_the_cause_and_gives_plain_numbers(diabetes, rule, said, unsaid):
    model = gradfit.fit(diabetes[0][:, 2], diabetes[1], optimizer=rule)
    assert said in model.message
    assert unsaid not in model.message
    loss, lowest = map(float, re.search(r"loss is (\S+)\. The lowest possible is (\S+)\. ", model.message).groups())
    assert loss > lowest
    assert (loss, lowest) == pytest.approx((model.objective, 1945.2283), rel=5e-4)


class HeavyBall(gradfit.Rule):
    beta: float = 0.9

    def update(self, g, m, v, lr, t):
        m = self.beta * m + g
        return -lr * m, m, v


class PlainAdagrad(gradfit.Rule):
    def update(self, g, m, v, lr, t):
        v = v + g**2
        rate = lr / (np.sqrt(v) + 1e-10)
        return -rate * g, m, v, rate


@pytest.mark.parametrize("compiled", [False, True])
def test_a_custom_rule_takes_the_steps_of_the_one_that_it_copies(monkeypatch, compiled):
    monkeypatch.setattr(custom_rule, "_LEAST_COMPILED_UPDATES", 0 if compiled else 10**9)
    if compiled:
        monkeypatch.setattr(custom_rule.CustomUpdate, "_in_python", lambda *_: None)
    X, y = data()
    common = {"lr": 0.02, "batch_size": 5, "epochs": 9}
    for own, built_in, options in [
        (HeavyBall(beta=0.5, **common), Momentum(beta=0.5, **common), {"l2": 0.1}),
        (PlainAdagrad(**common), Adagrad(**common), {"l1": 0.1}),
    ]:
        model = gradfit.fit(X, y, optimizer=own, tol=0, **options)
        assert_allclose(model.history.path, transcription(built_in, X, y, **options), rtol=1e-8, atol=1e-11)


def test_a_custom_rule_sees_the_whole_gradient_and_may_be_any_python(monkeypatch):
    monkeypatch.setattr(custom_rule, "_LEAST_COMPILED_UPDATES", 0)

    class Normalised(gradfit.Rule):
        def update(self, g, m, v, lr, t):
            return -lr * g / statistics.fmean(abs(g)), {"any": "memory"}, None

    model = gradfit.fit(*data(), optimizer=Normalised(lr=0.1, epochs=5, scale=False))
    assert_allclose(abs(np.diff(model.history.path, axis=0)).mean(axis=1), 0.1)


@pytest.mark.parametrize("rule", [HeavyBall, PlainAdagrad])
def test_a_custom_rule_gets_an_automatic_rate(rule):
    assert gradfit.fit(*data(), optimizer=rule()).status == "converged"


@pytest.mark.parametrize(
    ("update", "options", "error", "message"),
    [
        (lambda self, g, m, v, lr, t: -lr * g, {}, gradfit.InputError, "return step, m, v"),
        (lambda self, g, m, v, lr, t: (g[:, None], m, v), {}, gradfit.InputError, "gradient's shape"),
        (lambda self, g, m, v, lr, t: (-lr * g, m, v), {"l1": 0.1}, gradfit.InputError, "fourth value"),
        (lambda self, g, m, v, lr, t: (-lr * g * (1 / (3 - t)), m, v), {}, ZeroDivisionError, "zero"),
    ],
)
def test_a_fault_in_a_custom_rule_reaches_its_author(update, options, error, message):
    with pytest.raises(error, match=message):
        gradfit.fit(*data(), optimizer=type("Mine", (GD,), {"update": update})(lr=0.1), **options)


@pytest.mark.parametrize("batch_size", [None, 1, 5])
def test_a_schedule_is_any_function_of_the_updates_made(batch_size):
    X, y = data()
    factors = np.random.default_rng(0).random(300 * -(-23 // (batch_size or 23))).tolist()
    rule = GD(lr=0.05, batch_size=batch_size, epochs=300, scale=False, schedule=factors.__getitem__)
    assert_follows(rule, X, y)
    with pytest.raises(gradfit.InputError, match=r"for t = 3 it gave -1"):
        gradfit.fit(X, y, optimizer=GD(lr=0.05, batch_size=batch_size, schedule=lambda t: 2 - t))


def test_users_code_is_saved_as_a_description(tmp_path):
    model = gradfit.fit(*data(), optimizer=HeavyBall(lr=0.01, schedule=lambda t: 0.999**t))
    model.save(tmp_path / "model.json")
    for kept in (gradfit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (kept.optimizer.label, kept.optimizer.lr) == ("HeavyBall with its own schedule", 0.01)
        assert_allclose(kept.parameters, model.parameters)


@pytest.mark.parametrize(
    ("option", "meant"), [("learning_rate", "GD(lr=0.5)"), ("momentum", "Momentum(beta=0.5)"), ("epoch", "epochs=")]
)
def test_another_library_s_option_gets_the_call_that_was_meant(option, meant):
    with pytest.raises(gradfit.InputError, match=re.escape(meant)):
        gradfit.SGD(**{option: 0.5})


@pytest.mark.parametrize("rule", [GD, Momentum, Adagrad, RMSProp, Adam])
def test_the_automatic_rate_diverges_on_no_hard_case(hard_cases, rule):
    for name, X, y, options, answer in hard_cases:
        for batch_size in (None, 1, 10):
            for scale in (True, False):
                optimizer = rule(batch_size=batch_size, scale=scale, epochs=200 if batch_size is None else 4)
                model = gradfit.fit(reference.dense(X), y, **options, optimizer=optimizer)
                assert model.status != "diverged", (name, optimizer)
                assert (model.status == "no_optimum") == ("expect" in answer), (name, optimizer)
                start = model.history.objective_at(np.array([0]))[0]
                assert model.objective <= start + 1e-3 * abs(start), (name, optimizer)


@pytest.mark.parametrize(
    "option", [{"lr": 0}, {"lr": "fast"}, {"batch_size": 0}, {"epochs": 1.5}, {"schedule": "cos"}, {"beta1": 1}]
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Adam(**option)
