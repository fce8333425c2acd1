"""Limits on the thread count that are set outside nearleaf: CPU affinity, cgroup quotas and native thread pools."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
OPENBLAS_MAX_THREADS = 64  # a build constant of NumPy's wheels, and so not a limit that the user set


def iterate_cpu_limits() -> Iterator[int]:
    """Yield each upper bound on the thread count that is in effect."""
    yield len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    yield from read_cgroup_quotas(CGROUP_MEMBERSHIP_FILE, CGROUP_ROOT)
    # joblib and Dask limit their worker processes through this variable.
    if (limit := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]).isdecimal() and int(limit):
        yield int(limit)
    if "threadpoolctl" in sys.modules:  # otherwise `threadpool_limits` cannot have been called
        for pool in _find_native_pools("sklearn" in sys.modules):
            if (count := pool.num_threads) and (pool.user_api == "openmp" or count < OPENBLAS_MAX_THREADS):
                yield count


@cache
def read_cgroup_quotas(membership_file: Path, root: Path) -> tuple[int, ...]:
    """Return the CPU quota of this process's cgroup and of each ancestor that has one, rounded up to whole cores."""
    quotas = []
    with suppress(OSError):
        for line in membership_file.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)  # cgroup v1, or v2
            group = PurePosixPath(path.lstrip("/"))
            for directory in (root / controllers / ancestor for ancestor in (group, *group.parents)):
                with suppress(OSError):  # a container mounts only some of the ancestors
                    quota, period = " ".join((directory / name).read_text() for name in names).split()
                    if quota.isdecimal():  # no quota is "max" or -1
                        quotas.append(math.ceil(int(quota) / int(period)))
    return tuple(quotas)


@cache
def _find_native_pools(is_sklearn_imported: bool) -> list[Any]:
    """Return the loaded pools that `threadpool_limits` controls. The argument is a cache key: sklearn loads OpenMP.

    OpenBLAS counts because it is the only pool until then, unless its own variable sets its size.
    """
    from threadpoolctl import ThreadpoolController

    apis = ["openmp"] if "OPENBLAS_NUM_THREADS" in os.environ else ["openmp", "openblas"]
    return list(ThreadpoolController().select(internal_api=apis).lib_controllers)
