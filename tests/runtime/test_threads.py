import os
import sys
import threading

import pytest

from nearleaf.errors import InputError
from nearleaf.runtime.progress import progress_listener
from nearleaf.runtime.threads import map_threaded, resolve_thread_count


@pytest.mark.parametrize("thread_count", [1, 2, 7])
def test_nested_maps_preserve_task_order(thread_count):
    def compute_row(i):
        return map_threaded(lambda j: i * j, range(5), thread_count)

    assert map_threaded(compute_row, range(20), thread_count) == [[i * j for j in range(5)] for i in range(20)]


def test_tasks_run_concurrently():
    barrier = threading.Barrier(3, timeout=30)
    assert sorted(map_threaded(lambda _: barrier.wait(), range(3), 3)) == [0, 1, 2]


@pytest.mark.parametrize("thread_count", [1, 3])
def test_exception_propagates_and_cancels_remaining_tasks(thread_count):
    started = []

    def run_outer_task(i):
        if i == 1:
            raise KeyError(i)
        map_threaded(started.append, range(10), 1)

    with pytest.raises(KeyError):
        map_threaded(run_outer_task, range(1_000_000), thread_count)
    assert len(started) < 1_000_000


def test_labeled_map_reports_progress_for_each_task():
    reports = []
    token = progress_listener.set(lambda *report: reports.append(report))
    map_threaded(str, range(3), 1, "Counting")
    map_threaded(str, range(3), 1)
    progress_listener.reset(token)
    assert reports == [("Counting", 1, 3), ("Counting", 2, 3), ("Counting", 3, 3)]


def test_n_jobs_follows_scikit_learn_convention(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("nearleaf.runtime.cpu_limits.read_cgroup_quotas", lambda *_: ())
    monkeypatch.delitem(sys.modules, "threadpoolctl", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [resolve_thread_count(n_jobs) for n_jobs in (None, -1, -2, -99, 3)] == [8, 8, 7, 1, 3]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert resolve_thread_count(None) == 2
    with pytest.raises(InputError, match="n_jobs"):
        resolve_thread_count(0)
