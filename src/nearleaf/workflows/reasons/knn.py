"""A k-NN model's reason for each row: the vote, and the columns that make the neighbors near."""

from functools import cache, cached_property

import numpy as np
import pyarrow.compute as pc

from nearleaf.explanation.translator import Translator
from nearleaf.io import arrow
from nearleaf.kernels.neighbors.distance import compute_scaled_differences
from nearleaf.kernels.simd.vector import LANES
from nearleaf.models.knn import KnnModel, VoteDetails
from nearleaf.runtime.threads import make_slices
from nearleaf.workflows.reasons.column import format_by_key

MAX_COLUMNS_NAMED = 3
MIN_RELATIVE_CONTRAST = 0.25  # of the row's largest contrast, for a column to be named
MAX_NEIGHBORS_COMPARED = 8
REFERENCE_ROW_COUNT = 32
ELEMENTS_PER_CHUNK = 1 << 18


class KnnReasons:
    """Reasons count the class `focus_code` or, if that is None, each row's predicted class."""

    def __init__(self, model: KnnModel, focus_code: int | None, tr: Translator) -> None:
        self._model, self._focus_code, self._tr = model, focus_code, tr
        self._get_reference_indices = cache(self._select_reference_indices)

    def predict_with_reasons(self, matrix: np.ndarray, thread_count: int) -> tuple[np.ndarray, arrow.Array]:
        """Return the class probabilities and the reasons of the encoded rows."""
        model = self._model
        details = model.compute_vote_details(matrix, thread_count)
        codes = model.decision.select_classes(details.probabilities)
        reasons = self._describe_votes(
            details, codes if self._focus_code is None else np.full_like(codes, self._focus_code)
        )
        if isinstance(model.dataset.matrix, np.ndarray) and model.params.metric != "precomputed":
            columns = format_by_key(self._format_columns, *self._select_columns(matrix, details.indices, codes).T)
            reasons = pc.binary_join_element_wise(reasons, columns, arrow.from_strings([""])[0])
        return details.probabilities, reasons

    def _describe_votes(self, details: VoteDetails, codes: np.ndarray) -> arrow.Array:
        rows, is_voter = np.arange(len(codes)), details.votes > 0
        totals = is_voter.sum(axis=1, dtype=np.float64)
        counts = (is_voter & (self._model.dataset.target.codes[details.indices] == codes[:, None])).sum(axis=1) * 1.0
        if details.tie_class_weights is not None and details.tie_votes is not None:
            tied_counts = details.tie_class_weights * (details.tie_votes > 0)
            totals, counts = totals + tied_counts.sum(axis=1), counts + tied_counts[rows, codes]
        percents = 100 * details.class_votes[rows, codes] / details.class_votes.sum(axis=1)
        keys = (np.nan_to_num(key).round().astype(np.int64) for key in (counts, totals, percents))
        return format_by_key(self._format_vote, codes, *keys)

    def _format_vote(self, code: int, count: int, total: int, percent: int) -> str:
        is_weighted = abs(percent * total - 100 * count) > total  # the vote differs from the count by over 1 point
        key = "reason_weighted_vote" if is_weighted else "reason_vote"
        fields = {"n": str(count), "total": str(total), "percent": f"{percent}%"}
        return self._tr.format_plain(key, label=str(self._model.classes[code]), **fields)

    def _select_columns(self, matrix: np.ndarray, neighbor_indices: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return 1 + the feature index of each row's columns of largest contrast, padded with 0.

        A contrast is the mean scaled difference from rows of other classes, less that from the row's neighbors.
        """
        selected = np.zeros((len(matrix), min(MAX_COLUMNS_NAMED, matrix.shape[1])), np.int64)
        chunk_size = 1 + ELEMENTS_PER_CHUNK // (REFERENCE_ROW_COUNT * LANES + matrix.shape[1])
        for chunk in make_slices(len(matrix), chunk_size):
            queries = self._model.fitted_metric.transform_rows(np.ascontiguousarray(matrix[chunk], np.float64))
            distinct_codes, inverse = np.unique(codes[chunk], return_inverse=True)
            references = np.array([*map(self._get_reference_indices, distinct_codes.tolist())])[inverse]
            near = self._compute_mean_differences(queries, neighbor_indices[chunk, :MAX_NEIGHBORS_COMPARED])
            with np.errstate(invalid="ignore"):
                contrasts = np.nan_to_num(self._compute_mean_differences(queries, references) - near)
            contrasts[np.isnan(matrix[chunk])] = 0
            order = np.argsort(-contrasts, axis=1, kind="stable")[:, :MAX_COLUMNS_NAMED]
            largest = np.take_along_axis(contrasts, order, axis=1)
            selected[chunk] = np.where(largest > MIN_RELATIVE_CONTRAST * largest[:, :1].clip(0), order + 1, 0)
        return selected

    @cached_property
    def _training_rows(self) -> np.ndarray:
        return self._model.fitted_metric.transform_rows(self._model.dataset.matrix)

    def _select_reference_indices(self, code: int) -> np.ndarray:
        """Return a fixed sample of the training rows whose class is not `code`, or of all rows if there are none."""
        codes = self._model.dataset.target.codes
        candidates = np.flatnonzero(codes != code) if (codes != code).any() else np.arange(len(codes))
        return np.resize(np.random.default_rng(0).permutation(candidates)[:REFERENCE_ROW_COUNT], REFERENCE_ROW_COUNT)

    def _compute_mean_differences(self, queries: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
        """Return, by query and feature, the mean scaled difference from that query's training rows in `row_indices`."""
        metric_params = self._model.fitted_metric.column_metric.get_kernel_params(queries)
        pair = self._training_rows, row_indices, queries, np.arange(len(queries))[:, None]
        with np.errstate(all="ignore"):
            starts = range(0, queries.shape[1], LANES)
            means = [compute_scaled_differences(metric_params, pair, j, False).mean(axis=2) for j in starts]
        return np.concatenate(means)[: queries.shape[1]].T

    def _format_columns(self, *keys: int) -> str:
        names = [self._model.schema.names[key - 1] for key in keys if key]
        return self._tr.format_plain("reason_columns", names=self._tr.format_list(names)) if names else ""
