"""Start compiler processes, and send them requests."""

import atexit
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from threading import Lock, Timer
from typing import Any

from nearleaf.runtime.cpu_levels import CpuLevel
from nearleaf.runtime.signatures import TupleType

IDLE_TIMEOUT_SECONDS = 20
SECONDS_TO_COMPILE_ALL = 60  # on one core
_SERVER_PROGRAM = """
import sys
sys.path[:] = sys.argv[1:]
from nearleaf.runtime.compiler.server import serve_requests
serve_requests()
"""


class CompilerProcess:
    """A child process that starts on demand. It keeps the functions that it has lowered, which kernels share."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = Lock()

    def compile_kernel(self, function: Callable[..., Any], signature: TupleType, level: CpuLevel) -> tuple[str, bytes]:
        """Return the name of the cache file, and the object code."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._stop_process()
                self._process = _start_process()
            assert self._process.stdin
            assert self._process.stdout
            try:
                pickle.dump((function.__module__, function.__name__, signature, level), self._process.stdin)
                self._process.stdin.flush()
                response = pickle.load(self._process.stdout)
            except (EOFError, BrokenPipeError):
                response = f"The compiler process exited with status {self._process.wait()}."
            except BaseException:  # a late response must not answer the next request
                self._stop_process()
                raise
        if isinstance(response, str):
            raise RuntimeError(f"Could not compile the kernel {function.__name__}. {response}")
        return response

    def close(self) -> None:
        """Stop the process, unless a request is in progress. It then exits by itself when this process does."""
        if self._lock.acquire(blocking=False):
            try:
                self._stop_process()
            finally:
                self._lock.release()

    def _stop_process(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


def _start_process() -> "subprocess.Popen[bytes]":
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("NUMBA_") or name == "NUMBA_BOUNDSCHECK"  # no other setting is in the cache key
    }
    command = [sys.executable, "-c", _SERVER_PROGRAM, *map(str, sys.path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


class _SharedCompiler(CompilerProcess):
    """The compiler of one process's cache misses. It stops when idle, to release its memory."""

    def __init__(self) -> None:
        super().__init__()
        self._owner_pid, self._timer = os.getpid(), Timer(IDLE_TIMEOUT_SECONDS, self.close)
        atexit.register(self.close)

    def close(self) -> None:
        if os.getpid() == self._owner_pid:  # a forked child inherits the exit handler
            super().close()

    def restart_timer(self) -> None:
        self._timer.cancel()
        self._timer = timer = Timer(IDLE_TIMEOUT_SECONDS, self.close)
        timer.daemon = True
        timer.start()


_compilers_by_pid: dict[int, _SharedCompiler] = {}


@cache
def _log_compilation_once() -> None:
    message = "Compiling for this machine, only once: a few seconds for each kernel, and about %d s for all of them."
    logging.getLogger("nearleaf").warning(message, SECONDS_TO_COMPILE_ALL)


def compile_on_demand(function: Callable[..., Any], signature: TupleType, level: CpuLevel) -> tuple[str, bytes]:
    """Return the result of `CompilerProcess.compile_kernel`, from the compiler that this process's threads share."""
    _log_compilation_once()
    compiler = _compilers_by_pid.get(os.getpid()) or _compilers_by_pid.setdefault(os.getpid(), _SharedCompiler())
    try:
        return compiler.compile_kernel(function, signature, level)
    finally:
        compiler.restart_timer()
