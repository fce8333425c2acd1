"""The fitted k-NN regressor: the weighted mean of the neighbors' targets."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from nearleaf.data.numeric_target import NumericTarget
from nearleaf.data.table import Matrix
from nearleaf.models.search import SearchModel
from nearleaf.neighbors.averaging import average_targets, make_target_reducer
from nearleaf.neighbors.results import Neighbors, TieReducer
from nearleaf.neighbors.voting import VoteWeights
from nearleaf.runtime.threads import make_slices


@dataclass(frozen=True, eq=False)
class RegressionModel(SearchModel):
    model_type: ClassVar[Literal["knn_regressor"]] = "knn_regressor"

    @classmethod
    def from_search_model(cls, model: SearchModel) -> "RegressionModel":
        return cls(model.dataset, model.neighbors, model.feature_weights)

    @property
    def numeric_target(self) -> NumericTarget:
        assert self.dataset.numeric_target is not None
        return self.dataset.numeric_target

    @property
    def target(self) -> str | None:
        return self.numeric_target.name

    def predict(self, queries: Matrix | None, thread_count: int = 1) -> np.ndarray:
        """Return one value for each query or, if y had two dimensions, one row."""
        query_count = len(self.dataset) if queries is None else queries.shape[0]
        size = 1 + self._queries_per_search // self.numeric_target.values[0].size
        if query_count <= size:
            return self.predict_with_details(queries, slice(None), thread_count)[0]
        batches = make_slices(query_count, size)
        return np.concatenate([self.predict_with_details(queries, batch, thread_count)[0] for batch in batches])

    def predict_with_details(
        self, queries: Matrix | None, batch: slice, thread_count: int
    ) -> tuple[np.ndarray, Neighbors, VoteWeights]:
        neighbors, votes = self._search_and_weight(queries, batch, thread_count)
        targets = self.numeric_target.values.take(neighbors.indices, axis=0)
        return average_targets(votes, targets, neighbors.tie_sums), neighbors, votes

    def _make_tie_reducer(self) -> TieReducer:
        return make_target_reducer(self.numeric_target.values, self.dataset.sample_weight)
