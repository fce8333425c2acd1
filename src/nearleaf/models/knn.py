"""The fitted k-NN classifier: a SearchModel with class labels, and the vote."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.table import Matrix
from nearleaf.data.targets import compute_class_weights
from nearleaf.errors import InputError
from nearleaf.models.decision import MOST_PROBABLE_CLASS, DecisionRule, remap_classes
from nearleaf.models.params import KnnParams
from nearleaf.models.search import SearchModel, fit_search_model, restore_search_model
from nearleaf.models.training_record import EMPTY_RECORD, TrainingRecord
from nearleaf.neighbors import voting
from nearleaf.neighbors.metrics.monotone import MonotoneTransform
from nearleaf.neighbors.results import TieReducer
from nearleaf.neighbors.voting import VoteWeights
from nearleaf.runtime.threads import make_slices, map_threaded

ELEMENTS_PER_VOTE = 1 << 16  # keeps the vote's arrays in cache

Aggregator = Callable[..., np.ndarray]  # voting.compute_probabilities or voting.predict_codes


class VoteDetails(NamedTuple):
    """The intermediate values of a vote. Votes include the distance, sample and class weights."""

    distances: np.ndarray  # by query and neighbor
    indices: np.ndarray  # into the model's dataset
    votes: np.ndarray  # 0 if nearer neighbors fill all k slots, or if another neighbor is at distance 0
    tie_class_weights: np.ndarray | None  # by query and class: the weight of the other rows that tie with the k-th
    tie_votes: np.ndarray | None
    class_votes: np.ndarray  # by query and class
    probabilities: np.ndarray


@dataclass(frozen=True, eq=False)
class KnnModel(SearchModel):
    """Adds the class vote."""

    class_weights: tuple[np.ndarray | None, ...]  # by output
    decision: DecisionRule = MOST_PROBABLE_CLASS
    record: TrainingRecord = EMPTY_RECORD

    model_type: ClassVar[Literal["knn"]] = "knn"

    @property
    def classes(self) -> Any:
        """An array or, with several outputs, a list of arrays."""
        classes = [target.classes for target in self.dataset.targets]
        return classes if len(classes) > 1 else classes[0]

    @property
    def target(self) -> str | None:
        return self.dataset.targets[0].name

    def replace_dataset(self, dataset: Dataset) -> Self:
        """The training record is discarded, because it describes other rows."""
        class_weights = compute_output_class_weights(self.params.class_weight, dataset)
        decision = remap_classes(self.decision, self.dataset.targets[0].classes, dataset.targets[0].classes)
        return replace(self, dataset=dataset, class_weights=class_weights, decision=decision, record=EMPTY_RECORD)

    def predict_proba(self, queries: Matrix | None, thread_count: int = 1) -> np.ndarray:
        return self.predict_proba_by_output(queries, thread_count)[0]

    def predict_codes(self, queries: Matrix | None, thread_count: int = 1) -> np.ndarray:
        if not self.decision.is_default:
            return self.decision.select_classes(self.predict_proba(queries, thread_count))
        return self.predict_codes_by_output(queries, thread_count)[0]

    def predict_proba_by_output(self, queries: Matrix | None, thread_count: int = 1) -> list[np.ndarray]:
        return self._predict_in_batches(voting.compute_probabilities, queries, thread_count)

    def predict_codes_by_output(self, queries: Matrix | None, thread_count: int = 1) -> list[np.ndarray]:
        return self._predict_in_batches(voting.predict_codes, queries, thread_count)

    def compute_vote_details(self, queries: Matrix, thread_count: int = 1) -> VoteDetails:
        target, weights = self.dataset.target, self.class_weights[0]
        (distances, indices, tie_sums), votes = self._search_and_weight(queries, slice(None), thread_count)
        totals = voting.sum_class_votes(votes, target.codes[indices], len(target.classes), tie_sums)
        multipliers = np.ones(totals.shape) if weights is None else voting.compute_class_multipliers(totals, weights)
        neighbor_votes = votes.neighbor_weights * np.take_along_axis(multipliers, target.codes[indices], axis=1)
        tie_votes = None if tie_sums is None else tie_sums * votes.tie_weights * multipliers
        probabilities = voting.normalize_votes(totals, weights)
        return VoteDetails(distances, indices, neighbor_votes, tie_sums, tie_votes, totals * multipliers, probabilities)

    def _predict_in_batches(self, aggregate: Aggregator, queries: Matrix | None, thread_count: int) -> list[np.ndarray]:
        """Return the predictions for each output."""
        query_count = len(self.dataset) if queries is None else queries.shape[0]
        if query_count <= self._queries_per_search:
            return self._predict_batch(aggregate, queries, slice(None), thread_count)
        outputs: list[np.ndarray] = []
        for batch in make_slices(query_count, self._queries_per_search):
            results = self._predict_batch(aggregate, queries, batch, thread_count)
            outputs = outputs or [np.empty((query_count, *result.shape[1:]), result.dtype) for result in results]
            for output, result in zip(outputs, results, strict=True):
                output[batch] = result
        return outputs

    def _predict_batch(
        self, aggregate: Aggregator, queries: Matrix | None, batch: slice, thread_count: int
    ) -> list[np.ndarray]:
        neighbors, votes = self._search_and_weight(queries, batch, thread_count)
        outputs, offset = [], 0
        for target, weights in zip(self.dataset.targets, self.class_weights, strict=True):
            codes, class_count = target.codes[neighbors.indices], len(target.classes)
            tie_sums = None if neighbors.tie_sums is None else neighbors.tie_sums[:, offset : offset + class_count]
            outputs.append(_compute_in_chunks(aggregate, votes, codes, class_count, tie_sums, weights, thread_count))
            offset += class_count
        return outputs

    def _make_tie_reducer(self) -> TieReducer:
        return voting.make_class_reducer(self.dataset.targets, self.dataset.sample_weight)


def _compute_in_chunks(
    aggregate: Aggregator,
    votes: VoteWeights,
    codes: np.ndarray,
    class_count: int,
    tie_sums: np.ndarray | None,
    class_weights: np.ndarray | None,
    thread_count: int,
) -> np.ndarray:
    size = 64 + ELEMENTS_PER_VOTE // (codes.shape[1] + class_count)
    if len(codes) <= size or voting.has_many_classes(codes, class_count, tie_sums):
        return aggregate(votes, codes, class_count, tie_sums, class_weights)

    def compute_chunk(chunk: slice) -> np.ndarray:
        chunk_sums = None if tie_sums is None else tie_sums[chunk]
        return aggregate(votes.take_batch(chunk), codes[chunk], class_count, chunk_sums, class_weights)

    return np.concatenate(map_threaded(compute_chunk, make_slices(len(codes), size), thread_count))


def fit_knn(dataset: Dataset, params: KnnParams, thread_count: int = 1) -> KnnModel:
    """Return a model with its own copies of the matrix and of mutable `params`, so the caller may modify theirs."""
    return _add_class_weights(fit_search_model(dataset, params, thread_count))


def restore_knn(
    dataset: Dataset,
    params: KnnParams,
    feature_weights: np.ndarray | None,
    thread_count: int = 1,
    transform: MonotoneTransform | None = None,
) -> KnnModel:
    """Return the model with these resolved `feature_weights`. It references `dataset` without copying."""
    return _add_class_weights(restore_search_model(dataset, params, feature_weights, thread_count, transform))


def _add_class_weights(model: SearchModel) -> KnnModel:
    class_weights = compute_output_class_weights(model.params.class_weight, model.dataset)
    return KnnModel(model.dataset, model.neighbors, model.feature_weights, class_weights)


def compute_output_class_weights(class_weight: Any, dataset: Dataset) -> tuple[np.ndarray | None, ...]:
    """Return the class weights of each output. `class_weight` applies to all, unless it lists an entry for each."""
    targets = dataset.targets
    if class_weight is None:
        return (None,) * len(targets)
    per_output = class_weight if isinstance(class_weight, list) else [class_weight] * len(targets)
    if len(per_output) != len(targets):
        raise InputError(f"class_weight lists {len(per_output)} outputs, but y has {len(targets)}.")
    return tuple(
        compute_class_weights(weight, target.classes, target.sum_class_weights(dataset.sample_weight))
        for weight, target in zip(per_output, targets, strict=True)
    )
