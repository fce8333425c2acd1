import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from nearleaf.cli import main
from nearleaf.runtime import jit
from nearleaf.runtime.cpu_levels import CPU_LEVELS
from nearleaf.runtime.jit import use_compile_mode
from nearleaf.runtime.signatures import format_type, infer_signature, list_signatures

settings.register_profile(
    "quick", max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session", autouse=True)
def forbid_undeclared_signatures():
    """Fail any test that calls one of the package's kernels with argument types that an installation would lack."""

    def infer_declared_signature(function, arguments):
        signature = infer_signature(function, arguments)
        if function.__module__.startswith("nearleaf."):
            is_declared = any(signature in list_signatures(function, level.name) for level in CPU_LEVELS)
            assert is_declared, f"{function.__name__} does not declare the signature {format_type(signature)}"
        return signature

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(jit, "infer_signature", infer_declared_signature)
        yield


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="session")
def reference_dir():
    """Return the directory of real tables (data/) and Weka's results on them (reference/), which is not shipped."""
    if not (directory := os.environ.get("NEARLEAF_REFERENCE_DIR")):
        pytest.skip("NEARLEAF_REFERENCE_DIR is not set")
    return Path(directory)


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Run a command in this process, in an empty directory. It must succeed, unless another `status` is given."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_request:
            main([*map(str, arguments)])
        result = CommandResult(exit_request.value.code or 0, *capfd.readouterr())
        assert result.status == status, result.err
        return result

    return run_command


@pytest.fixture
def compiled():
    with use_compile_mode("always"):
        yield


@pytest.fixture(params=["never", "always"], ids=["interpreted", "compiled"])
def each_compile_mode(request):
    """Run the test with kernels interpreted, then compiled."""
    with use_compile_mode(request.param):
        yield
