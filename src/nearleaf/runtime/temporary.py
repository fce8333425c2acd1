"""Temporary files and directories that are removed even if a signal terminates the process.

While any exists, each terminating signal that has no handler gets one. It removes them all, and then raises the signal
again with its default action, so the exit status is unchanged.
"""

import faulthandler
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir

_NONTERMINATING_SIGNALS = "CHLD", "CONT", "INFO", "STOP", "TSTP", "TTIN", "TTOU", "URG", "WINCH"
_UNHANDLEABLE_SIGNALS = "BUS", "FPE", "ILL", "KILL", "SEGV", "SYS", "TRAP"  # a fault recurs before Python code runs

_temporary_paths: set[Path] = set()
_handled_signals: list[int] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_temporary_paths.clear)  # they belong to the parent


@contextmanager
def remove_on_exit(path: Path) -> Iterator[Path]:
    """Remove `path`, if it exists, when the block ends or a signal terminates the process."""
    _temporary_paths.add(path)
    try:
        _install_handlers()
        yield path
    finally:
        _remove_path(path)
        _temporary_paths.discard(path)
        _restore_handlers()


@contextmanager
def make_temporary_directory() -> Iterator[Path]:
    """Yield a new directory that only its owner can read."""
    with remove_on_exit(Path(gettempdir(), f"nearleaf-{os.urandom(8).hex()}")) as directory:
        directory.mkdir(0o700)
        yield directory


def remove_temporary_paths() -> None:
    """Remove every temporary path, before an exit that does not unwind the stack."""
    for path in tuple(_temporary_paths):
        _remove_path(path)


def _remove_path(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _install_handlers() -> None:
    if _handled_signals or threading.current_thread() is not threading.main_thread():
        return  # only the main thread may set a handler
    excluded = [*_NONTERMINATING_SIGNALS, *_UNHANDLEABLE_SIGNALS, *(["ABRT"] if faulthandler.is_enabled() else [])]
    for number in signal.valid_signals() - {getattr(signal, f"SIG{name}", None) for name in excluded}:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _handle_signal)
            _handled_signals.append(number)


def _restore_handlers() -> None:
    while _handled_signals and not _temporary_paths and threading.current_thread() is threading.main_thread():
        if signal.getsignal(number := _handled_signals.pop()) is _handle_signal:
            signal.signal(number, signal.SIG_DFL)


def _handle_signal(number: int, _frame: object) -> None:
    remove_temporary_paths()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # process 1 of a container ignores a signal that has the default action
