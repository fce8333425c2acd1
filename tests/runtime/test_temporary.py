import signal
import subprocess
import sys

import pytest

from nearleaf.runtime.temporary import make_temporary_directory


def run_with_temporary_file(path, statements):
    program = f"""
import os, pathlib, resource, signal
from nearleaf.runtime.temporary import remove_on_exit
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
with remove_on_exit(pathlib.Path({str(path)!r})) as path:
    path.touch()
    {statements}
"""
    return subprocess.run([sys.executable, "-c", program]).returncode


@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGUSR1, signal.SIGALRM, signal.SIGXCPU])
def test_terminating_signal_removes_file_and_keeps_exit_status(tmp_path, number):
    assert run_with_temporary_file(tmp_path / "copy", f"signal.raise_signal({number})") == -number
    assert [*tmp_path.iterdir()] == []


def test_signal_in_forked_child_keeps_file_of_parent(tmp_path):
    statements = "os.wait() if os.fork() else signal.raise_signal(signal.SIGTERM); assert path.exists()"
    assert run_with_temporary_file(tmp_path / "copy", statements) == 0


def test_handlers_of_the_caller_are_kept_and_defaults_are_restored():
    previous = signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    try:
        handlers = {number: signal.getsignal(number) for number in (signal.SIGUSR1, signal.SIGUSR2)}
        with make_temporary_directory() as directory:
            assert signal.getsignal(signal.SIGUSR1) is signal.SIG_IGN
            assert directory.stat().st_mode & 0o777 == 0o700
        assert {number: signal.getsignal(number) for number in handlers} == handlers
        assert not directory.exists()
    finally:
        signal.signal(signal.SIGUSR1, previous)
