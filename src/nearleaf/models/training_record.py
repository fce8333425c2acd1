"""What a model remembers of its training table, to recognize later inputs that make its output misleading."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """Aggregates that `train_model` saves with a model. They hold no row."""

    row_sketch: np.ndarray | None = None  # int64: a count sketch of the distinct encoded rows
    date_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # column name -> days since 1970
    scoring: str | None = None  # the measure that was tuned


EMPTY_RECORD = TrainingRecord()
