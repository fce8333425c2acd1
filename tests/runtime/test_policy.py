import pytest

from nearleaf.runtime.policy import SECONDS_PER_STEP, CompilePolicy

STEPS_PER_SECOND = 1 / SECONDS_PER_STEP


@pytest.mark.parametrize(
    ("state", "seconds", "expected"),
    [
        ({}, 0.03, False),
        ({}, 0.06, True),
        ({"interpreted_seconds": 0.03}, 0.03, True),
        ({"loader_started": True}, 0, True),
    ],
)
def test_cached_kernel_is_loaded_once_work_amortizes_loader(state, seconds, expected):
    assert CompilePolicy("auto", **state).should_load(seconds * STEPS_PER_SECOND) == expected


@pytest.mark.parametrize(
    ("mode", "state", "seconds", "expected"),
    [
        ("auto", {}, 1.5, False),
        ("auto", {}, 2.5, True),
        ("auto", {"interpreted_seconds": 1.0}, 1.5, True),
        ("auto", {"engines_started": True}, 0.01, True),
        ("auto", {"engines_started": True}, 0.001, False),
        ("always", {}, 0, True),
        ("never", {}, 100, False),
        ("never", {"engines_started": True}, 100, False),
    ],
)
def test_engine_is_used_once_work_amortizes_compilation(mode, state, seconds, expected):
    assert CompilePolicy(mode, **state).should_use_engine(seconds * STEPS_PER_SECOND) == expected
