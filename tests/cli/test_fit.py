import csv
import errno
import inspect
import json
import os
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gradfit
from gradfit.cli.fit import fit
from gradfit.engine.rules import RULES
from gradfit.model.inference import estimate

BMI = "fit diabetes.csv --target Y --features BMI"


def test_every_argument_and_option_has_a_flag():
    wanted = {
        *inspect.signature(gradfit.fit).parameters,
        *(each.name for rule in RULES.values() for each in fields(rule)),
    }
    assert wanted - {flag.name for flag in fit.params} == {"callback", "names", "unknown"}


def test_json_is_one_object_with_the_least_squares_answer(cli):
    ending = cli("fit diabetes.csv --target Y --json")
    frame = pd.read_csv("diabetes.csv")
    expected = sm.OLS(frame.pop("Y"), sm.add_constant(frame)).fit()
    result = ending.json
    assert (ending.code, ending.err) == (0, "")
    assert (result["status"], result["loss"], result["rows"]) == ("converged", "squared", 442)
    assert result["objective"] == pytest.approx(expected.ssr / 884)
    assert {"const": result["intercept"], **result["coef"]} == pytest.approx(dict(expected.params))
    assert result["stderr"]["coef"] == pytest.approx(dict(expected.bse[1:]))
    assert result["intervals"]["coef"]["BP"] == pytest.approx(list(expected.conf_int().loc["BP"]))
    assert result["metrics"]["r2"] == pytest.approx(expected.rsquared)


def test_the_table_is_the_models_summary(cli):
    ending = cli(f"{BMI} --holdout 0.2 --robust")
    assert ending.out == gradfit.fit("diabetes.csv", "Y", features="BMI", holdout=0.2, robust=True).summary() + "\n"
    assert "held out" in ending.out and "robust" in ending.out and not ending.err


def test_softmax_json_lists_each_column_by_class(cli):
    frame = pd.read_csv("diabetes.csv")
    frame.assign(Y=np.array(["low", "mid", "top"])[np.digitize(frame.Y, [100, 200])]).to_csv("bands.csv", index=False)
    result, model = cli("fit bands.csv --target Y --json").json, gradfit.fit("bands.csv", "Y")
    assert result["classes"] == ["low", "mid", "top"] and result["intercept"] == model.intercept.tolist()
    assert result["coef"]["BMI"] == model.coef[:, 2].tolist()
    assert result["intervals"]["coef"]["BMI"] == model.intervals()[:, 3].tolist()


