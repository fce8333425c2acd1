"""Lower a kernel and its callees to unoptimized LLVM IR, with numba.

By default numba optimizes and compiles each function together with all of its callees, so a leaf function is compiled
once for every level above it. Here a library only collects IR, and backend.py optimizes each kernel once.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba import extending, njit
from numba.core import cgutils, codegen, targetconfig
from numba.core.registry import cpu_target
from numba.core.typing import templates

from nearleaf.runtime.compiler.argument_types import to_numba_type
from nearleaf.runtime.compiler.wrapper import build_wrapper_module
from nearleaf.runtime.jit import Kernel, deferred_registrations
from nearleaf.runtime.signatures import TupleType

# Every option is explicit, because a function would otherwise inherit it from the first caller that compiles it.
_DEFAULT_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": False,
    "forceinline": False,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}


class _UnoptimizedLibrary(codegen.JITCodeLibrary):
    """The IR of one function, without its callees."""

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(llvm.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def finalize(self) -> None:
        self._finalized = True


def _get_overload_dispatcher(template: Any, arg_types: Any, keyword_types: Any) -> Any:
    """Compile an overload once for each argument type. numba also does so for each set of its caller's options."""
    flags = targetconfig.ConfigStack.top_or_none()
    key = template.context, tuple(arg_types), tuple(keyword_types.items()), flags and repr(flags.fastmath)
    return template._impl_cache.get(key) or template._build_impl(key, arg_types, keyword_types)


@cache
def _configure_numba() -> None:
    context = cpu_target.target_context
    context.refresh()
    context.codegen()._library_class = _UnoptimizedLibrary
    type(context).get_executable = lambda *_: [].append  # numba only needs a distinct builtin as a key
    templates._OverloadFunctionTemplate._get_impl = _get_overload_dispatcher


def register_jitable(function: Callable[..., Any], options: dict[str, Any]) -> None:
    extending.register_jitable(**_DEFAULT_OPTIONS | options)(function)


@cache
def _get_dispatcher(kernel: Kernel[..., Any]) -> Any:
    return njit(**_DEFAULT_OPTIONS | kernel.options)(kernel.function)


def lower_kernel(kernel: Kernel[..., Any], signature: TupleType) -> llvm.ModuleRef:
    """Return a module with the entry point and every function that it calls."""
    _configure_numba()
    while deferred_registrations:
        deferred_registrations.pop()()
    dispatcher, arg_types = _get_dispatcher(kernel), tuple(map(to_numba_type, signature.items))
    dispatcher.compile(arg_types)
    result = dispatcher.overloads[arg_types]
    module = llvm.parse_assembly(str(build_wrapper_module(result.target_context, result.fndesc, signature)))
    libraries = [result.library]
    for library in libraries:  # the list grows during the loop
        module.link_in(library._final_module, preserve=True)
        libraries += [callee for callee in dict.fromkeys(library._linking_libraries) if callee not in libraries]
    return module
