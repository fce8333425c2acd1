"""Run short tasks on a shared thread pool.

Kernels release the GIL, so Python threads use every core. Unlike numba's `parallel=True`, the pool is safe under fork
and concurrent callers. KeyboardInterrupt is handled and progress is reported between tasks.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import count
from numbers import Integral
from threading import Event, Thread
from typing import Any, TypeVar

from nearleaf.errors import InputError
from nearleaf.runtime.cpu_limits import iterate_cpu_limits
from nearleaf.runtime.progress import progress_listener

Task = TypeVar("Task")
Result = TypeVar("Result")

_enclosing_failures: ContextVar[tuple[Event, ...]] = ContextVar("enclosing_failures", default=())


class _Cancelled(BaseException):
    """Unwinds a nested `map_threaded` call whose enclosing call has failed or been interrupted."""


def count_usable_cores() -> int:
    """Return the number of cores that this process may use now."""
    return min(iterate_cpu_limits())


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`: None and -1 mean every usable core, -2 all but one, and so on."""
    if n_jobs is None:
        return count_usable_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or a nonzero integer, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, count_usable_cores() + 1 + int(n_jobs))


def make_slices(total: int, size: int) -> list[slice]:
    """Return consecutive slices of at most `size` items that cover range(total)."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


@cache
def _get_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="nearleaf")  # threads start only when needed


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_pool.cache_clear)  # a child inherits the pool without its threads


def _submit_task(function: Callable[[Task], Result], task: Task) -> Future[Result]:
    """Start `function(task)` in the pool, or in a new thread if the pool has shut down with the main thread."""
    try:
        return _get_pool().submit(function, task)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    future: Future[Result] = Future()

    def run_task() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(task))
            except BaseException as error:
                future.set_exception(error)

    Thread(target=run_task, name="nearleaf").start()
    return future


def map_threaded(
    function: Callable[[Task], Result], tasks: Sequence[Task], thread_count: int, label: str | None = None
) -> list[Result]:
    """Return `[function(task) for task in tasks]`, using the calling thread and up to `thread_count - 1` others.

    Keep each task well under a second. Calls may nest. Work with a `label` is reported to the progress listener.
    """
    enclosing = _enclosing_failures.get()
    if len(tasks) == 1 and not enclosing:
        return [function(tasks[0])]
    results: list[Any] = [None] * len(tasks)
    task_indices, finished, failed = count(), count(1), Event()
    listener = progress_listener.get()

    def run_tasks() -> None:
        _enclosing_failures.set((*enclosing, failed))
        try:
            while (task_index := next(task_indices)) < len(tasks) and not failed.is_set():
                if any(failure.is_set() for failure in enclosing):
                    raise _Cancelled
                results[task_index] = function(tasks[task_index])
                if listener and label:
                    listener(label, next(finished), len(tasks))
        except _Cancelled:
            if not failed.is_set():  # otherwise the thread that failed in this call raises the original exception
                raise
        except BaseException:
            failed.set()
            raise

    futures = [_submit_task(copy_context().run, run_tasks) for _ in range(min(thread_count, len(tasks)) - 1)]
    try:
        copy_context().run(run_tasks)
        for future in futures:
            if not future.cancel():
                future.result()
    except BaseException:
        failed.set()
        raise
    return results
