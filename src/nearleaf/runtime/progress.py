"""The hook through which long computations report progress. The command line draws its progress bars from it."""

from collections.abc import Callable
from contextvars import ContextVar

# Called with (label, completed_count, total_count), on any thread.
progress_listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("progress_listener", default=None)
