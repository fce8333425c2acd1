"""Exit statuses, signals, imports and terminal output."""

import os
import resource
import signal
import subprocess
import sys

import pytest

import nearleaf
from nearleaf import warmup
from nearleaf.cli.app import COMMANDS

NEARLEAF = [sys.executable, "-m", "nearleaf"]


def test_version(cli):
    assert cli("--version").out == f"nearleaf {nearleaf.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_example_and_json_flag(cli, command):
    text = cli(command, "--help").out
    assert "Example" in text
    assert "--json" in text


def test_small_jobs_import_neither_numba_nor_scikit_learn(examples, tmp_path):
    tennis, iris = examples / "play_tennis.csv", examples / "iris.csv"
    jobs = [
        ["--help"],
        ["train", tennis, "-o", "tree"],
        ["train", iris],
        ["train", iris, "--model", "knn", "-o", "knn"],
        ["predict", "knn", iris],
        ["explain", "tree", tennis, "--row", "1"],
        ["steps", tennis],
        ["export", "tree", "--to", "sql"],
    ]
    warmup()
    for job in jobs:
        # Tuning loads compiled kernels, which an installation has. The other jobs need none, so their cache is empty.
        cache = {} if job[:2] == ["train", iris] else {"NUMBA_CACHE_DIR": str(tmp_path)}
        environment = os.environ | cache | {"PYTHONPROFILEIMPORTTIME": "1"}
        result = subprocess.run(
            [*NEARLEAF, *job], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert imported & {"nearleaf", "numba", "sklearn", "pandas"} == {"nearleaf"}, job


def test_closed_pipe_prints_no_error_and_model_is_saved(examples, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*NEARLEAF, "train", examples / "iris.csv", "--model", "id3", "-o", tmp_path / "model"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode != 0, "Error" in result.stderr, (tmp_path / "model").exists()) == (True, False, True)


def test_sigint_exits_130_without_output(tmp_path):
    os.mkfifo(pipe := tmp_path / "data.csv")
    process = subprocess.Popen([*NEARLEAF, "train", pipe], stderr=subprocess.PIPE, text=True)
    with pipe.open("w"):  # opens once the command is reading
        process.send_signal(signal.SIGINT)
        stderr = process.communicate(timeout=60)[1]
    assert (process.returncode, stderr.strip()) == (130, "")


@pytest.mark.parametrize("flag", ["--output", "--report", "--scores"])
def test_write_failure_prints_one_error_and_preserves_existing_file(examples, tmp_path, flag):
    (old := tmp_path / "old.csv").write_text("old")
    result = subprocess.run(
        [*NEARLEAF, "train", examples / "iris.csv", "--model", "id3", flag, old],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (1, f"Error: {old}: File too large.\n")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.csv", "old")]


def test_control_characters_in_data_are_escaped(cli, tmp_path):
    (tmp_path / "data.csv").write_text("a\x1b[2J,y\n\x1b[31m,p\nb,q\n")
    result = cli("train", "data.csv")
    assert "[2J" in result.out
    assert "\x1b" not in result.out + result.err


def test_help_imports_neither_numpy_nor_arrow():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run([*NEARLEAF, "--help"], env=environment, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"nearleaf", "numpy", "pyarrow"} == {"nearleaf"}
