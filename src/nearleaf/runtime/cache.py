"""Files of object code: the prebuilt ones that are installed with the package, and those compiled on demand.

Each signature is one checksummed file, which is named after a digest of its source code and is renamed atomically.
The code uses only CPython's stable ABI and the layout of a NumPy array, so no upgrade of Python, NumPy or numba
invalidates it. A read or write failure only costs a compilation.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from nearleaf.runtime.cpu_levels import ARCHITECTURE, CpuLevel, list_supported_levels
from nearleaf.runtime.dependencies import read_dependencies
from nearleaf.runtime.signatures import TupleType, format_type

PREBUILT_DIRECTORY = Path(__file__).parent / "prebuilt"  # has a subdirectory for each CPU level
_CHECKSUM_BYTES = 32


@cache
def select_cpu_level() -> CpuLevel:
    """Return the fastest level that this machine can run, among the prebuilt ones if there are any."""
    levels = list_supported_levels()
    return next((level for level in levels if (PREBUILT_DIRECTORY / level.name).is_dir()), levels[0])


def list_cache_directories() -> list[Path]:
    """Return where compiled code is written. The package is first, so that an image warmed by root serves all users."""
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(configured, "nearleaf")]
    from platformdirs import user_cache_path

    return [Path(__file__).parent / "__pycache__", user_cache_path("nearleaf")]


def make_file_name(function: Callable[..., Any], signature: TupleType, level: CpuLevel) -> str:
    return f"{_make_stem(function, level)}-{_compute_digest(format_type(signature))}.kernel"


def has_object_code(function: Callable[..., Any], level: CpuLevel) -> bool:
    """Return True if any signature of `function` has been compiled."""
    pattern = f"{_make_stem(function, level)}-*.kernel"
    with suppress(OSError):
        return any(any(directory.glob(pattern)) for directory in _iterate_search_path(level))
    return False


def find_object_code(file_name: str, level: CpuLevel) -> tuple[Path, bytes] | None:
    """Return the first directory that holds an intact `file_name`, and the code in that file."""
    for directory in _iterate_search_path(level):
        with suppress(OSError):
            content = (directory / file_name).read_bytes()
            if content[:_CHECKSUM_BYTES] == hashlib.sha256(code := content[_CHECKSUM_BYTES:]).digest():
                return directory, code
    return None


def write_object_code(file_name: str, code: bytes, directories: Iterable[Path]) -> Path | None:
    """Write the file to the first of `directories` that is writable, and return that directory."""
    from tempfile import NamedTemporaryFile

    for directory in directories:
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=directory, suffix=".part", delete=False) as file:
                file.write(hashlib.sha256(code).digest() + code)
            temporary_path = Path(file.name)
            temporary_path.chmod(0o644)
            temporary_path.replace(directory / file_name)
            return directory
    return None


def _iterate_search_path(level: CpuLevel) -> Iterable[Path]:
    yield PREBUILT_DIRECTORY / level.name
    yield from list_cache_directories()


@cache
def _make_stem(function: Callable[..., Any], level: CpuLevel) -> str:
    sources = read_dependencies(function.__module__, Path(function.__code__.co_filename))
    target = sys.platform, ARCHITECTURE, object.__basicsize__, level, os.environ.get("NUMBA_BOUNDSCHECK")
    return f"{function.__name__}-{_compute_digest(function.__module__, repr(target), *sources)}"


def _compute_digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
