"""The explanation of a k-NN regression: the neighbors, their targets, and each one's weight in the mean."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from nearleaf.document import Bar, Block, Note, Paragraph, Strong, Table, Text
from nearleaf.errors import InputError
from nearleaf.explanation.formatting import format_percentage
from nearleaf.explanation.predictions.base import Explanation
from nearleaf.explanation.predictions.knn import MAX_CONTRIBUTION_ROWS, KnnExplanation
from nearleaf.explanation.row_labels import get_row_name
from nearleaf.explanation.translator import Translator
from nearleaf.explanation.values import Query
from nearleaf.models.knn import VoteDetails
from nearleaf.models.regression import RegressionModel
from nearleaf.neighbors.averaging import combine_tie_sums


@dataclass(frozen=True, eq=False, repr=False)
class RegressionExplanation(KnnExplanation):
    """`vote_details` treats all rows as one class."""

    model: RegressionModel  # type: ignore[assignment]
    value: float

    @property
    def prediction(self) -> float:
        return self.value

    @property
    def probabilities(self) -> NoReturn:
        raise AttributeError("A regressor's explanation has no probabilities.")

    @property
    def targets(self) -> np.ndarray:
        return self.model.numeric_target.values.ravel()[self.ranking.indices]

    def format_prediction(self) -> str:
        return self.translator.format_real(self.value)

    def build_summary(self) -> Note:
        text = f"{self.model.target} = {self.format_prediction()}" if self.model.target else self.format_prediction()
        return Note(self.translator("summary_mean", prediction=Strong(text)))

    def build_vote_section(self) -> list[Block]:
        """Return the table of the terms that sum to the prediction."""
        tr, ranking = self.translator, self.ranking
        count = min(ranking.voter_count, MAX_CONTRIBUTION_ROWS)
        names: list[Text] = [get_row_name(self.model.dataset, row) for row in ranking.indices[:count]]
        fractions, targets = ranking.votes[:count] / self.vote_totals[0], self.targets[:count]
        if ranking.votes[count:].any() or ranking.unlisted_votes.any():
            names.append(tr("more_rows"))
            fraction = (ranking.votes[count:].sum() + ranking.unlisted_votes[0]) / self.vote_totals[0]
            targets = np.append(targets, (self.value - fractions @ targets) / fraction)
            fractions = np.append(fractions, fraction)
        cells = (
            tr.format_aligned(targets.tolist()),
            fractions.tolist(),
            tr.format_aligned((fractions * targets).tolist()),
        )
        rows: list[list[Text]] = [
            [name, target, format_percentage(fraction), Bar(fraction), term]
            for name, target, fraction, term in zip(names, *cells, strict=True)
        ]
        header = [tr("row"), self.model.target or tr("target_value"), tr("weight"), "", tr("weighted_value")]
        return [Paragraph(self.describe_voting()), Table(header, rows, "lrrlr")]

    def build_target_column(self, row_count: int) -> tuple[Text, str, list[Text]]:
        values = self.translator.format_aligned(self.targets[:row_count].tolist())
        return self.model.target or self.translator("target_value"), "r", ["", *values]

    def serialize_prediction(self) -> dict[str, Any]:
        return {"prediction": self.value}

    def serialize_target(self, i: int) -> dict[str, Any]:
        return {"target": float(self.targets[i])}

    def serialize_votes(self) -> dict[str, Any]:
        rows, votes = self.ranking.unlisted_weights.item(), self.ranking.unlisted_votes.item()
        return {"unlisted_ties": {"rows": rows, "votes": votes}, "votes": self.vote_totals.item()}

    def describe_class_weights(self) -> None:
        return None


def explain_regression(
    model: RegressionModel, queries: list[Query], tr: Translator, thread_count: int
) -> list[Explanation]:
    if (output_count := model.numeric_target.values[0].size) > 1:
        raise InputError(f"This model has {output_count} outputs. To explain one, fit on that column of y alone.")
    means, (distances, indices, tie_sums), votes = model.predict_with_details(
        queries[0].matrix, slice(None), thread_count
    )
    totals, tie_weights, tie_votes = votes.neighbor_weights.sum(axis=1, keepdims=True), None, None
    if tie_sums is not None:
        tie_weights = combine_tie_sums(tie_sums)[:, :1]
        tie_votes = tie_weights * votes.tie_weights
        totals = totals + tie_votes
    details = VoteDetails(distances, indices, votes.neighbor_weights, tie_weights, tie_votes, totals, totals / totals)
    return [
        RegressionExplanation(model, query, details.probabilities[query.index], tr, details, means[query.index].item())
        for query in queries
    ]
