"""What only a real process shows: signals, pipes and terminals."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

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


def test_closed_streams_are_no_error(cli):
    process = start("fit diabetes.csv --target Y --save model.json", preexec_fn=lambda: os.closerange(0, 3))
    process.communicate()
    assert process.returncode == 0 and gradfit.load("model.json").rows == 442


def test_a_signal_does_not_wait_for_native_code():
    program = (
        "import hashlib, gradfit.cli, gradfit.cli.app\n"
        "gradfit.cli.app.run = lambda _: print(flush=True) or hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)\n"
        "gradfit.cli.main()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.1)
            process.terminate()
            assert process.wait(30) == 143
        finally:
            process.kill()


def test_predictions_cannot_steer_a_terminal(cli):
    Path("odd.csv").write_text("id,x,y\na\x1b[2Jb,1,2\n")
    cli("fit ten_points.csv --target y --save model.json")
    ours, theirs = os.openpty()
    start("predict model.json odd.csv --keep id", stdout=theirs).communicate()
    seen = b""
    while b"2Jb" not in seen:
        seen += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert rb"a\x1b[2Jb," in seen and "a\x1b[2Jb," in cli("predict model.json odd.csv --keep id").out


def test_the_file_behind_standard_input_is_not_overwritten(cli):
    with open("diabetes.csv") as data:
        process = start("fit - --target Y --save diabetes.csv", stdin=data)
    assert "overwrite an input" in process.communicate()[1] and process.returncode == 2


def test_windows_reports_a_closed_pipe_as_an_invalid_argument():
    program = (
        "import sys, gradfit.cli.app as app\n"
        "def closed(arguments): sys.platform = 'win32'; raise OSError(22, 'Invalid argument')\n"
        "app._dispatch = closed; sys.exit(app.run([]))"
    )
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_a_message_is_shown_once_where_both_streams_go_to_one_reader(cli):
    words = "fit ten_points.csv --target y --optimizer gd --lr 0.001 --epochs 3"
    together, _ = start(words, stderr=subprocess.STDOUT).communicate()
    summary, warning = start(words).communicate()
    assert together == summary and warning.startswith("Warning: ")
