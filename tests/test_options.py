"""Every option is declared once, and a wrong name or type gets a message that says what to write."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gradfit
from gradfit import InputError
from gradfit.cli.app import app
from gradfit.options import OPTIONS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
Y = X @ [1.0, -1.0] + RNG.normal(size=60)
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})


def test_the_signature_the_help_and_the_flags_follow_the_declarations():
    parameters = inspect.signature(gradfit.fit).parameters
    defaults = {name: each.default for name, each in parameters.items() if name not in ("data", "unknown")}
    assert defaults == {name: declared.default for name, declared in OPTIONS.items()}
    assert all(f"{name}: {declared.help}" in gradfit.fit.__doc__ for name, declared in OPTIONS.items())
    flags = {each.name for each in app.commands["fit"].params}
    assert OPTIONS.keys() - flags == {name for name, declared in OPTIONS.items() if declared.kind.metavar is None}


def test_the_command_line_help_loads_no_numpy():
    program = "import sys; from gradfit.cli.app import run; run(['fit', '--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(OPTIONS.keys() - {"callback", "scheduler"}))
def test_a_value_of_any_type_is_used_or_refused_with_an_input_error(name):
    refused = 0
    for value in (object(), len, -1.5, float("nan"), "", b"a", [None], [[1]], {1: []}, {2}, 2j, np.eye(2), True):
        for data, target in ((X, Y), (TABLE, "y")):
            try:
                gradfit.fit(data, **{"target": target, name: value})
            except InputError:
                refused += 1
    assert refused >= 10


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"robust": "firm"}, "robust must be True or False, not 'firm'.* cluster="),
        ({"intercept": "no"}, "intercept must be True or False"),
        ({"tol": "1e-3"}, "tol must be a number"),
        ({"seed": True}, "seed must be a whole number"),
        ({"test": 0.2}, "holdout=0.2"),
        ({"weigths": Y}, "fit has no option 'weigths'. Did you mean 'weights'"),
        ({"random_state": 1}, "Did you mean 'seed'"),
        ({"loss": "poison"}, "Did you mean 'poisson'"),
        ({"optimizer": "adamm"}, "Did you mean 'adam'"),
        ({"groups": Y > 0}, "needs holdout or an automatic penalty"),
        ({"time": Y, "l2": gradfit.Auto(groups=Y > 0)}, "not by both"),
        ({"lr": 0.01}, r"optimizer=gradfit.GD\(lr=0.01\)"),
        ({"learning_rate": 0.1, "max_iter": 5, "optimizer": "ADAM"}, r"optimizer=gradfit.Adam\(lr=0.1, epochs=5\)"),
        ({"beta": 0.5, "lr": 1}, r"optimizer=gradfit.Momentum\(beta=0.5, lr=1\)"),
    ],
)
def test_the_message_says_what_to_write(options, words):
    with pytest.raises(InputError, match=words):
        gradfit.fit(X, Y, **options)


def test_names_that_courses_use_are_understood():
    for optimizer in ("GD", " gd", gradfit.GD):
        assert type(gradfit.fit(X, Y, optimizer=optimizer).optimizer) is gradfit.GD
    assert gradfit.fit(X, Y, optimizer="Default", intercept=np.True_).optimizer is None
    assert gradfit.fit(X, Y, optimizer="gd", seed=3).optimizer.seed == 3
    assert gradfit.fit(X, Y > 0, loss="MSE").loss == "squared"
    assert gradfit.fit(X, Y > 0, loss="cross_entropy").loss == "logistic"
    assert gradfit.fit(X, np.digitize(Y, [-1, 1]), loss="cross-entropy").loss == "softmax"


def test_the_groups_of_an_automatic_penalty_reach_the_folds():
    groups = np.arange(60) // 6
    grouped = gradfit.fit(X, Y, l2="auto", groups=groups)
    assert grouped.l2 == pytest.approx(gradfit.fit(X, Y, l2=gradfit.Auto(groups=groups)).l2)
    assert grouped.coef == pytest.approx(gradfit.Regressor(alpha=gradfit.Auto(groups=groups)).fit(X, Y).coef_)
    assert grouped.coef != pytest.approx(gradfit.fit(X, Y, l2="auto").coef)
