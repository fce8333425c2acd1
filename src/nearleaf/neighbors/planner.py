"""Decide how a DenseIndex serves a search. These functions build nothing and change no state.

Costs cover all queries seen so far, so an engine is built only once they would have amortized it. A single query
never waits for a build, and a long sequence of single queries ends up on the cheapest engine.
"""

from collections.abc import Sequence

from nearleaf.kernels.neighbors.scan import scan_rows
from nearleaf.neighbors.engines import costs
from nearleaf.neighbors.engines.base import Engine, SearchProblem
from nearleaf.neighbors.engines.scan import ScanEngine, should_sort_distances
from nearleaf.runtime.policy import SECONDS_PER_STEP, compile_policy

# (max_feature_count, fraction): build a trial kd-tree if it costs at most this fraction of the best alternative.
TRIAL_BUDGET_FRACTIONS = (15, 0.15), (24, 0.03)


def select_numpy_engine(scan: ScanEngine, product: Engine, problem: SearchProblem, algorithm: str) -> Engine | None:
    """Return the engine for a job too small to amortize the engines that exist only as machine code, or else None."""
    query_count = len(problem.queries)
    if algorithm == "scan" or not query_count:
        return scan
    if algorithm == product.name:
        return product if product.supports(problem) else scan
    is_trivial = scan.query_seconds < 1e-5 and query_count * scan.query_seconds < costs.SETUP_SECONDS
    if algorithm in ("auto", "brute") and (is_trivial or should_sort_distances(len(scan.rows), problem.k)):
        return scan
    engine: Engine = scan
    steps = scan.count_steps(query_count)
    if steps * SECONDS_PER_STEP > 4 * costs.SETUP_SECONDS and product.supports(problem):
        product_steps = product.estimate_cost(problem).total_seconds / SECONDS_PER_STEP
        if product_steps < scan.count_steps(problem.total_query_count):
            engine, steps = product, product_steps
    if compile_policy.should_use_engine(steps):
        return None
    return engine if scan_rows.select_implementation(steps) == scan_rows.run_interpreted else None


def filter_engines(engines: Sequence[Engine], problem: SearchProblem, algorithm: str) -> dict[str, Engine]:
    """Return the engines that support `problem` and that `algorithm` allows, by name.

    The kd-tree supports every problem. It serves "ball_tree", and replaces an engine that lacks the metric.
    """
    supported = {engine.name: engine for engine in engines if engine.supports(problem)}
    if algorithm == "brute" and "quantized" in supported:
        del supported["kd_tree"]
    if algorithm in ("auto", "brute"):
        return supported
    name = algorithm if algorithm in supported else "kd_tree"
    return {name: supported[name]}


def select_engine(engines: dict[str, Engine], problem: SearchProblem) -> tuple[Engine, float]:
    """Return the cheapest engine and its estimated seconds. The first one wins a tie."""
    estimates = ((engine, engine.estimate_cost(problem).total_seconds) for engine in engines.values())
    return min(estimates, key=lambda estimate: estimate[1])


def should_run_trial(build_seconds: float, alternative_seconds: float, feature_count: int) -> bool:
    """Return True if a kd-tree is cheap enough to build only to measure how well it prunes."""
    fraction = next((fraction for max_count, fraction in TRIAL_BUDGET_FRACTIONS if feature_count <= max_count), -1)
    return build_seconds <= fraction * alternative_seconds


def should_deduplicate(scan: ScanEngine, query_count: int, duplicates_per_row: float) -> bool:
    """Return True if the distance computations saved on duplicate rows exceed one pass over the rows."""
    row_count, column_count = scan.rows.shape
    return duplicates_per_row >= 2 and query_count * duplicates_per_row * (1 + column_count / 4) > row_count
