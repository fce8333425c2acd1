"""Add and remove training rows, with the results of a refit.

An update validates its input and returns a new immutable `UpdatedModel`, so a failure changes nothing, and a search in
progress keeps its version. The first query then derives the model. If the metric does not depend on the rows, that
model searches the segments with their existing indexes. Otherwise it is refitted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearleaf.data.dataset import Dataset, Task, find_categorical_indices, make_raw_dataset, make_weight_fields
from nearleaf.data.encoding import EncodingWarnings, encode_table, match_columns
from nearleaf.data.frames import to_table
from nearleaf.data.schema import Schema
from nearleaf.data.table import Matrix, Table
from nearleaf.errors import InputError, format_list
from nearleaf.models import row_updates
from nearleaf.models.fitted_metric import FittedMetric, check_metric_supports_data
from nearleaf.models.schema_updates import extend_schema, normalize_dataset, record_missing_values
from nearleaf.models.search import SearchModel, fit_search_model
from nearleaf.neighbors.index import Index
from nearleaf.neighbors.metrics.column_statistics import LocalRows, PartitionedRows, Summary
from nearleaf.neighbors.segments import Segment, SegmentedIndex, SegmentedRows
from nearleaf.runtime.locks import ProcessLock
from nearleaf.runtime.threads import resolve_thread_count


@dataclass(frozen=True, eq=False)
class UpdatedModel:
    """One version of a model's training rows."""

    template: SearchModel  # has the current dataset, whose matrix is a SegmentedRows, but an outdated index
    has_constant_metric: bool  # whether the template's metric is that of a refit
    _lock: ProcessLock = field(default_factory=ProcessLock, init=False)
    _derived: list[SearchModel] = field(default_factory=list, init=False)

    @classmethod
    def from_model(cls, model: "SearchModel | UpdatedModel") -> "UpdatedModel":
        """Return the version to apply the next update to."""
        if isinstance(model, UpdatedModel):
            return cls.from_model(model._derived[0]) if model._derived else model
        dataset, index = model.dataset, model.neighbors.index
        rows = index.rows if isinstance(index, SegmentedIndex) else SegmentedRows((Segment(dataset.matrix),))
        if isinstance(index, Index):
            rows.segments[0].index_cache.append(index)
        return cls(replace(model, dataset=replace(dataset, matrix=rows)), _has_constant_metric(model))

    def replace_vote_params(self, **changes: Any) -> "UpdatedModel":
        version = self.from_model(self)
        return replace(version, template=version.template.replace_vote_params(**changes))

    def add_rows(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        categorical_features: ArrayLike | None,
        task: Task,
        model_name: str,
        thread_count: int,
    ) -> "UpdatedModel":
        """Return the version with these rows appended. They get the next unused indices."""
        dataset, params, table = self.template.dataset, self.template.params, to_table(X, thread_count=thread_count)
        if params.metric == "precomputed":
            raise InputError("partial_fit does not support metric='precomputed'. Call fit on the larger matrix.")
        first_index, input_count = dataset.count_input_rows(), len(table)
        declared = _find_untyped_categorical_columns(dataset.schema, table, categorical_features, model_name)
        table, targets, weights, kept, numeric_target = make_raw_dataset(table, y, sample_weight, declared, task)
        indices = dataset.original_indices
        if indices is not None or kept is not None:
            added_indices = first_index + (np.arange(input_count) if kept is None else kept)
            indices = np.concatenate([np.arange(len(dataset)) if indices is None else indices, added_indices])
        changes: dict[str, Any] = {"original_indices": indices, "input_row_count": first_index + input_count}
        changes["targets"] = row_updates.append_labels(dataset.targets, targets)
        if not len(table):
            return self._replace_dataset(None, **changes)

        schema, old_rows = extend_schema(dataset.schema, table, dataset.matrix, model_name)
        rows = encode_table(
            schema, table, encoding_warnings=EncodingWarnings(), model_name=model_name, thread_count=thread_count
        )
        schema, base = record_missing_values(schema, rows, thread_count), dataset.matrix.segments[0].matrix
        if schema is not dataset.schema:
            if not isinstance(base, np.ndarray):
                raise InputError("A model of sparse rows needs complete rows, but X has missing values (NaN).")
            check_metric_supports_data(Dataset(schema, base), params)
        if dataset.numeric_target is not None and numeric_target is not None:
            changes["numeric_target"] = row_updates.append_values(dataset.numeric_target, numeric_target)
        if (identifiers := dataset.identifiers) is not None:
            column_index = table.find_column_index(identifiers.name)
            added = None if column_index is None else table.columns[column_index]
            changes["identifiers"] = row_updates.append_identifiers(identifiers, added, len(table))
        if (old_weights := dataset.get_raw_weights()) is not None or weights is not None:
            pairs = (old_weights, len(dataset)), (weights, len(table))
            weights = np.concatenate([np.ones(count) if values is None else values for values, count in pairs])
        return self._replace_dataset(weights, schema=schema, matrix=old_rows.add_rows(rows), **changes)

    def remove_rows(self, requested_indices: ArrayLike) -> "UpdatedModel":
        """Return the version without the rows that have these indices. The other rows keep theirs."""
        dataset = self.template.dataset
        indices = np.arange(len(dataset)) if dataset.original_indices is None else dataset.original_indices
        if not len(removed := _find_rows(indices, requested_indices, dataset.count_input_rows())):
            return self
        if len(removed) == len(dataset):
            raise InputError(f"Cannot remove all {len(dataset):,} rows: a model needs at least one. Call fit instead.")
        numeric_target, identifiers, weights = dataset.numeric_target, dataset.identifiers, dataset.get_raw_weights()
        return self._replace_dataset(
            None if weights is None else np.delete(weights, removed),
            matrix=dataset.matrix.remove_rows(removed),
            targets=tuple(row_updates.delete_labels(target, removed) for target in dataset.targets),
            numeric_target=numeric_target
            and replace(numeric_target, values=np.delete(numeric_target.values, removed, axis=0)),
            identifiers=None if identifiers is None else row_updates.delete_identifiers(identifiers, removed),
            original_indices=np.delete(indices, removed),
            input_row_count=dataset.count_input_rows(),
            removed_row_count=dataset.removed_row_count + len(removed),
        )

    def _replace_dataset(self, raw_weights: np.ndarray | None, **changes: Any) -> "UpdatedModel":
        """The weights are unchanged if `raw_weights` is None."""
        changes |= {} if raw_weights is None else make_weight_fields(raw_weights)
        template = self.template.replace_dataset(replace(self.template.dataset, **changes))
        return UpdatedModel(template, self.has_constant_metric and _has_constant_metric(template))

    @property
    def input_row_count(self) -> int:
        return self.template.input_row_count

    def get_query_model(self, n_jobs: int | None) -> SearchModel:
        """Return the model that searches and predicts. Its `dataset.matrix` may be a SegmentedRows."""
        if not self._derived:
            with self._lock.get_lock():
                if not self._derived:
                    model = (
                        self._index_segments()
                        if self.has_constant_metric
                        else self.refit_model(resolve_thread_count(n_jobs))
                    )
                    self._derived.append(model)
        return self._derived[0]

    def get_model(self, n_jobs: int | None) -> SearchModel:
        """Return the same model with a plain dataset, which holds no trace of the removed rows."""
        model = self.get_query_model(n_jobs)
        return replace(model, dataset=self._plain_dataset) if self.has_constant_metric else model

    def refit_model(self, thread_count: int) -> SearchModel:
        """Return the model with one index over one matrix."""
        dataset = normalize_dataset(self._plain_dataset, thread_count)
        fitted = fit_search_model(dataset, self.template.params, thread_count, copy=False)
        return replace(self.template, **{name: getattr(fitted, name) for name in SearchModel.__match_args__})

    @property
    def _plain_dataset(self) -> Dataset:
        dataset = self.template.dataset
        matrix, identifiers = dataset.matrix.matrix, row_updates.drop_unused_identifiers(dataset.identifiers)
        if self.template.params.metric == "precomputed" and dataset.original_indices is not None:
            matrix = row_updates.clear_unused_distances(matrix, dataset.original_indices)  # a row is also a column
        return replace(dataset, matrix=matrix, identifiers=identifiers)

    def _index_segments(self) -> SearchModel:
        dataset, neighbors = self.template.dataset, self.template.neighbors
        rows, algorithm = dataset.matrix, neighbors.params.algorithm

        def make_index(metric: FittedMetric, matrix: Matrix) -> Index:
            return metric.make_index(Dataset(dataset.schema, matrix), algorithm)

        detached = _attach_rows(neighbors.fitted_metric, None)
        metric = _attach_rows(detached, _LiveRows(rows, dataset.sample_weight))
        index = SegmentedIndex.from_cache(rows, lambda matrix: make_index(detached, matrix))
        return replace(self.template, neighbors=replace(neighbors, matrix=rows, fitted_metric=metric, index=index))


