"""Build a text column in which each distinct line is formatted once."""

from collections.abc import Callable

import numpy as np

from nearleaf.io import arrow

MAX_REASON_LENGTH = 1_000  # a condition can list thousands of categories


def format_by_key(format_line: Callable[..., str], *keys: np.ndarray) -> arrow.Array:
    """Return `format_line(*key)` for each row's key. `keys` are arrays of non-negative integers, one per argument."""
    indices = np.zeros(len(keys[0]), np.int64)
    for key in keys:  # renumbering after each key prevents overflow
        distinct, indices = arrow.factorize(arrow.from_numpy(indices.astype(np.int64) * (int(key.max()) + 1) + key))
    representatives = np.empty(len(distinct), np.int64)
    representatives[indices] = np.arange(len(indices))
    lines = map(format_line, *(key[representatives].tolist() for key in keys))
    return arrow.from_strings([*map(_truncate_line, lines)]).take(arrow.from_numpy(indices))


def _truncate_line(line: str) -> str:
    return line if len(line) <= MAX_REASON_LENGTH else f"{line[: MAX_REASON_LENGTH - 1]}…"
