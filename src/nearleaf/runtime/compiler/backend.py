"""Optimize a kernel's LLVM module, and emit its object code for a CPU level."""

from functools import cache

from llvmlite import binding as llvm

from nearleaf.runtime.cpu_levels import ARCHITECTURE, CpuLevel
from nearleaf.runtime.loader import ENTRY_POINT

_NUMBA_RUNTIME_PREFIXES = "numba", "NRT_", "_ZN"


@cache
def _create_target_machine(level: CpuLevel) -> llvm.TargetMachine:
    """Return a machine with the relocation and code models that numba uses for the same linker."""
    features = [f"+{name}" for name in level.features] + [f"-{name}" for name in level.unused_features]
    relocation = "static" if ARCHITECTURE == "x86_64" else "pic" if ARCHITECTURE.startswith("ppc") else "default"
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(level.cpu, ",".join(features), 3, relocation, "jitdefault", jit=True)


def emit_object_code(module: llvm.ModuleRef, level: CpuLevel) -> bytes:
    """Return object code that exports only the entry point, and imports only from CPython and the C library."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY_POINT:
            value.linkage = "internal"
    module.verify()
    machine = _create_target_machine(level)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    imports = [function.name for function in module.functions if function.is_declaration]
    if unavailable := [name for name in imports if name.startswith(_NUMBA_RUNTIME_PREFIXES)]:
        raise ValueError(f"A kernel must not call numba's runtime library, but this one calls {unavailable}.")
    return machine.emit_object(module)
