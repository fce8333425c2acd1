"""Timing and memory measurement, and Markdown tables of results."""

import gc
import json
import math
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

NEARLEAF_NAME = "nearleaf"
SLOW_SECONDS = 3.0  # a peer slower than this and 1.5 times slower than another peer is timed only once


@dataclass
class Comparison:
    """The minimum time and the last output of each library on one workload."""

    seconds: dict[str, float]
    outputs: dict[str, Any]

    @property
    def fastest_peer(self) -> str:
        return min((name for name in self.seconds if name != NEARLEAF_NAME), key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.fastest_peer] / self.seconds[NEARLEAF_NAME]

    def format_cells(self, goal: float | None = None) -> dict[str, str]:
        cells = {
            NEARLEAF_NAME: format_duration(self.seconds[NEARLEAF_NAME]),
            "fastest peer": f"{self.fastest_peer} {format_duration(self.seconds[self.fastest_peer])}",
            "ratio": f"{self.ratio:.1f}x",
        }
        if goal is not None:
            cells["goal"] = f"{goal:g}x" + ("" if self.ratio >= goal else " **missed**")
        return cells


def compare_runtimes(
    functions: dict[str, Callable[[], Any]], repeat_count: int = 3, call_count: int = 1, min_seconds: float = 0
) -> Comparison:
    """Time `functions` in interleaved rounds and keep each minimum. NEARLEAF_NAME gets an untimed warm-up call.

    Each timing is the mean over at least `call_count` calls and at least `min_seconds`.
    """
    from nearleaf.runtime.jit import use_compile_mode

    seconds = dict.fromkeys(functions, math.inf)
    with use_compile_mode("always"):
        outputs = {NEARLEAF_NAME: functions[NEARLEAF_NAME]()}
    for repeat in range(repeat_count):
        for name, function in functions.items():
            best_peer = min(time for peer, time in seconds.items() if peer != NEARLEAF_NAME)
            if repeat and name != NEARLEAF_NAME and seconds[name] > max(SLOW_SECONDS, 1.5 * best_peer):
                continue
            gc.collect()
            time.sleep(0.05)  # lets the previous function's threads stop spinning
            start, completed = time.perf_counter(), 0
            while completed < call_count or time.perf_counter() - start < min_seconds:
                outputs[name], completed = function(), completed + 1
            seconds[name] = min(seconds[name], (time.perf_counter() - start) / completed)
    return Comparison(seconds, outputs)


@dataclass
class ResultTable:
    """One Markdown table, printed row by row as it is measured."""

    title: str
    columns: list[str] = field(default_factory=list)

    def add_row(self, **cells: Any) -> None:
        if not self.columns:
            self.columns = list(cells)
            print(f"\n### {self.title}\n\n| {' | '.join(self.columns)} |\n|{' --- |' * len(self.columns)}")
        print(f"| {' | '.join(str(cells.get(column, '')) for column in self.columns)} |", flush=True)


def format_duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:  # 999.7 ms would print as 1e+03
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def format_megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _read_status_bytes(key: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) * 1024


def measure_peak_memory(function: Callable[[], Any]) -> int:
    """Return the peak resident memory that `function` adds to this process, in bytes. Linux only."""
    import ctypes

    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)  # else the function could reuse freed memory that is still resident
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _read_status_bytes("VmRSS")
    function()
    return _read_status_bytes("VmHWM") - before


def run_command(*command: str | Path, **options: Any) -> tuple[float, int]:
    """Run `command`, and return its wall time in seconds and its peak resident memory in bytes."""
    # A child inherits its parent's peak memory, so a small intermediate process runs the command.
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024])"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, *map(str, command)], capture_output=True, text=True, **options
    )
    if process.returncode:
        raise RuntimeError(process.stderr)
    seconds, peak = json.loads(process.stdout)
    return seconds, peak


def describe_machine() -> str:
    import llvmlite.binding

    from nearleaf.runtime.threads import count_usable_cores

    cpu = llvmlite.binding.get_host_cpu_name()
    return f"{platform.machine()} {cpu}, {count_usable_cores()} cores, Python {platform.python_version()}"
