"""Task placement: balance partitions across workers, and keep each partition on its worker."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
from dask.delayed import Delayed
from distributed import Client, SchedulerPlugin, default_client, futures_of, get_worker, stealing, wait, worker_client
from distributed.system import MEMORY_LIMIT


def get_current_client() -> Client | None:
    """Return the default client, or None if Dask uses a local scheduler."""
    try:
        return default_client()
    except ValueError:
        return None


def get_worker_thread_count() -> int | None:
    """Return the thread count of the current worker, or None outside a worker."""
    try:
        return get_worker().state.nthreads
    except ValueError:
        return None


def compute_tasks(tasks: Sequence[Any]) -> list[Any]:
    """Return the results of `tasks`. Inside a task, release the worker's thread while waiting."""
    with worker_client() if get_worker_thread_count() else nullcontext():
        return list(dask.compute(*tasks))


def persist_tasks(tasks: Sequence[Delayed]) -> list[Delayed]:
    """Start `tasks` and keep their results on the workers. The scheduler recomputes any result that is lost."""
    return list(dask.persist(*tasks))


def persist_and_wait(tasks: Sequence[Delayed]) -> list[Delayed]:
    """Persist `tasks`, wait for them, and raise the exception of any that failed."""
    persisted = persist_tasks(tasks)
    if get_current_client():
        for future in wait(persisted).done:
            if future.status == "error":
                future.result()
    return persisted


def find_largest_worker() -> tuple[str | None, int]:
    """Return the address and the memory limit in bytes of the worker with the most memory."""
    limits = {address: worker["memory_limit"] or MEMORY_LIMIT for address, worker in _get_workers().items()}
    return max(limits.items(), key=lambda entry: entry[1], default=(None, MEMORY_LIMIT))


def prefer_worker(worker: str | None) -> AbstractContextManager[Any]:
    """Return a context in which new tasks are assigned to `worker`, as long as it is alive."""
    if not worker or not (client := get_current_client()):
        return nullcontext()
    client.register_plugin(_LostWorkerPlugin())
    return dask.annotate(workers=[worker], allow_other_workers=True)


def assign_workers(partitions: Sequence[Delayed], sizes: Sequence[int]) -> list[str | None]:
    """Return a worker address for each persisted partition, balancing rows per thread with few transfers."""
    client, thread_counts = (
        get_current_client(),
        {address: worker["nthreads"] for address, worker in _get_workers().items()},
    )
    if not client or not thread_counts:
        return [None] * len(partitions)
    holders, row_counts = client.who_has(futures_of(partitions)), dict.fromkeys(thread_counts, 0)
    target_load = sum(sizes) / sum(thread_counts.values())
    worker_addresses: list[str | None] = [None] * len(partitions)
    largest_first = sorted(range(len(partitions)), key=lambda i: -sizes[i])
    for local_only in (True, False):
        for i in (i for i in largest_first if worker_addresses[i] is None):
            loads = {address: (row_counts[address] + sizes[i]) / thread_counts[address] for address in thread_counts}
            if local_only:
                loads = {a: loads[a] for a in holders[partitions[i].key] if a in loads and loads[a] <= target_load}
            if loads:
                worker_addresses[i] = selected_address = min(loads, key=loads.__getitem__)
                row_counts[selected_address] += sizes[i]
    return worker_addresses


def pin_tasks_to_inputs(producer: Callable[..., Any], *consumers: Callable[..., Any]) -> None:
    """Run every task of `consumers` on the worker that holds its input from `producer`."""
    if client := get_current_client():
        client.register_plugin(_LostWorkerPlugin())
        client.register_plugin(_LocalityPlugin(producer.__name__, {consumer.__name__ for consumer in consumers}))


class _LostWorkerPlugin(SchedulerPlugin):
    """Clears a task's preference for workers that have all left.

    Dask ignores such a preference while any worker is alive. But a task that became ready when none was alive would
    wait forever for a preferred address, and a restarted worker has a new one.
    """

    name = "nearleaf-lost-workers"
    idempotent = True

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        self.update_graph(scheduler, tasks=scheduler.tasks)

    def update_graph(self, scheduler: Any, *, tasks: Iterable[Any], **_: Any) -> None:
        for task in (scheduler.tasks[key] for key in tasks):
            addresses = task.worker_restrictions
            if task.loose_restrictions and addresses and not any(address in scheduler.workers for address in addresses):
                task.worker_restrictions = None


class _LocalityPlugin(SchedulerPlugin):
    """Prevents the scheduler from copying a partition to an idle worker, which would have to index it again.

    Annotations are insufficient: Dask drops them when it optimizes an array, and work stealing overrides them.
    """

    name = "nearleaf-locality"
    idempotent = True

    def __init__(self, producer: str, consumers: set[str]) -> None:
        self._producer, self._consumers = producer, consumers

    async def start(self, scheduler: Any) -> None:
        # Task prefixes that are exempt from work stealing.
        stealing.fast_tasks.update({self._producer, *self._consumers})

    def update_graph(self, scheduler: Any, *, tasks: Sequence[Any], **_: Any) -> None:
        for consumer in (scheduler.tasks[key] for key in tasks):
            if consumer.prefix.name in self._consumers:
                inputs = (source for source in consumer.dependencies if source.prefix.name == self._producer)
                if holders := {worker.address for source in inputs for worker in source.who_has or ()}:
                    consumer.worker_restrictions, consumer.loose_restrictions = holders, True


def _get_workers() -> dict[str, dict[str, Any]]:
    client = get_current_client()
    return client.scheduler_info(n_workers=-1)["workers"] if client else {}
