"""The result of a hyperparameter search."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

ParamsT = TypeVar("ParamsT")

SCORE_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class SearchResult(Generic[ParamsT]):
    params: ParamsT  # of the best candidate
    score: float  # its mean validation score
    cv_results: dict[str, Any]  # in the layout of scikit-learn's cv_results_
    validation_row_count: int
    validation_indices: np.ndarray | None = None  # the rows of the dataset that scored the best candidate
    validation_probabilities: np.ndarray | None = None  # its held-out probabilities, one row for each of those


def build_cv_results(
    candidates: Sequence[Mapping[str, Any]], names: Sequence[str], fold_scores: Iterable[np.ndarray], order: np.ndarray
) -> dict[str, Any]:
    """Return the entries of `cv_results_` that all searches share.

    `names` are the tuned parameters. `fold_scores` has one array per fold, with one score per candidate. `order` holds
    the candidates' indices, best first.
    """
    return {
        "params": [{name: candidate[name] for name in names} for candidate in candidates],
        **{f"param_{name}": np.fromiter((candidate[name] for candidate in candidates), object) for name in names},
        **{f"split{fold}_test_score": scores for fold, scores in enumerate(fold_scores)},
        "rank_test_score": np.argsort(order) + 1,
    }
