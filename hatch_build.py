"""The build backend: hatchling, with a hook that compiles the kernels into every wheel but an editable one.

The hook compiles for the CPU level of this machine, or for all levels of its architecture if NEARLEAF_CPU_LEVELS=all.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.build import *  # noqa: F403
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.requirements import Requirement
from packaging.tags import platform_tags


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    """Return the dependencies that compile the kernels. An editable install and an sdist do not need them."""
    dependencies = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    return [dependency for dependency in dependencies if Requirement(dependency).name in ("numba", "numpy")]


class KernelBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._output_directory = TemporaryDirectory()
        if version == "editable":
            return
        levels = os.environ.get("NEARLEAF_CPU_LEVELS", "host")
        command = [sys.executable, "-B", "-m", "nearleaf.runtime.build", levels, self._output_directory.name]
        if subprocess.run(command, cwd=Path(self.root, "src"), check=levels != "host").returncode:
            self.app.display_warning("The kernels could not be prebuilt, so they will be compiled on demand.")
            return
        build_data["force_include"][self._output_directory.name] = "nearleaf/runtime/prebuilt"
        build_data["pure_python"], build_data["tag"] = False, f"py3-none-{next(iter(platform_tags()))}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._output_directory.cleanup()
