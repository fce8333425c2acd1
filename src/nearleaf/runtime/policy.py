"""Decide between interpreted and compiled execution. No result depends on the decision.

Code is interpreted until the time already spent, plus the estimate for the current job, exceeds the cost of loading
or compiling machine code. A job's `steps` is its number of iterations of the innermost loop.
"""

import math
import os
from dataclasses import dataclass

SECONDS_PER_STEP = 5e-7  # one interpreted iteration of a short loop body
SECONDS_TO_START_LOADER = 0.05  # importing llvmlite, and linking the first kernel
SECONDS_TO_COMPILE = 2.0
MIN_STEPS_FOR_STARTED_ENGINE = 1e4


@dataclass
class CompilePolicy:
    """The state of the process that the decision depends on. `mode` is "auto", "always" or "never"."""

    mode: str
    interpreted_seconds: float = 0.0  # summed over all kernels
    loader_started: bool = False
    engines_started: bool = False  # whether a search has already waited for a compiled-only engine

    def should_load(self, steps: float) -> bool:
        """Return whether the job amortizes loading a kernel that is prebuilt or cached."""
        return self.loader_started or self.interpreted_seconds + steps * SECONDS_PER_STEP > SECONDS_TO_START_LOADER

    def should_compile(self, steps: float, interpreted_seconds: float) -> bool:
        """Return whether the job amortizes compiling code that has been interpreted for `interpreted_seconds`."""
        return interpreted_seconds + steps * SECONDS_PER_STEP > SECONDS_TO_COMPILE

    def should_use_engine(self, steps: float) -> bool:
        """Return whether to consider compiled-only engines for a search that costs `steps` when interpreted."""
        if self.mode in ("always", "never"):
            return self.mode == "always"
        min_steps = MIN_STEPS_FOR_STARTED_ENGINE if self.engines_started else math.inf
        return steps > min_steps or self.should_compile(steps, self.interpreted_seconds)


compile_policy = CompilePolicy(os.environ.get("NEARLEAF_COMPILE", "auto"))
