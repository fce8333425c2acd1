"""The CPU levels that kernels are compiled for. Each is a set of instructions that many processors share."""

import os
import platform
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from nearleaf.runtime.loader import use_llvm

ARCHITECTURE = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine().lower())


class CpuLevel(NamedTuple):
    name: str
    cpu: str  # LLVM's name of the processor to compile for
    features: tuple[str, ...] = ()  # LLVM's names of the features that the host must have
    unused_features: tuple[str, ...] = ()  # of `cpu`


_AVX2 = "avx", "avx2", "bmi", "bmi2", "fma", "lzcnt", "popcnt"
_AVX512 = "f16c", "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "avx512vnni"
_LEVELS_BY_ARCHITECTURE = {  # fastest first
    "x86_64": [
        CpuLevel("avx512-vnni", "x86-64-v4", (*_AVX2, *_AVX512), ("movbe",)),
        CpuLevel("avx-vnni", "x86-64-v3", (*_AVX2, "avxvnni"), ("f16c", "movbe")),
        CpuLevel("avx2", "x86-64-v3", _AVX2, ("f16c", "movbe")),
        CpuLevel("portable", "x86-64"),
    ],
    "aarch64": [CpuLevel("neon-dotprod", "generic", ("dotprod",)), CpuLevel("portable", "generic")],
}
CPU_LEVELS = _LEVELS_BY_ARCHITECTURE.get(ARCHITECTURE, [CpuLevel("portable", "")])


@cache
def detect_host_features() -> frozenset[str]:
    """Return the features that both the processor and the operating system support."""
    from numpy._core._multiarray_umath import __cpu_features__

    features = {"dotprod"} if __cpu_features__.get("ASIMDDP") else set()  # LLVM does not detect this one
    with use_llvm() as llvm, suppress(RuntimeError):  # raised where LLVM has no detection
        features |= {name for name, is_supported in llvm.get_host_cpu_features().items() if is_supported}
    return frozenset(features)


def list_supported_levels() -> list[CpuLevel]:
    """Return the levels that this machine can run, fastest first. NUMBA_CPU_FEATURES can only restrict them."""
    features = detect_host_features()
    allowed = os.environ.get("NUMBA_CPU_FEATURES", "" if os.environ.get("NUMBA_CPU_NAME") == "generic" else None)
    if allowed is not None:
        features &= {feature[1:] for feature in allowed.split(",") if feature.startswith("+")}
    return [level for level in CPU_LEVELS if features.issuperset(level.features)]
