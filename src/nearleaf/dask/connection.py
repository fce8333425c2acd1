"""Connect to a Dask scheduler, or start a local cluster."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import dask
from distributed import Client, KilledWorker, LocalCluster

from nearleaf.errors import InputError, warn
from nearleaf.runtime.threads import resolve_thread_count

LOOPBACK_ADDRESS = "127.0.0.1"
CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 600  # an adaptive cluster may wait in a batch queue


@contextmanager
def connect_cluster(address: str, n_jobs: int | None = None) -> Iterator[Client]:
    """Yield a client for the scheduler at `address`.

    "local" starts one worker process per core, on the loopback interface only, because anyone who can connect to a
    scheduler can execute code.
    """
    with ExitStack() as stack:
        # A worker's exception is raised here once. Dask would also log it with a traceback.
        logging.disable(logging.ERROR)
        stack.callback(logging.disable, logging.NOTSET)
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        if address.casefold() == "local":
            cluster = LocalCluster(
                n_workers=resolve_thread_count(n_jobs),
                threads_per_worker=1,
                host=LOOPBACK_ADDRESS,
                dashboard_address=f"{LOOPBACK_ADDRESS}:0",
                worker_dashboard_address=f"{LOOPBACK_ADDRESS}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_TIMEOUT_SECONDS))
        except (OSError, ValueError):
            raise InputError(
                f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or use `cluster='local'`."
            ) from None
        except TypeError:  # Dask's error for a missing SSL context
            if not address.startswith(("tls://", "wss://")):
                raise
            raise InputError(
                f"{address} requires TLS certificates. Set distributed.comm.tls.ca-file, .client.cert and .client.key "
                "in Dask's configuration."
            ) from None
        _wait_for_worker(client, address)
        try:
            yield client
        except KilledWorker:
            raise InputError(
                "Workers were killed repeatedly by the same task, most likely because they ran out of memory. "
                "Use smaller files, or larger workers."
            ) from None


def _wait_for_worker(client: Client, address: str) -> None:
    """Return once the cluster has a worker. An adaptive cluster starts one only when a task is pending."""
    if client.nthreads():
        return
    pending_task = client.submit(int, pure=False)
    with suppress(TimeoutError):
        pending_task.result(CONNECT_TIMEOUT_SECONDS)
        return
    message = f"The scheduler has no workers. Start some with `dask worker {address}`."
    warn(f"{message} Waiting up to {WORKER_TIMEOUT_SECONDS:g} seconds.")
    try:
        pending_task.result(WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise InputError(message) from None