def test_the_adagrad_example_stops_as_asked(cli):
    ending = cli(
        "fit ten_points.csv --target y --optimizer adagrad --lr 1 --start -120,-4 --no-scale --epochs 100000 --json"
    )
    result = ending.json
    assert (ending.code, result["status"]) == (0, "unfinished") and not ending.err
    assert (result["intercept"], result["coef"]["x"]) == pytest.approx((-188.3668387495, 2.6692640713), rel=1e-8)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("momentum --beta 0.5 --nesterov", gradfit.Momentum(beta=0.5, nesterov=True)),
        ("rmsprop --rho 0.5 --eps 0.1 --schedule sqrt", gradfit.RMSProp(rho=0.5, eps=0.1, schedule="sqrt")),
        ("Adam --beta1 0.1 --beta2 0.2 --lr auto", gradfit.Adam(beta1=0.1, beta2=0.2)),
        ("gd --batch-size 10 --no-shuffle --step-tol 0.5", gradfit.GD(batch_size=10, shuffle=False, step_tol=0.5)),
        ("gd --start random --seed 3", gradfit.GD(start="random", seed=3)),
    ],
)
def test_flags_reach_the_optimizer(cli, monkeypatch, flags, expected):
    asked, model = {}, gradfit.fit("ten_points.csv", "y")
    monkeypatch.setattr(gradfit.api, "solve", lambda dataset, settings: asked.update(vars(settings)) or model)
    assert cli(f"{BMI} --optimizer {flags}").code == 0
    assert asked["optimizer"] == expected


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--loss huber --threshold 20", {"loss": gradfit.Huber(threshold=20)}),
        ("--loss tweedie --power 1.2 --no-intercept", {"loss": gradfit.Tweedie(power=1.2), "intercept": False}),
        ("--l1 0.5 --l2 2 --threads 1", {"l1": 0.5, "l2": 2}),
        ("--l2 auto --folds 3", {"l2": gradfit.Auto(folds=3)}),
        (
            "--loss squared --weights AGE --offset BP --exclude S1 --exclude S2,S3",
            {"loss": "squared", "weights": 1, "offset": 4, "exclude": [5, 6, 7]},
        ),
        ("--l2 auto --strengths 0.5,2 --rule 1se", {"l2": gradfit.Auto([0.5, 2], rule="1se")}),
        ("--l2 BMI=5 --l2 0.5 --l1 S1=9", {"l2": {"BMI": 5, ".": 0.5}, "l1": {"S1": 9}}),
        ("--categorical SEX --reference SEX=2", {"categorical": "SEX", "reference": {"SEX": 2}}),
        ("--exposure AGE --na 101 --na 87 --missing mean", {"exposure": "AGE", "na": [101, 87], "missing": "mean"}),
    ],
)
def test_flags_give_the_same_model_as_python(cli, flags, options):
    model = gradfit.fit("diabetes.csv", "Y", **options)
    assert cli(f"fit diabetes.csv --target Y --json {flags}").json["coef"] == dict(
        zip(model.names, model.coef, strict=True)
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--lr 0.1", "--lr doesn't apply to the default optimizer"),
        ("--no-scale", "--no-scale doesn't apply"),
        ("--optimizer adam --beta 0.5", "It needs --optimizer momentum."),
        ("--optimizer gd --eps 0.1", "adagrad, rmsprop or adam"),
        ("--optimizer adamm", "Did you mean 'adam'"),
        ("--optimizer gd --lr fast", "--lr must be a number"),
        ("--optimizer gd --lr -1", "positive"),
        ("--optimizer gd --start 1;2", "--start must be"),
        ("--optimizer gd --start 1,2,3", "2 finite numbers"),
        ("--optimizer gd --epochs many", "--epochs"),
        ("--power 1.5", "only with --loss tweedie"),
        ("--loss cubic", "Unknown loss"),
        ("--l2 nan", "l2 must be"),
        ("--folds 3", "--folds applies only"),
        ("--weight-kind precision", "only with --weights"),
        ("--exclude nothing", "no column 'nothing'"),
        ("--save absent/model.json", "doesn't exist"),
        ("--save .", "is a folder"),
        ("--save ./diabetes.csv", "overwrite an input"),
        ("--test ten_points.csv --report ten_points.csv", "overwrite an input"),
        ("--save same.html --report same.html", "both name"),
        ("--unknown", "No such option"),
    ],
)
def test_bad_input_gives_2_and_names_the_cause(cli, examples, flags, cause):
    ending = cli(f"{BMI} --json {flags}")
    assert (ending.code, ending.out) == (2, "") and cause in ending.err
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {
        path.name: path.read_bytes() for path in examples.glob("*.csv")
    }


def test_an_input_is_known_through_a_glob_and_a_link(cli):
    os.link("diabetes.csv", "other.json")
    assert "overwrite an input" in cli("fit dia*.csv --target Y --save other.json").err


def test_divergence_gives_3_with_strict_json_and_no_model(cli):
    ending = cli(f"{BMI} --optimizer gd --lr 1e150 --no-scale --json --save model.json")
    assert (ending.code, ending.json["status"], ending.json["objective"]) == (3, "diverged", None)
    assert "0.00279" in ending.err and not os.path.exists("model.json")


def test_no_optimum_gives_3_and_still_writes_the_model_and_the_figure(cli):
    Path("apart.csv").write_text("x,y\n1,no\n2,no\n3,yes\n4,yes\n")
    ending = cli("fit apart.csv --target y --save model.json --plot loss.svg --figure loss")
    assert ending.code == 3 and "no_optimum" in ending.out
    assert gradfit.load("model.json").predict([0, 9]).tolist() == ["no", "yes"]
    assert "<svg" in Path("loss.svg").read_text()


def test_log_every_prints_the_falling_objective_away_from_json(cli):
    flags = f"{BMI} --optimizer gd --lr 0.01 --epochs 30 --log-every 10"
    ending = cli(f"{flags} --json")
    lines = [line.split() for line in ending.err.splitlines() if line.startswith("step")]
    assert [line[1] for line in lines] == ["0", "10", "20", "30"]
    assert float(lines[-1][-1]) == pytest.approx(ending.json["objective"])
    assert cli(flags).out.startswith(ending.err.partition("Warning")[0])


def test_costly_errors_wait_to_be_asked_for_or_saved(cli, monkeypatch):
    monkeypatch.setattr(estimate, "_CHEAP_WORK", 0)
    result = cli(f"{BMI} --json").json
    assert result["stderr"] is None and "--stderr" in result["stderr_note"] and result["metrics"]
    assert cli(f"{BMI} --json --stderr").json["stderr"]
    for flag, kept in (("", True), ("--no-stderr", False)):
        cli(f"{BMI} --save model.json {flag}")
        assert (gradfit.load("model.json").stderr is not None) == kept


