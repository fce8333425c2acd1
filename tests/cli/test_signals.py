"""Commands in their own process: terminating signals, and output to an inherited descriptor."""

import os
import signal
import subprocess
import sys
import time

import pytest

COMMAND = sys.executable, "-m", "nearleaf", "predict", "model"


@pytest.fixture
def tennis_path(cli, examples):
    cli("train", examples / "play_tennis.csv", "-o", "model")
    return examples / "play_tennis.csv"


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_signal_during_predict_leaves_no_file(tennis_path, tmp_path, number):
    (temporary_directory := tmp_path / "tmp").mkdir()
    # The writer is replaced by one that blocks, so the signal arrives while the copy and the partial output exist.
    program = f"""
import signal, sys, time
from nearleaf.cli import main
from nearleaf.io.writers import dispatch
signal.signal(signal.SIGHUP, signal.SIG_DFL), signal.signal(signal.SIGINT, signal.default_int_handler)
dispatch.write_csv = lambda *arguments: time.sleep(60)
main({[*COMMAND[3:], "-", "--rank", "Yes", "-o", "out.csv"]!r})
"""
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    with (
        tennis_path.open() as rows,
        subprocess.Popen([sys.executable, "-c", program], stdin=rows, env=environment) as child,
    ):
        wait_until(lambda: any(tmp_path.glob(".out-*")))
        assert len([*temporary_directory.iterdir()]) == 2
        child.send_signal(number)
    assert child.returncode == (130 if number == signal.SIGINT else -number)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model", "tmp"]


def test_output_to_dev_stdout_is_appended(cli, tennis_path, tmp_path):
    (log_path := tmp_path / "log.csv").write_text("earlier\n")
    with log_path.open("a") as log:
        subprocess.run([*COMMAND, tennis_path, "-o", "/dev/stdout"], stdout=log, check=True)
    assert log_path.read_text() == "earlier\n" + cli("predict", "model", tennis_path).out
