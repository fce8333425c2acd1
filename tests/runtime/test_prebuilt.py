"""An installation with prebuilt kernels is a copy of the package, with the declared signatures from the cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nearleaf
from nearleaf.runtime import cache, cpu_levels
from nearleaf.runtime.build import list_specializations
from nearleaf.runtime.cpu_levels import CpuLevel

LEVELS = [CpuLevel("new", "", ("avx", "avx2")), CpuLevel("old", "", ("avx",)), CpuLevel("portable", "")]


def test_no_documented_job_starts_the_compiler(tmp_path):
    nearleaf.warmup()
    package_directory, level = Path(nearleaf.__file__).parent, cache.select_cpu_level()
    shutil.copytree(package_directory, tmp_path / "nearleaf", ignore=shutil.ignore_patterns("*.kernel"))
    prebuilt_directory = tmp_path / cache.PREBUILT_DIRECTORY.relative_to(package_directory.parent) / level.name
    for specialization in list_specializations([level]):
        file_name = cache.make_file_name(*specialization)
        cache.write_object_code(file_name, cache.find_object_code(file_name, level)[1], [prebuilt_directory])

    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, Path(__file__).with_name("run_jobs.py")]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("host_features", "variables", "prebuilt", "expected"),
    [
        ("avx avx2", {}, "new old portable", "new"),
        ("avx", {}, "new old portable", "old"),
        ("avx2", {}, "new old portable", "portable"),
        ("avx avx2", {}, "old", "old"),
        ("avx", {}, "new", "old"),
        ("avx avx2", {}, "", "new"),
        ("avx avx2", {"NUMBA_CPU_FEATURES": "+avx,-avx2"}, "new old", "old"),
        ("avx", {"NUMBA_CPU_FEATURES": "+avx,+avx2"}, "new old", "old"),
        ("avx avx2", {"NUMBA_CPU_NAME": "generic"}, "new old", "portable"),
    ],
)
def test_selected_level_is_the_best_prebuilt_one_that_the_host_supports(
    monkeypatch, tmp_path, host_features, variables, prebuilt, expected
):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(cpu_levels, "CPU_LEVELS", LEVELS)
    monkeypatch.setattr(cpu_levels, "detect_host_features", lambda: frozenset(host_features.split()))
    monkeypatch.setattr(cache, "PREBUILT_DIRECTORY", tmp_path)
    for name in prebuilt.split():
        (tmp_path / name).mkdir()
    assert cache.select_cpu_level.__wrapped__().name == expected