def test_an_unexpected_error_gives_3_and_one_safe_line(cli, monkeypatch):
    def fail(*arguments):
        raise EOFError("\x1b[2J")

    monkeypatch.delenv("GRADFIT_DEBUG", raising=False)
    monkeypatch.setattr("gradfit.api.solve", fail)
    ending = cli(BMI)
    assert ending.code == 3 and r"Unexpected EOFError: \x1b[2J" in ending.err and "Traceback" not in ending.err


def test_version(cli):
    assert cli("--version").out == f"gradfit {gradfit.__version__}\n"


def test_advice_is_spelled_as_flags_and_names_are_left_alone(cli):
    ending = cli("fit diabetes.csv --target Y --optimizer gd --no-scale --lr 1")
    assert "--lr auto, or scale the columns with --scale." in ending.err
    with open("split.csv", "w") as file:
        file.write("net loss,y\n" + "yes,1\nno,0\nno,1\n" * 5)
    message = cli("fit split.csv --target y --json").json["message"]
    assert "'net loss=yes'" in message and "such as --l2 " in message


def test_na_takes_a_list_unless_it_could_be_one_number(cli):
    with open("gaps.csv", "w") as file:
        file.write('x,y\n1,2\n-200,4\n3,6\n4,8\n-999,3\n"1,234.5",7\n')
    result = cli("fit gaps.csv --target y --json --na -200,-999 --na 1,234.5").json
    assert (result["rows"], result["coef"]["x"]) == (3, pytest.approx(2))
    assert "--na 99.9, or --na 99 --na 9" in cli("fit gaps.csv --target y --na 99,9").err


def test_options_are_spelled_for_the_reader_and_users_text_for_nobody(cli):
    Path("l2=1 --na.csv").write_text("--exclude,lr=2\n1,1\n2,2\nexclude=,3\n4,5\n")
    own = "l2=1 --na.csv, row 3 (line 4), column '--exclude': 'exclude=' is not a number."
    said = cli("fit --target lr=2", "l2=1 --na.csv").err
    assert own in said and said.endswith("with --categorical; to leave it out, with --exclude.\n")
    with pytest.raises(gradfit.InputError) as refusal:
        gradfit.fit("l2=1 --na.csv", "lr=2")
    assert own in str(refusal.value) and str(refusal.value).endswith(
        "with categorical=; to leave it out, with exclude=."
    )


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_wrong_axes_are_refused_before_the_fit(cli, command):
    ending = cli(f"{command} diabetes.csv --target Y --plot a.png --axes intercept,BIM")
    assert (ending.code, ending.out) == (2, "") and "'BIM', which isn't a parameter" in ending.err


def test_help_and_version(cli):
    assert cli("--version").out == f"gradfit {gradfit.__version__}\n"
    assert "--scheduler" in cli("compare -h").out and cli("predict --help").code == 0
    assert (cli("").code, cli("fit").code, cli("fot").code) == (2, 2, 2) and "--target" in cli("fit").err


def test_lists_can_be_typed_with_full_width_commas(cli):
    words = "fit diabetes.csv --target Y --features BMI --na 101{0}none --optimizer sgd --start 1{0}2 --epochs 0 --json"
    plain, wide = (json.loads(cli(words.format(comma)).out) for comma in ",，")
    assert plain == wide and (wide["intercept"], wide["coef"]["BMI"]) == pytest.approx((1, 2))


def test_an_output_that_cannot_be_opened_is_refused_before_the_data_is_read(cli, monkeypatch):
    def held(path, *arguments, real=os.open):
        if str(path).endswith("held.json"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real(path, *arguments)

    Path("held.json").write_text("old")
    before = sorted(os.listdir())
    monkeypatch.setattr(os, "open", held)
    for name, cause in (("held.json", "Excel"), ("n" * 300, "can't write"), ("new.json", "absent.csv")):
        ending = cli(f"fit absent.csv --target y --save {name}")
        assert ending.code == 2 and cause in ending.err
    assert sorted(os.listdir()) == before and Path("held.json").read_text() == "old"


def test_the_table_and_the_tests_of_terms_are_those_of_python(cli):
    words = "fit diabetes.csv --target Y --loss gamma --features BMI,SEX --categorical SEX"
    ending = cli(f"{words} --anova --table table.csv --exponentiate --save model.json")
    model = gradfit.fit("diabetes.csv", "Y", loss="gamma", features="BMI,SEX", categorical="SEX")
    with open("table.csv") as file:
        ratios = {row["name"]: float(row["estimate"]) for row in csv.DictReader(file)}
    assert ending.code == 0 and ratios["BMI"] == pytest.approx(np.exp(model.coef[0]))
    assert "p-value" in ending.out.split("\n\n")[-1] and "SEX" in cli("anova model.json").out
