"""The amount of memory that this process may use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUP_LIMIT_FILES = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"  # versions 2 and 1


@cache
def get_memory_limit() -> float:
    """Return the bytes of physical memory, or the container's limit if lower. Infinity if neither is known."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in CGROUP_LIMIT_FILES:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)
