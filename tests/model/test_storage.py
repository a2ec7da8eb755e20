import copy
import json
import os
import random
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gradfit
from gradfit import InputError
from gradfit.output.atomic import replacing

RNG = np.random.default_rng(6)
X = RNG.normal(size=(120, 3)) * [1, 1e-7, 1e7]
Y = X[:, 0] + RNG.normal(size=120)
FRAME = pd.DataFrame(
    {
        "u": np.where(np.arange(120) % 9, X[:, 0], np.nan),
        "城市": RNG.choice(["北京", "a,b", "c", "d"], 120, p=[0.5, 0.4, 0.05, 0.05]),
        "day": pd.date_range("2020-01-01", periods=120),
        "years": RNG.uniform(0.5, 2, 120),
        "claims": RNG.poisson(2, 120),
    }
)
FORMULA = "log1p(claims) ~ ns(years, 2):城市 + poly(u, 2) + month(day) + I(城市 == 'c') + offset(u / 9)"
KINDS = {
    "squared": (X, Y, {"weights": FRAME.years, "robust": True, "holdout": 0.2}),
    "no intercept": (X[:, [0, 0, 1]], Y, {"intercept": False, "names": ["a", "b", "c"]}),
    "sparse lasso": (scipy.sparse.csr_array(X), Y, {"l1": [0.1, 0.2, 0.3]}),
    "huber": (X, Y, {"loss": "huber"}),
    "tweedie": (X, FRAME.claims, {"loss": gradfit.Tweedie(power=1.2)}),
    "booleans": (X, Y > 0, {}),
    "no optimum": (X, np.where(X[:, 0] > 0, 1, -1), {}),
    "with a warning": (X, np.arange(120) % 3, {}),
    "softmax": (X, np.array(["x", "y", "z"])[np.arange(120) % 3], {}),
    "fractional classes": (X, np.arange(120) % 3 / 2, {"loss": "softmax"}),
    "textbook": (X, Y, {"optimizer": gradfit.GD(epochs=3000, start=np.zeros(4)), "tol": 0}),
    "table": (FRAME, "claims", {"exposure": "years", "missing": "mean", "min_count": 20, "holdout": 0.2}),
    "formula": (FRAME, FORMULA, {"missing": "mean", "loss": "squared"}),
    "text": (FRAME, "claims ~ text(城市) | cut(years, 3)", {"l2": 0.1, "loss": "poisson"}),
}


def saved(kind, path):
    data, target, options = KINDS[kind]
    with warnings.catch_warnings(action="ignore", category=gradfit.ConvergenceWarning):
        model = gradfit.fit(data, target, **options)
    model.save(path)
    return model


@pytest.mark.filterwarnings("ignore::gradfit.DataWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_is_the_same_to_the_bit(kind, tmp_path):
    model, data = saved(kind, tmp_path / "model.json"), KINDS[kind][0]
    loaded = gradfit.load(tmp_path / "model.json")
    for method in ("predict", "decision_function"):
        before, after = (getattr(each, method)(data) for each in (model, loaded))
        assert before.dtype == after.dtype and before.tobytes() == after.tobytes()
    assert loaded.summary() == model.summary()
    np.testing.assert_equal(loaded.intervals(), model.intervals())
    np.testing.assert_equal(loaded.history.path[[0, -1]], model.history.path[[0, -1]])
    loaded.save(tmp_path / "again.json")
    text = (tmp_path / "model.json").read_text()
    assert (tmp_path / "again.json").read_text() == text
    assert json.loads(text, parse_constant=pytest.fail)["format"] == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "damaged or cut short"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "format 3, from a newer gradfit"),
        (lambda text: text.replace('"parameters": [[', '"parameters": [[NaN, '), "'parameters' is not valid"),
        (lambda text: text.replace('"parameters": [[', '"parameters": [[1, '), "'names' is not valid"),
        (lambda text: text.replace('"target"', '"tarjet"', 1), "'target' is missing"),
        (lambda text: text.replace('"name": "u"', '"name": "v"'), r"'encoding\.factors\[0\]\.expression' is not valid"),
        (lambda text: '{"a":' * 100_000, "damaged"),
        (lambda text: "", "not a gradfit model"),
        (lambda text: "x,y\n1,2\n", "not a gradfit model"),
        (lambda text: '{"format": 1}', "not a gradfit model"),
    ],
)
def test_a_bad_file_gets_its_cause(change, cause, tmp_path):
    path = tmp_path / "model.json"
    saved("table", path)
    path.write_text(change(path.read_text()))
    with pytest.raises(InputError, match=cause):
        gradfit.load(path)


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.json"):
        gradfit.load(tmp_path / "absent.json")


def test_a_file_saved_again_by_an_editor_loads(tmp_path):
    model = saved("squared", tmp_path / "model.json")
    text = json.dumps(json.loads((tmp_path / "model.json").read_text()), indent=4, sort_keys=True)
    (tmp_path / "model.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert gradfit.load(tmp_path / "model.json").summary() == model.summary()


STRANGE = [None, True, 0, -1, 2, 0.5, 1e308, 10**400, float("nan"), "", "x", "auto", [], [[]], [1, [2]], ["a"], {}]


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 4)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.filterwarnings("ignore::gradfit.DataWarning")
@pytest.mark.parametrize("kind", ["table", "formula", "text", "softmax", "huber", "textbook"])
def test_any_damage_is_refused_or_leaves_a_working_model(kind, tmp_path):
    path, rng, refused = tmp_path / "model.json", random.Random(0), 0
    saved(kind, path)
    original = json.loads(path.read_text())
    original["history"] = {key: rows[-2:] for key, rows in original["history"].items()}
    for _ in range(250):
        record = copy.deepcopy(original)
        node, key = rng.choice(list(places(record)))
        if rng.random() < 0.15:
            del node[key]
        else:
            node[key] = rng.choice(STRANGE)
        path.write_text(json.dumps(record))
        try:
            model = gradfit.load(path)
            assert "Status" in model.summary()
            assert len(model.predict(KINDS[kind][0][:5])) == 5
        except InputError:
            refused += 1
    assert refused > 125


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_text() == "old"  # and so it would stay, were the process killed now
        raise KeyboardInterrupt
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["model.json"]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_keeps_a_link_and_a_private_mode(tmp_path):
    (tmp_path / "real.json").touch(0o600)
    (tmp_path / "link.json").symlink_to(tmp_path / "real.json")
    saved("huber", tmp_path / "link.json")
    assert gradfit.load(tmp_path / "real.json").loss == "huber"
    assert (tmp_path / "real.json").stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_is_reported_under_the_callers_name(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        saved("huber", tmp_path / "absent" / "model.json")


def test_a_hashed_matrix_is_saved_by_the_columns_that_it_uses(tmp_path):
    hashed = scipy.sparse.csr_array((np.ones(120), np.arange(120) % 40 * 20_000, np.arange(121)), (120, 1 << 20))
    model = gradfit.fit(hashed, Y, l2=0.1)
    model.save(tmp_path / "model.json")
    loaded = gradfit.load(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 50_000
    assert (loaded.coef == model.coef).all() and (loaded.predict(hashed) == model.predict(hashed)).all()
