"""Kernels: plain Python functions that run as machine code once the work amortizes loading it (see policy.py).

    @jitable
    def compute_square(x): ...

    @kernel
    def sum_squares(values: Float64Array) -> float: ...

    sum_squares.select_implementation(steps=len(values))(values)

A kernel is a module-level function of positional arguments, whose annotations declare its signatures (signatures.py).
It allocates no array, and returns nothing, a scalar or a tuple of scalars.

The interpreted and the compiled implementation run the same source and must return the same results, so kernels
widen narrow integers and floats explicitly. NEARLEAF_COMPILE=always or =never overrides the selection.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib import import_module
from time import perf_counter
from typing import Any, Generic, ParamSpec, TypeVar, cast, overload

import numpy as np

from nearleaf.runtime import cache
from nearleaf.runtime.loader import load_object_code
from nearleaf.runtime.locks import ProcessLock
from nearleaf.runtime.policy import compile_policy
from nearleaf.runtime.signatures import TupleType, format_type, infer_signature

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

deferred_registrations: list[Callable[[], object]] = []  # they import numba, so only the compiler process runs them


@contextmanager
def use_compile_mode(mode: str) -> Iterator[None]:
    """Set the policy's mode to "auto", "always" or "never" for all threads, until the block exits."""
    previous_mode, compile_policy.mode = compile_policy.mode, mode
    try:
        yield
    finally:
        compile_policy.mode = previous_mode


class Kernel(Generic[Arguments, Result]):
    """A function that Python calls, interpreted or compiled. The compiled implementation releases the GIL."""

    def __init__(self, function: Callable[Arguments, Result], options: dict[str, Any]) -> None:
        self.function = self._fallback = function
        self.options = options
        self._entry_points: dict[TupleType, Callable[[tuple[Any, ...]], Any]] = {}  # replaced, never mutated
        self._lock = ProcessLock()
        self._is_compiled = False
        self._interpreted_seconds = 0.0

    def select_implementation(self, steps: float) -> Callable[Arguments, Result]:
        """Return the cheaper implementation for a job of about `steps` iterations of the innermost loop."""
        if compile_policy.mode == "never":
            return self.run_interpreted
        if self._is_compiled or compile_policy.mode == "always":
            return self.compiled
        if compile_policy.should_compile(steps, self._interpreted_seconds):
            return self.compiled
        return self.compiled if compile_policy.should_load(steps) and self._is_cached else self.run_interpreted

    def register_fallback(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """Register a vectorized NumPy `function` that replaces this kernel's loops when it is interpreted."""
        self._fallback = function
        return function

    def run_interpreted(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        start = perf_counter()
        with np.errstate(all="ignore"):  # compiled code overflows silently too
            result = self._fallback(*args, **kwargs)
        seconds = perf_counter() - start
        self._interpreted_seconds += seconds
        compile_policy.interpreted_seconds += seconds
        return result

    @property
    def compiled(self) -> Callable[Arguments, Result]:
        """The implementation that loads or compiles machine code for each new combination of argument types."""
        self._is_compiled = compile_policy.loader_started = True
        return cast(Callable[Arguments, Result], self._run_compiled)

    @cached_property
    def _is_cached(self) -> bool:
        return cache.has_object_code(self.function, cache.select_cpu_level())

    def _run_compiled(self, *arguments: Any) -> Any:
        for entry_point in self._entry_points.values():
            if (result := entry_point(arguments)) is not NotImplemented:
                return result
        signature = infer_signature(self.function, arguments)
        with self._lock.get_lock():
            if signature not in self._entry_points:
                entry_point = load_object_code(self._get_object_code(signature), signature)
                self._entry_points = self._entry_points | {signature: entry_point}
        if (result := self._entry_points[signature](arguments)) is NotImplemented:
            raise TypeError(f"The arguments of {self.function.__name__} do not match {format_type(signature)}.")
        return result

    def _get_object_code(self, signature: TupleType) -> bytes:
        level = cache.select_cpu_level()
        if found := cache.find_object_code(cache.make_file_name(self.function, signature, level), level):
            return found[1]
        from nearleaf.runtime.compiler.client import compile_on_demand

        file_name, code = compile_on_demand(self.function, signature, level)
        cache.write_object_code(file_name, code, cache.list_cache_directories())
        return code


@overload
def kernel(function: Callable[Arguments, Result], /) -> Kernel[Arguments, Result]: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Decorate a function that Python calls. `options` are passed to `numba.njit`."""
    return Kernel(function, options) if function else partial(kernel, **options)


@overload
def jitable(function: Function, /) -> Function: ...
@overload
def jitable(**options: Any) -> Callable[[Function], Function]: ...
def jitable(function: Any = None, /, **options: Any) -> Any:
    """Decorate a function that kernels call. It stays a Python function. `options` are passed to numba."""
    if function is None:
        return partial(jitable, **options)
    deferred_registrations.append(
        lambda: import_module("nearleaf.runtime.compiler.frontend").register_jitable(function, options)
    )
    return function


def register_lowering_module(module: str) -> None:
    """Import `module`, which registers numba lowerings, before the next kernel is compiled.

    Pass the full dotted name as a string literal: dependencies.py finds it in the source.
    """
    deferred_registrations.append(partial(import_module, module))
