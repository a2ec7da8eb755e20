"""What only a real process shows: signals, pipes and terminals."""

import os
import signal
import subprocess
import sys

import pytest

import gradfit

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and pseudo-terminals")

ENDLESS = "fit ten_points.csv --target y --optimizer gd --tol 0 --epochs 100000000000"


def start(words, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen([sys.executable, "-m", "gradfit", *words.split()], text=True, **streams)


def test_sigterm_stops_a_fit_quietly_and_writes_nothing(cli):
    before = os.listdir()
    with start(f"{ENDLESS} --log-every 1000000 --save model.json") as process:
        try:
            assert process.stdout.readline().startswith("step")
            process.terminate()
            assert process.communicate(timeout=30)[1] == "gradfit: terminated.\n"
        finally:
            process.kill()
    assert process.returncode == 143 and os.listdir() == before


def test_a_terminal_gets_a_bar_and_its_cursor_back_after_ctrl_c(cli, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = os.openpty()
    seen = b""
    # A test run in the background would hand down an ignored SIGINT.
    with start(ENDLESS, stderr=theirs, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        os.close(theirs)
        try:
            while b"objective" not in seen:
                seen += os.read(ours, 4096)
            process.send_signal(signal.SIGINT)
            while b"interrupted" not in seen:
                seen += os.read(ours, 4096)
            assert (process.wait(30), process.stdout.read()) == (130, "")
        finally:
            process.kill()
            os.close(ours)
    assert b"Traceback" not in seen and seen.rfind(b"\x1b[?25h") > seen.rfind(b"\x1b[?25l") >= 0


def test_a_closed_pipe_is_silent_and_the_model_is_saved(cli):
    reader, writer = os.pipe()
    os.close(reader)
    with open("diabetes.csv") as data:
        process = start("fit - --target Y --save model.json", stdout=writer, stdin=data)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)
    assert gradfit.load("model.json").rows == 442


def test_the_file_behind_standard_input_is_not_overwritten(cli):
    with open("diabetes.csv") as data:
        process = start("fit - --target Y --save diabetes.csv", stdin=data)
    assert "overwrite an input" in process.communicate()[1] and process.returncode == 2
