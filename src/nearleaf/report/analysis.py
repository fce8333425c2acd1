"""The computed results that the report shows about a model, apart from its evaluation."""

from typing import NamedTuple

import numpy as np

from nearleaf.report.projection import Projection2D


class KnnCharts(NamedTuple):
    accuracy_by_k: dict[int, float]  # leave-one-out, by ascending k; empty if rows are grouped or in time order
    validation_row_count: int
    projection: Projection2D


class ModelAnalysis(NamedTuple):
    importances: np.ndarray  # by feature, non-negative
    knn_charts: KnnCharts | None = None  # None for a tree, or with too few training rows
