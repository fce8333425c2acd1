"""Link a kernel's object code into this process. It takes only LLVM's linker, so numba is never imported."""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Lock
from types import ModuleType
from typing import Any

import numpy as np

ENTRY_POINT = "nearleaf_entry_point"  # compiler/wrapper.py defines it
_ENTRY_POINT_TYPE = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)

_lock = Lock()

if hasattr(os, "register_at_fork"):  # a child must not inherit LLVM in the middle of a call
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def use_llvm() -> Iterator[ModuleType]:
    """Yield llvmlite's binding, and delay any fork until the block exits."""
    with _lock:
        from llvmlite import binding

        yield binding


def load_object_code(code: bytes, signature: object) -> Callable[[tuple[Any, ...]], Any]:
    """Return a function of a tuple of arguments. It returns NotImplemented if they do not match `signature`."""
    with use_llvm() as llvm:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        address = engine.get_function_address(ENTRY_POINT)
        engine.detach()  # the code stays mapped, because a daemon thread may still run it at exit
    return partial(_ENTRY_POINT_TYPE(address), (signature, np.ndarray, NotImplemented, RuntimeError))
