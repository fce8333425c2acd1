"""Compile every declared signature ahead of time, for the build hook and for `warmup`."""

import pkgutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from nearleaf.runtime import cache
from nearleaf.runtime.compiler.client import CompilerProcess
from nearleaf.runtime.cpu_levels import CPU_LEVELS, CpuLevel, list_supported_levels
from nearleaf.runtime.jit import Kernel
from nearleaf.runtime.signatures import TupleType, list_signatures
from nearleaf.runtime.threads import count_usable_cores, map_threaded

KERNEL_PACKAGE = "nearleaf.kernels"
MAX_COMPILER_PROCESSES = 4


class Specialization(NamedTuple):
    function: Callable[..., Any]
    signature: TupleType
    level: CpuLevel


def list_kernels() -> list[Kernel[..., Any]]:
    """Return all kernels, with those of one package adjacent. `kernels.simd` has none, and some of it imports numba."""
    modules = pkgutil.walk_packages(import_module(KERNEL_PACKAGE).__path__, KERNEL_PACKAGE + ".")
    names = [module.name for module in modules if not module.name.startswith(KERNEL_PACKAGE + ".simd")]
    values = [value for name in names for value in vars(import_module(name)).values()]
    return list(dict.fromkeys(value for value in values if isinstance(value, Kernel)))


def list_specializations(levels: Sequence[CpuLevel]) -> list[Specialization]:
    return [
        Specialization(kernel.function, signature, level)
        for kernel in list_kernels()
        for level in levels
        for signature in list_signatures(kernel.function, level.name)
    ]


def compile_specializations(
    specializations: Sequence[Specialization], get_directories: Callable[[CpuLevel], Iterable[Path]]
) -> None:
    """Compile in parallel, and write each file to the first writable one of `get_directories(level)`.

    Adjacent kernels share functions, which each process lowers once, so processes start from opposite ends.
    """
    pending, process_count = deque(specializations), min(count_usable_cores(), MAX_COMPILER_PROCESSES)
    idle: SimpleQueue[tuple[CompilerProcess, Callable[[], Specialization]]] = SimpleQueue()

    def compile_next(_: int) -> None:
        compiler, pop_specialization = idle.get()
        try:
            specialization = pop_specialization()
            file_name, code = compiler.compile_kernel(*specialization)
        finally:
            idle.put((compiler, pop_specialization))
        if not cache.write_object_code(file_name, code, directories := list(get_directories(specialization.level))):
            raise PermissionError(f"None of these directories is writable: {', '.join(map(str, directories))}.")

    with ExitStack() as stack:
        for index in range(process_count):
            idle.put((stack.enter_context(closing(CompilerProcess())), pending.pop if index % 2 else pending.popleft))
        map_threaded(compile_next, range(len(pending)), process_count, "Compiling")


def build_prebuilt_directory(level_selection: str, output_directory: str) -> None:
    """Write the contents of `cache.PREBUILT_DIRECTORY`. `level_selection` is "host" or "all"."""
    levels = {"host": list_supported_levels()[:1], "all": CPU_LEVELS}[level_selection]
    compile_specializations(list_specializations(levels), lambda level: [Path(output_directory, level.name)])


if __name__ == "__main__":
    build_prebuilt_directory(*sys.argv[1:])
