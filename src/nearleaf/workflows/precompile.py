"""Compile the declared signatures that are neither prebuilt nor cached."""

from pathlib import Path

from nearleaf.errors import InputError
from nearleaf.runtime import cache
from nearleaf.runtime.build import Specialization, compile_specializations, list_specializations


def warmup() -> str:
    """Compile every kernel that this installation lacks, so that no later job waits for the compiler.

    Returns
    -------
    str
        The directory that holds the compiled kernels.

    Raises
    ------
    InputError
        If a kernel is missing and no cache directory is writable.
    """
    specializations = list_specializations([cache.select_cpu_level()])
    missing = [specialization for specialization in specializations if not _find_directory(specialization)]
    try:
        compile_specializations(missing, lambda _: cache.list_cache_directories())
    except PermissionError as error:
        raise InputError(f"{error} Set NUMBA_CACHE_DIR to a writable directory.") from None
    return str(_find_directory((missing or specializations)[0]))


def _find_directory(specialization: Specialization) -> Path | None:
    found = cache.find_object_code(cache.make_file_name(*specialization), specialization.level)
    return found[0] if found else None
