"""The explanation of a k-NN prediction: neighbors, votes, and per-column contributions to the distance."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from nearleaf.data.table import ColumnType
from nearleaf.document import Bar, Block, Heading, Muted, Paragraph, Strong, Table, Text
from nearleaf.explanation.formatting import format_number, format_percentage
from nearleaf.explanation.predictions.base import MAX_CLASSES_SHOWN, Explanation, serialize_by_class
from nearleaf.explanation.predictions.ranking import NeighborRanking, rank_neighbors
from nearleaf.explanation.row_labels import get_row_identifier, get_row_name, get_row_number
from nearleaf.explanation.translator import Translator
from nearleaf.explanation.values import Query, decode_value, format_encoded_value, select_top_indices, to_json_label
from nearleaf.models.knn import KnnModel, VoteDetails
from nearleaf.neighbors.voting import KERNEL_WEIGHTS

MAX_ROWS_SHOWN = 40
MAX_COLUMNS_SHOWN = 20
MAX_COLUMNS_BEFORE_VOTE = 6  # with more feature columns, the vote column is placed before them to stay visible
MAX_CONTRIBUTION_ROWS = 10
MAX_TIES_NAMED = 6


@dataclass(frozen=True, eq=False, repr=False)
class KnnExplanation(Explanation):
    model: KnnModel
    vote_details: VoteDetails

    @cached_property
    def ranking(self) -> NeighborRanking:
        return rank_neighbors(self.model, self.query, self.vote_details)

    @property
    def vote_totals(self) -> np.ndarray:
        return self.vote_details.class_votes[self.query.index]

    def build_details(self) -> list[Block]:
        tr, shown_count = self.translator, min(self.ranking.voter_count, MAX_ROWS_SHOWN)
        return [
            Heading(tr("heading_vote"), 2),
            *self.build_vote_section(),
            Heading(tr("heading_neighbors"), 2),
            Paragraph(tr.join_sentences(self.describe_metric(), tr("rows_numbered"))),
            *self.build_neighbor_section(shown_count),
            Heading(tr("heading_contributions"), 2),
            *self._build_contribution_section(),
        ]

    def serialize_details(self) -> dict[str, Any]:
        ranking = self.ranking
        names = self._get_names(range(len(ranking.features)))
        return {
            "model": "knn",
            "k": int(self.model.params.n_neighbors),
            "metric": self._get_metric_name(),
            "scale": self.model.scale,
            "values": {name: self.query.get_value(j) for name, j in zip(names, ranking.features.tolist(), strict=True)},
            "neighbors": [self.serialize_neighbor(i) for i in range(ranking.voter_count)],
            **self.serialize_votes(),
            "shares": self.serialize_by_column(ranking.mean_contributions) if ranking.metric else None,
        }

    def serialize_votes(self) -> dict[str, Any]:
        serialize = partial(serialize_by_class, self.model.classes)
        ties = {"rows": serialize(self.ranking.unlisted_weights), "votes": serialize(self.ranking.unlisted_votes)}
        return {"unlisted_ties": ties, "votes": serialize(self.vote_totals)}

    def serialize_target(self, i: int) -> dict[str, Any]:
        return {"class": to_json_label(self.model.classes[self.ranking.codes[i]])}

    def serialize_neighbor(self, i: int) -> dict[str, Any]:
        ranking, dataset, distance = self.ranking, self.model.dataset, float(self.ranking.distances[i])
        features = [self.model.schema.features[j] for j in ranking.features.tolist()]
        return {
            "row": get_row_number(dataset, ranking.indices[i]),
            "identifier": get_row_identifier(dataset, ranking.indices[i]),
            **self.serialize_target(i),
            "distance": distance if np.isfinite(distance) else None,  # JSON has no infinity
            "counts_as": float(ranking.weights[i]),
            "vote": float(ranking.votes[i]),
            "values": {f.name: decode_value(f, value) for f, value in zip(features, ranking.values[i], strict=True)},
            "shares": self.serialize_by_column(ranking.contributions[i]) if ranking.metric else None,
        }

    def serialize_by_column(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self._get_names(range(len(values))), values.tolist(), strict=True))

    def describe_metric(self) -> Text:
        tr, model, metric = self.translator, self.model, self.model.metric
        name = tr(f"metric_{metric.name}", p=format_number(metric.p)) if metric else None
        scaled = model.scale is not None and (model.fitted_metric.column_metric.feature_scales != 1).any()
        has_numbers = not model.schema.category_counts.all() and len(self.ranking.features) > 0
        scale = "learned" if model.params.learns_metric else model.scale if scaled else "none"
        return tr.join_sentences(
            tr("metric_used", metric=name or tr("metric_other", name=self._get_metric_name())),
            tr(f"scale_{scale}") if has_numbers else None,
            tr("columns_weighted") if (model.fitted_metric.column_metric.feature_weights != 1).any() else None,
        )

    def build_vote_section(self) -> list[Block]:
        tr, totals = self.translator, self.vote_totals
        order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)].tolist()
        shown = [self.predicted_code, *(code for code in order if code != self.predicted_code)][:MAX_CLASSES_SHOWN]
        rows: list[list[Text]] = [
            [self.format_class(code), votes, tr.format_fixed(self.proba[code]), Bar(self.proba[code])]
            for code, votes in zip(shown, tr.format_aligned(totals[shown].tolist()), strict=True)
        ]
        if len(order) > len(shown):
            rest = [code for code in order if code not in shown]
            cells = tr.format_real(totals[rest].sum()), tr.format_fixed(self.proba[rest].sum())
            rows.append([tr.format_others("class", len(rest)), *cells, ""])
        header = [self.model.target or tr("class"), tr("votes"), tr("probability"), ""]
        return [Paragraph(self.describe_voting()), Table(header, rows, "lrrl", highlighted={0})]

    def build_neighbor_section(self, row_count: int) -> list[Block]:
        """Return the table of the query and its `row_count` nearest rows. Values equal to the query's are muted."""
        tr, ranking, dataset = self.translator, self.ranking, self.model.dataset
        indices, voter_count = ranking.indices[:row_count].tolist(), min(row_count, ranking.voter_count)

        def pad_cells(texts: list[str]) -> list[Text]:
            return ["", *texts, *[""] * (row_count - voter_count)]

        # Each table column is (header, alignment, cells), and cells[0] belongs to the query.
        numbers, names = ([str(name(dataset, row)) for row in indices] for name in (get_row_number, get_row_name))
        columns: list[tuple[Text, str, list[Text]]] = [(tr("row"), "l", [Strong(tr("query")), *numbers])]
        if dataset.identifiers is not None and names != numbers:
            columns.append((dataset.identifiers.name, "l", ["", *names]))
        key_count = len(columns)
        columns.append(self.build_target_column(row_count))
        columns.append((tr("distance"), "r", ["", *tr.format_aligned(ranking.distances[:row_count].tolist())]))
        if dataset.sample_weight is not None:
            columns.append((tr("counts_as"), "r", pad_cells([*map(tr.format_weight, ranking.weights[:voter_count])])))
        columns.append((tr("vote"), "r", pad_cells(tr.format_aligned(ranking.votes[:voter_count].tolist()))))
        values = [self._build_feature_column(column, row_count) for column in self.shown_columns]
        offset = key_count if len(values) <= MAX_COLUMNS_BEFORE_VOTE else len(columns)
        columns[offset:offset] = values

        header, align, cells = zip(*columns, strict=True)
        highlighted = range(1, 1 + voter_count) if voter_count < row_count else ()
        table = Table(header, [*zip(*cells, strict=True)], "".join(align), highlighted)
        hidden_weight = ranking.weights[voter_count:].sum() + ranking.unlisted_weights.sum()
        truncation_note = tr("voters_truncated", rows=tr.format_rows(hidden_weight)) if hidden_weight else None
        rounding = tr("ordered_by_rounding") if ranking.is_ordered_by_rounding(row_count + 1) else None
        return [table, *tr.build_footnote(truncation_note, self.describe_hidden_columns(), rounding)]

    def build_target_column(self, row_count: int) -> tuple[Text, str, list[Text]]:
        labels = map(self.format_class, self.ranking.codes[:row_count])
        return self.model.target or self.translator("class"), "l", ["", *labels]

    @cached_property
    def shown_columns(self) -> list[int]:
        """Indices into ranking.features of the MAX_COLUMNS_SHOWN columns that contribute most to the distance."""
        ranking = self.ranking
        differing = (ranking.values[: ranking.voter_count] != ranking.query_values).mean(axis=0)
        scores = ranking.mean_contributions if ranking.metric else differing
        return select_top_indices(scores, MAX_COLUMNS_SHOWN).tolist()

    def describe_hidden_columns(self) -> Text | None:
        tr, shown_count = self.translator, len(self.shown_columns)
        return tr.describe_truncation("columns_truncated", shown_count, len(self.model.schema)) if shown_count else None

    def _build_feature_column(self, column: int, row_count: int) -> tuple[Text, str, list[Text]]:
        ranking, j = self.ranking, int(self.ranking.features[column])
        feature, values = self.model.schema.features[j], ranking.values[:row_count, column]
        texts = [format_encoded_value(feature, value, self.translator) for value in values]
        same = values == ranking.query_values[column]
        shown = [Muted(text) if equal else text for text, equal in zip(texts, same, strict=True)]
        align = "r" if feature.type is ColumnType.NUMBER else "l"
        return feature.name, align, [Strong(self.query.format_value(j, self.translator)), *shown]

    def describe_voting(self) -> Text:
        tr, ranking, params = self.translator, self.ranking, self.model.params
        k, voting = params.n_neighbors, np.maximum(ranking.weights, ranking.weights > 0).sum()
        extra = voting + ranking.unlisted_weights.sum() - k if params.ties == "include" else 0
        weight_key = "votes_function" if callable(params.weights) else None
        if params.weights in KERNEL_WEIGHTS:
            weight_key = f"votes_{params.weights}"
        if params.weights == "distance":
            weight_key = "votes_by_distance" if ranking.distances[0] else "votes_at_zero"
        return tr.join_sentences(
            tr("voters_singular" if k == 1 else "voters_plural", k=f"{k:,}"),
            tr("ties_included", rows=tr.format_rows(k + extra)) if extra > 1e-6 else None,
            self._describe_excluded_ties(),
            weight_key and tr(weight_key),
            tr("votes_sample_weight") if self.model.dataset.sample_weight is not None else None,
            self.describe_class_weights(),
        )

    def _describe_excluded_ties(self) -> Text | None:
        tr, rows = self.translator, self.ranking.excluded_ties
        names = [tr("row_n", n=get_row_name(self.model.dataset, row)) for row in rows[:MAX_TIES_NAMED]]
        if len(rows) > len(names):
            names.append(tr("more_rows"))  # no count, since the ranking may hold only some of the ties
        return tr("ties_excluded", names=tr.format_list(names)) if names else None

    def describe_class_weights(self) -> Text | None:
        tr, ranking, class_weights = self.translator, self.ranking, self.model.class_weights[0]
        if class_weights is None:
            return None
        codes = np.union1d(ranking.codes[: ranking.voter_count], np.flatnonzero(ranking.unlisted_weights))
        if (self.vote_totals[class_weights == 0] > 0).any():
            return tr("class_weight_ignored")
        weights = [f"{self.format_class(code)} × {tr.format_real(class_weights[code])}" for code in codes]
        return tr("votes_class_weight", weights=tr.format_list(weights))

    def _build_contribution_section(self) -> list[Block]:
        tr, ranking = self.translator, self.ranking
        if ranking.metric is None:
            return [Paragraph(tr("contributions_unsupported"))]
        if not ranking.mean_contributions.any():
            return [Paragraph(tr("contributions_zero"))]
        row_count, metric = min(ranking.voter_count, MAX_CONTRIBUTION_ROWS), ranking.metric
        missing = np.isnan(ranking.query_point).any() or np.isnan(ranking.points[: ranking.voter_count]).any()
        suffix = metric.name if metric.name in ("euclidean", "minkowski", "chebyshev") else "linear"
        caption = tr.join_sentences(
            tr(f"contributions_{suffix}", p=format_number(metric.p)),
            tr.describe_truncation("contributions_truncated", row_count, ranking.voter_count),
            tr("missing_costs") if missing else None,
        )
        return [Paragraph(caption), self._build_contribution_table(row_count, metric.feature_weights)]

    def _build_contribution_table(self, row_count: int, weights: np.ndarray) -> Table:
        tr, ranking, is_weighted = self.translator, self.ranking, bool((weights != 1).any())

        def build_row(columns: list[int]) -> list[Text]:
            mean = ranking.mean_contributions[columns].sum()
            contributions = ranking.contributions[:row_count, columns].sum(axis=1)
            if len(columns) == 1:
                name, weight = self._get_names(columns)[0], tr.format_real(weights[columns[0]])
            else:
                name, weight = tr.format_plain("others", items=tr.format_quantity("column", len(columns))), ""
            cells = [format_percentage(fraction) if fraction else Muted("–") for fraction in contributions]
            return [name, *([weight] if is_weighted else []), format_percentage(mean), Bar(mean), *cells]

        contributing = [column for column in self.shown_columns if ranking.mean_contributions[column]]
        groups = [[column] for column in sorted(contributing, key=lambda column: -ranking.mean_contributions[column])]
        groups.append(np.delete(np.arange(len(ranking.features)), contributing).tolist())
        labels = [tr("row_n", n=str(get_row_number(self.model.dataset, row))) for row in ranking.indices[:row_count]]
        header = [tr("column"), *([tr("weight")] if is_weighted else []), tr("mean"), "", *labels]
        return Table(header, [build_row(columns) for columns in groups if columns], "lrrl" if is_weighted else "lrl")

    def _get_names(self, columns: Iterable[int]) -> list[str]:
        return [self.model.schema.names[j] for j in self.ranking.features[list(columns)].tolist()]

    def _get_metric_name(self) -> str:
        name = self.model.fitted_metric.spec.name
        return name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)


def explain_knn(model: KnnModel, queries: list[Query], tr: Translator, thread_count: int) -> list[Explanation]:
    details = model.compute_vote_details(queries[0].matrix, thread_count)
    return [KnnExplanation(model, query, details.probabilities[query.index], tr, details) for query in queries]
