"""Each case starts a new process that runs a kernel defined in two files."""

import os
import subprocess
import sys

import pytest

CALLEE = "from nearleaf.runtime.jit import jitable\n@jitable\ndef add_constant(x):\n    return x + {}\n"
CALLER = """
from callee import add_constant
from nearleaf.runtime.jit import kernel

@kernel
def add_twice(x: int) -> int:
    return add_constant(add_constant(x))
"""
CALL_KERNEL = """
import sys
from caller import add_twice
print(add_twice.select_implementation(steps={})(1), *sorted({{"llvmlite", "numba"}} & set(sys.modules)))
"""
FORK_WHILE_COMPILING = """
import logging, os, threading, warnings
from caller import add_twice
warnings.simplefilter("ignore", DeprecationWarning)
is_compiling = threading.Event()
logging.getLogger("nearleaf").addFilter(lambda record: is_compiling.set())
thread = threading.Thread(target=add_twice.compiled, args=(1,))
thread.start()
is_compiling.wait()
if not (pid := os.fork()):
    os._exit(add_twice.compiled(5))
thread.join()
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), add_twice.compiled(1))
"""


@pytest.fixture
def start_process(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)

    def start_script(script=None, **variables):
        defaults = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NEARLEAF_COMPILE": "auto"}
        environment = os.environ | defaults | variables
        command = [sys.executable, "-B", "-c", script or CALL_KERNEL.format(1e12)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes)

    return start_script


def wait_for_result(process):
    """Return the process's output, and whether it logged a compilation."""
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout.strip(), "Compiling" in stderr


def test_small_job_imports_neither_numba_nor_llvm(start_process):
    assert wait_for_result(start_process(CALL_KERNEL.format(10))) == ("3", False)


def test_kernel_is_recompiled_only_if_cache_is_corrupt_or_source_changes(start_process, tmp_path):
    cold = [start_process(), start_process()]
    assert [wait_for_result(process)[0] for process in cold] == ["3 llvmlite"] * 2
    assert wait_for_result(start_process()) == ("3 llvmlite", False)
    upgrade = "import numpy, sys; numpy.__version__ = '9.0'; sys.version = '4.0'\n"
    assert wait_for_result(start_process(upgrade + CALL_KERNEL.format(1e12)))[1] is False

    (cache_file,) = (tmp_path / "cache").rglob("*.kernel")
    cache_file.write_bytes(cache_file.read_bytes()[:-1])
    assert wait_for_result(start_process()) == ("3 llvmlite", True)

    (tmp_path / "callee.py").write_text(CALLEE.format(10))
    assert wait_for_result(start_process()) == ("21 llvmlite", True)


def test_unwritable_cache_directory_falls_back_to_compiling(start_process, tmp_path):
    process = start_process(NUMBA_CACHE_DIR=str(tmp_path / "caller.py" / "cache"))
    assert wait_for_result(process) == ("3 llvmlite", True)


def test_kernel_compiles_with_numba_disable_jit(start_process):
    assert wait_for_result(start_process(NUMBA_DISABLE_JIT="1")) == ("3 llvmlite", True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_child_forked_while_another_thread_compiles_finishes(start_process):
    assert wait_for_result(start_process(FORK_WHILE_COMPILING))[0] == "7 3"
