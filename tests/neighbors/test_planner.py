"""The planner's choice among stub engines."""

from dataclasses import dataclass

import pytest

from nearleaf.neighbors.engines.base import Cost
from nearleaf.neighbors.planner import filter_engines, select_engine


@dataclass
class StubEngine:
    name: str
    cost: Cost
    is_supported: bool = True

    def supports(self, problem):
        return self.is_supported

    def estimate_cost(self, problem):
        return self.cost


@pytest.mark.parametrize(
    ("algorithm", "quantized_is_supported", "expected"),
    [
        ("auto", True, "kd_tree"),
        ("brute", True, "quantized"),
        ("brute", False, "kd_tree"),
        ("ball_tree", True, "kd_tree"),
        ("scan", True, "scan"),
        ("quantized", False, "kd_tree"),
    ],
)
def test_cheapest_allowed_engine_is_selected(algorithm, quantized_is_supported, expected):
    engines = [
        StubEngine("scan", Cost(0, 9)),
        StubEngine("quantized", Cost(4, 1), quantized_is_supported),
        StubEngine("kd_tree", Cost(1, 2)),
    ]
    engine, seconds = select_engine(filter_engines(engines, None, algorithm), None)
    assert (engine.name, seconds) == (expected, sum(engine.cost))