@dataclass(frozen=True, eq=False)
class _LiveRows:
    """The source of missing-value costs. It concatenates the segments only if a query has a missing value."""

    rows: SegmentedRows
    weights: np.ndarray | None

    @property
    def column_count(self) -> int:
        return self.rows.shape[1]

    def map_partitions(self, summarize: Callable[[np.ndarray, np.ndarray | None], Summary]) -> Sequence[Summary]:
        return LocalRows(self.rows.matrix, self.weights).map_partitions(summarize)


def _attach_rows(metric: FittedMetric, rows: PartitionedRows | None) -> FittedMetric:
    return replace(metric, column_metric=replace(metric.column_metric, training_rows=rows, missing_costs={}))


def _has_constant_metric(model: SearchModel) -> bool:
    """Return True if no distance between complete rows depends on which rows are in the training set."""
    schema, params = model.schema, model.params
    is_fitted_to_rows = model.scale is not None or isinstance(params.feature_weights, str) or bool(schema.categories)
    return model.fitted_metric.is_native and not is_fitted_to_rows and bool(schema.has_no_missing.all())


def _find_untyped_categorical_columns(
    schema: Schema, table: Table, categorical_features: ArrayLike | None, model_name: str
) -> list[int | None] | None:
    """Return the indices in `table` of the `categorical_features` that `schema` has as numeric, for lack of values."""
    if categorical_features is None:
        return None
    declared = find_categorical_indices(categorical_features, schema.input_names or schema.names)
    is_untyped = np.isin(schema.input_indices, declared) & (schema.category_counts == 0) & ~schema.has_no_missing
    if not (features := np.flatnonzero(is_untyped).tolist()):
        return None
    source_indices = match_columns(schema, table, None, model_name)
    return [j if source_indices is None else source_indices[j] for j in features]


def _find_rows(indices: np.ndarray, requested_indices: ArrayLike, input_row_count: int) -> np.ndarray:
    """Return the sorted offsets in `indices` of `requested_indices`, or raise InputError if one is absent."""
    requested = np.array(list(requested_indices) if isinstance(requested_indices, set) else requested_indices, ndmin=1)
    if requested.size and requested.dtype.kind not in "iu":
        hint = " For a mask, pass numpy.flatnonzero(mask)." if requested.dtype == bool else ""
        raise InputError(f"indices must hold integers, not {format_list(requested.ravel()[:3].tolist())}.{hint}")
    found = np.flatnonzero(indices == requested.item() if requested.size == 1 else np.isin(indices, requested))
    if len(unknown := np.setdiff1d(requested, indices[found])):
        raise InputError(
            f"There is no row with the index {format_list(unknown.tolist())} to remove. Indices run from 0 to "
            f"{input_row_count - 1}, without the rows that were removed or had sample_weight=0."
        )
    return found
