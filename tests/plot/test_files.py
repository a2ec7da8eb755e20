"""Figures as files, from Python and from the command line."""

import base64
import os
import subprocess
import sys
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from PIL import Image, ImageSequence
from plot.drawn import X, Y

import gradfit
from gradfit import plot
from gradfit.cli.app import run


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_the_extension_picks_the_format(adagrad, tmp_path, name, start):
    plot.save(adagrad, tmp_path / name, "loss")
    assert (tmp_path / name).read_bytes().startswith(start)


def test_in_the_gif_the_point_and_the_line_both_move(adagrad, tmp_path):
    plot.save(adagrad, tmp_path / "descent.gif")
    with Image.open(tmp_path / "descent.gif") as gif:
        frames = [np.array(frame.convert("RGB"), dtype=int) for frame in ImageSequence.Iterator(gif)]
    assert len(frames) > 40

    def adagrad_blue(frame, third):
        panel = np.array_split(frame, 3, axis=1)[third]
        return np.argwhere(abs(panel - [0, 166, 207]).sum(axis=2) < 60)

    line_heights = [adagrad_blue(frames[at], 0)[:, 0].mean() for at in (0, 15, -1)]
    path_lengths = [len(adagrad_blue(frames[at], 1)) for at in (0, 15, -1)]
    assert line_heights == sorted(set(line_heights), reverse=True)
    assert path_lengths == sorted(set(path_lengths))


def test_names_show_as_typed(tmp_path):
    names = ["<script>&", "$\\nonsense{$", "_a\x00b"]
    model = gradfit.fit(X, np.array(["_low", "$1 to $2", "top"])[np.digitize(Y, [-1, 1])], names=names)
    figures = plot.coefficients(model), plot.surface(model, axes=names[:2])
    for figure in figures:
        figure.savefig(tmp_path / "names.svg")
        ElementTree.parse(tmp_path / "names.svg")
    texts = [text for figure in figures for text in figure.findobj(Text) if text.get_visible()]
    assert {"<script>&", "$\\nonsense{$", "_a�b", "_low", "$1 to $2"} <= {text.get_text() for text in texts}
    assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())


def test_chinese_names_find_a_font(tmp_path):
    fonts = (path for path in font_manager.findSystemFonts() if "emoji" not in path.lower())
    if not any(FT2Font(path).get_char_index(ord("面")) for path in fonts):
        pytest.skip("no font has Chinese letters")
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns of each letter that it can't draw
        plot.save(gradfit.fit(X[:, 0], np.where(Y > 0, "高", "低"), names=["面积"]), tmp_path / "names.png")
    assert (tmp_path / "names.png").stat().st_size


def test_the_command_needs_no_display_and_no_pyplot(examples, tmp_path):
    command = ["fit", str(examples / "ten_points.csv"), "--target=y", "--plot", str(tmp_path / "a.png")]
    script = (
        f"import sys; from gradfit.cli.app import run; sys.exit(run({command}) + ('matplotlib.pyplot' in sys.modules))"
    )
    environment = {**os.environ, "MPLBACKEND": "TkAgg", "DISPLAY": ""}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True)
    with Image.open(tmp_path / "a.png") as image:
        assert image.width > 2.5 * image.height


def test_a_diverged_run_ends_with_3_and_is_still_drawn(examples, tmp_path):
    figure, report = tmp_path / "a.svg", tmp_path / "a.html"
    fit = ["fit", str(examples / "diabetes.csv"), "--target=Y", "--optimizer=gd", "--lr=0.01", "--no-scale"]
    view = ["--figure=surface", "--axes=intercept,BMI", "--x-range=-400,0"]
    assert run([*fit, *view, "--plot", str(figure), "--report", str(report)]) == 3
    assert "Coefficient of BMI" in figure.read_text()
    assert "Diverged" in report.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--plot=a.jpg"], ".png, .svg, .pdf or .gif"),
        (["--plot=a.png", "--figure=pie"], "figure must be one of"),
        (["--plot=a.gif", "--figure=coefficients"], "Nothing moves"),
        (["--figure=fit"], "give --plot"),
        (["--x-range=0,1"], "give --plot"),
        (["--plot=a.png", "--x-range=5"], "two finite numbers"),
        (["--plot=a.png", "--axes=x"], "two parameters"),
        (["--plot=a.png", "--against=time"], "steps, passes, seconds"),
    ],
)
def test_bad_flags_are_refused_before_the_data_is_read(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["fit", "absent.csv", "--target=y", *flags]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_figure_that_fails_leaves_the_old_file(adagrad, tmp_path):
    (path := tmp_path / "a.png").write_bytes(b"old")
    with pytest.raises(gradfit.InputError, match="isn't a parameter"):
        plot.save(adagrad, path, axes=["x", "z"])
    assert path.read_bytes() == b"old"


def test_an_animation_plays_in_a_notebook_and_can_be_saved(tmp_path):
    animation = plot.animate(gradfit.compare(gradfit.functions.bowl, optimizers=["gd", "adam"]), "surface")
    animation.save(tmp_path / "race.gif")
    content = (tmp_path / "race.gif").read_bytes()
    assert f"data:image/gif;base64,{base64.b64encode(content).decode()}" in animation._repr_html_()
    with Image.open(tmp_path / "race.gif") as gif:
        assert gif.n_frames > 40
