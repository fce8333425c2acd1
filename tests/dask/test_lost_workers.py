import os
import signal
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from numpy.testing import assert_array_equal

import nearleaf
import nearleaf.dask


@pytest.fixture(scope="module")
def non_restarting_client():
    """Yield a client with one worker for each test to kill, and one more. Workers are not restarted."""
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--host", "127.0.0.1"]
        workers = [subprocess.Popen([*command, "--no-nanny", "--no-dashboard", "--nthreads", "1"]) for _ in range(4)]
        try:
            client.wait_for_workers(len(workers), timeout=120)
            yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture
def kill_worker_at(non_restarting_client, tmp_path):
    """Return a function that kills the first worker to start a given task. A marker file records the kill."""
    marker_path = tmp_path / "grave"

    def register_killer(task_name):
        class WorkerKiller(WorkerPlugin):
            def transition(self, key, start, finish, **_):
                if finish == "executing" and task_name in str(key):
                    marker_path.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

        non_restarting_client.register_plugin(WorkerKiller(), name="worker-killer")
        return marker_path

    yield register_killer
    non_restarting_client.unregister_worker_plugin("worker-killer")


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("KNeighborsClassifier", "index_partition"),
        ("KNeighborsClassifier", "search_partition"),
        ("C45Classifier", "grow"),
    ],
)
def test_killed_worker_does_not_change_results(kill_worker_at, name, stage):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (200, 3)), rng.integers(0, 3, 200)
    marker_path, lazy = kill_worker_at(stage), da.from_array(X, (50, 3))
    probabilities = getattr(nearleaf.dask, name)().fit(lazy, y).predict_proba(lazy).compute()
    assert marker_path.exists()
    assert_array_equal(probabilities, getattr(nearleaf, name)().fit(X, y).predict_proba(X))
