import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

from nearleaf.runtime import cpu_limits
from nearleaf.runtime.threads import resolve_thread_count


def run_python(source):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    process = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=120, env=environment, check=True
    )
    assert process.stderr == ""
    return process.stdout.split()


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("0::/jobs/a", {"jobs/cpu.max": "300000 100000", "jobs/a/cpu.max": "max 100000"}, 3),
        ("0::/unmounted/group", {"cpu.max": "400000 100000"}, 4),
        ("5:memory:/\n4:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "200000"}, 2),
        ("4:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 8),
        ("0::/", {}, 8),
    ],
)
def test_cgroup_quota_limits_thread_count(monkeypatch, tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership, "cpu,cpuacct/cpu.cfs_period_us": "100000"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cpu_limits, "CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(cpu_limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delitem(sys.modules, "threadpoolctl")
    assert resolve_thread_count(None) == expected


def test_threadpool_limits_apply_unless_n_jobs_is_positive():
    unlimited = resolve_thread_count(None)
    with threadpool_limits(1):
        assert [resolve_thread_count(n_jobs) for n_jobs in (None, -1, 3)] == [1, 1, 3]
    assert resolve_thread_count(None) == unlimited


def test_threadpool_limits_apply_if_scikit_learn_is_imported_later():
    source = """
import numpy, threadpoolctl, nearleaf
with threadpoolctl.threadpool_limits(1):
    print(nearleaf.C45Classifier()._thread_count)
"""
    assert run_python(source) == ["1"]


def test_fit_works_in_thread_that_outlives_main_thread():
    source = """
import threading
import nearleaf

def fit_models():
    threading.main_thread().join()
    from nearleaf.runtime.threads import map_threaded
    barrier = threading.Barrier(2, timeout=30)
    print(sum(map_threaded(lambda _: barrier.wait(), range(2), 2)))
    for model in nearleaf.ID3Classifier(n_jobs=2), nearleaf.KNeighborsClassifier(1, n_jobs=2):
        print(*model.fit([[0], [1]], ["a", "b"]).predict([[1]]))

threading.Thread(target=fit_models).start()
"""
    assert run_python(source) == ["1", "b", "b"]
