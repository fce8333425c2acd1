"""Keep BLAS on the calling thread, where its own threads would ignore `n_jobs` and compete with the thread pool."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from nearleaf.runtime.locks import ProcessLock

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


@cache
def _find_blas_pools() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """The limit is process-wide, so the first concurrent caller sets it and the last one restores it."""

    def __init__(self) -> None:
        self._lock, self._caller_count, self._exit_stack = ProcessLock(), 0, ExitStack()

    @contextmanager
    def apply_limit(self) -> Iterator[None]:
        with self._lock.get_lock():
            if not self._caller_count:
                self._exit_stack.enter_context(_find_blas_pools().limit(limits=1))
            self._caller_count += 1
        try:
            yield
        finally:
            with self._lock.get_lock():
                self._caller_count -= 1
                if not self._caller_count:
                    self._exit_stack.close()


limit_blas_threads = _SharedLimit().apply_limit
