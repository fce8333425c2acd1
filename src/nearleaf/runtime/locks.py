"""A lock that is safe under fork."""

import os
from threading import Lock


class ProcessLock:
    """A separate lock for each process. A forked child may inherit a plain lock in the held state."""

    def __init__(self) -> None:
        self._locks: dict[int, Lock] = {}

    def get_lock(self) -> Lock:
        return self._locks.setdefault(os.getpid(), Lock())
