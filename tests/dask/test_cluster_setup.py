"""Clusters with no worker at some point, TLS addresses, and directories given as URLs."""

import shutil
import zipfile
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import nearleaf
import nearleaf.dask
from nearleaf.dask.connection import connect_cluster

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


def start_cluster(worker_count):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@pytest.fixture
def directory(cli, examples):
    Path("parts/nested").mkdir(parents=True)
    return Path(shutil.copy(examples / "iris.csv", "parts/nested/iris.csv")).parent.parent.absolute()


@pytest.mark.parametrize("is_submitted_without_workers", [False, True])
def test_knn_predicts_after_only_worker_is_replaced(is_submitted_without_workers):
    X = np.random.default_rng(0).random((20, 2))
    y, lazy = X[:, 0] > 0.5, da.from_array(X, (10, 2))
    with start_cluster(1) as cluster, Client(cluster) as client:
        model = nearleaf.dask.KNeighborsClassifier(3).fit(lazy, y)
        cluster.scale(0)
        cluster.sync(cluster._correct_state)
        assert not client.nthreads()
        future = client.compute(model.predict(lazy)) if is_submitted_without_workers else None
        cluster.scale(1)
        client.wait_for_workers(1, timeout=60)
        predictions = (future or client.compute(model.predict(lazy))).result(timeout=60)
    assert_array_equal(predictions, nearleaf.KNeighborsClassifier(3).fit(X, y).predict(X))


def test_adaptive_cluster_scales_up_from_zero_workers(directory):
    with start_cluster(0) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        nearleaf.train_model(directory, cluster=cluster.scheduler_address, model="id3", output="model")
        assert nearleaf.predict_file("model", directory, "out.csv", cluster=cluster.scheduler_address).row_count == 150


def test_cluster_that_never_gets_a_worker_warns_and_times_out(monkeypatch):
    monkeypatch.setattr("nearleaf.dask.connection.CONNECT_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("nearleaf.dask.connection.WORKER_TIMEOUT_SECONDS", 0.1)
    with (
        start_cluster(0) as cluster,
        pytest.warns(nearleaf.NearleafWarning, match="Waiting up to"),
        pytest.raises(nearleaf.InputError, match="has no workers"),
        connect_cluster(cluster.scheduler_address),
    ):
        pass


def test_tls_address_without_certificates_names_the_settings(cli, cluster, directory):
    address = cluster.scheduler_address.replace("tcp://", "tls://")
    assert "distributed.comm.tls.ca-file" in cli("train", "parts", "--cluster", address, status=1).err


@pytest.mark.parametrize("url", ["file://{}", "zip://::{}.zip"])
def test_directory_may_be_a_url(cli, cluster, directory, url):
    with zipfile.ZipFile("parts.zip", "w") as archive:
        archive.write("parts/nested/iris.csv")
    flags = "--cluster", cluster.scheduler_address
    cli("train", url.format(directory), "--model", "id3", "-o", "model", *flags)
    expected = cli("predict", "model", "parts/nested/iris.csv").out
    assert cli("predict", "model", url.format(directory), *flags).out == expected


def test_invalid_url_and_output_inside_url_are_rejected(cli, cluster, directory):
    flags = "--cluster", cluster.scheduler_address
    assert "Cannot open unknown://parts" in cli("train", "unknown://parts", *flags, status=1).err
    cli("train", "parts/nested/iris.csv", "--model", "id3", "-o", "model")
    assert "outside it" in cli("predict", "model", directory.as_uri(), "-o", "parts/out.csv", *flags, status=1).err
