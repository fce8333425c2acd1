"""The steps of a k-NN prediction: feature scales, distances, ranking and vote."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearleaf.document import Block, Document, Formula, Heading, Muted, Paragraph, Table, Text, Word, to_plain_text
from nearleaf.explanation.formatting import format_number
from nearleaf.explanation.predictions.base import MAX_CLASSES_SHOWN
from nearleaf.explanation.predictions.knn import MAX_ROWS_SHOWN, KnnExplanation
from nearleaf.explanation.row_labels import get_row_name
from nearleaf.explanation.steps.distance import MAX_TERMS_SHOWN, build_distance_formula

MIN_ROWS_LISTED = 10
EXTRA_ROWS_LISTED = 3
MAX_REPEATED_FORMULA_LENGTH = 110  # characters; above this, one formula is shown and then a table of terms


@dataclass(frozen=True, eq=False)
class KnnSteps:
    explanation: KnnExplanation

    def to_document(self) -> Document:
        explanation, tr = self.explanation, self.explanation.translator
        sections = [
            ("heading_scale", self._build_scale_section()),
            ("heading_distances", self._build_distance_section()),
            ("heading_ranking", [Paragraph(tr("ranking_rule")), *explanation.build_neighbor_section(self._row_count)]),
            ("heading_vote", [*self._build_vote_section(), explanation.build_summary()]),
        ]
        blocks: list[Block] = [Paragraph(self._describe_task()), Paragraph(Muted(tr("rounding")))]
        for number, (heading, body) in enumerate((section for section in sections if section[1]), 1):
            blocks += [Heading(tr("step", n=str(number), title=tr(heading))), *body]
        return Document(blocks, tr.format_plain("steps_title", method="k-NN"), tr.lang)

    def to_data(self) -> dict[str, Any]:
        explanation, ranking = self.explanation, self.explanation.ranking

        def serialize_neighbor(i: int) -> dict[str, Any]:
            finite = ranking.metric and np.isfinite(ranking.terms[i]).all()
            terms = explanation.serialize_by_column(ranking.terms[i]) if finite else None
            return explanation.serialize_neighbor(i) | {"terms": terms}

        columns = explanation.model.fitted_metric.column_metric
        return explanation.to_data() | {
            "divisors": explanation.serialize_by_column(columns.feature_scales[ranking.features]),
            "feature_weights": explanation.serialize_by_column(columns.feature_weights[ranking.features]),
            "ranking": [*map(serialize_neighbor, range(self._row_count))],
        }

    @cached_property
    def _row_count(self) -> int:
        """All rows up to MAX_ROWS_SHOWN, else the voters and EXTRA_ROWS_LISTED more."""
        ranking = self.explanation.ranking
        if len(ranking.model.dataset) <= MAX_ROWS_SHOWN:
            return len(ranking.indices)
        return min(max(ranking.voter_count + EXTRA_ROWS_LISTED, MIN_ROWS_LISTED), MAX_ROWS_SHOWN, len(ranking.indices))

    def _describe_task(self) -> Text:
        explanation, tr, model = self.explanation, self.explanation.translator, self.explanation.model
        features = explanation.ranking.features[explanation.shown_columns].tolist()
        values = [(model.schema.names[j], " = ", explanation.query.format_value(j, tr)) for j in features]
        rows = tr.format_quantity("training_row", len(model.dataset))
        query = tr("query_values", values=tr.join_items(values, len(model.schema))) if values else None
        return tr.join_sentences(tr("knn_task", rows=rows, k=int(model.params.n_neighbors)), query)

    def _build_scale_section(self) -> list[Block]:
        explanation, tr, model = self.explanation, self.explanation.translator, self.explanation.model
        features, columns = explanation.ranking.features[explanation.shown_columns], model.fitted_metric.column_metric
        header: list[Text] = [tr("column")]
        cells: list[list[Text]] = [[model.schema.names[j] for j in features]]
        rules = []
        if (columns.feature_scales != 1).any():
            scales = zip(columns.feature_scales[features], columns.is_categorical[features], strict=True)
            header.append(tr(f"scale_header_{model.scale}"))
            cells.append([Muted("–") if categorical else tr.format_real(scale) for scale, categorical in scales])
            rules.append(tr(f"scale_rule_{model.scale}"))
        if (columns.feature_weights != 1).any():
            header.append(tr("weight"))
            cells.append([*tr.format_aligned(columns.feature_weights[features].tolist())])
            rules.append(tr("weight_rule"))
        return [Paragraph(tr.join_sentences(*rules)), Table(header, [*zip(*cells, strict=True)])] if rules else []

    def _build_distance_section(self) -> list[Block]:
        explanation, tr, ranking = self.explanation, self.explanation.translator, self.explanation.ranking
        if ranking.metric is None:
            return [Paragraph(explanation.describe_metric())]
        dataset = explanation.model.dataset
        notice = tr.describe_truncation("distances_truncated", self._row_count, len(dataset))
        # A complete list is in input order, as in a manual solution.
        order = np.arange(self._row_count) if notice else np.argsort(ranking.indices)
        names = [get_row_name(dataset, row) for row in ranking.indices[order]]
        formulas = [build_distance_formula(ranking, i, name, tr) for i, name in zip(order, names, strict=True)]
        rules = Paragraph(tr.join_sentences(*self._describe_distance(), notice))
        max_length = max(len(to_plain_text(formula)) - len(name) for formula, name in zip(formulas, names, strict=True))
        are_short = max_length <= MAX_REPEATED_FORMULA_LENGTH and len(ranking.features) <= MAX_TERMS_SHOWN
        if are_short or ranking.metric.name in ("cosine", "hamming"):
            return [rules, *formulas]
        caption = Paragraph(tr.join_sentences(tr("terms_table"), explanation.describe_hidden_columns()))
        return [rules, formulas[0], caption, self._build_terms_table(order, names)]

    def _describe_distance(self) -> list[Text | None]:
        tr, ranking, metric = self.explanation.translator, self.explanation.ranking, self.explanation.ranking.metric
        assert metric
        schema, values = ranking.model.schema, ranking.points[: self._row_count]
        by_difference = metric.name != "hamming"
        return [
            self.explanation.describe_metric(),
            tr(f"rule_{metric.name}", p=format_number(metric.p)),
            tr("category_costs") if metric.is_categorical.any() and by_difference else None,
            tr("dates_in_days") if "date" in schema.column_types.values() and by_difference else None,
            tr("missing_costs") if np.isnan(values).any() or np.isnan(ranking.query_point).any() else None,
        ]

    def _build_terms_table(self, order: np.ndarray, names: list[str]) -> Table:
        explanation, tr, ranking = self.explanation, self.explanation.translator, self.explanation.ranking
        assert ranking.metric
        terms = ranking.terms[order]
        header: list[Text] = [explanation.model.schema.names[j] for j in ranking.features[explanation.shown_columns]]
        columns = [terms[:, column] for column in explanation.shown_columns]
        if len(columns) < len(ranking.features) and ranking.metric.name != "chebyshev":
            header.append(tr("other_columns"))
            columns.append(np.delete(terms, explanation.shown_columns, axis=1).sum(axis=1))
        if ranking.metric.name in ("euclidean", "minkowski"):
            header.append(tr("sum"))
            columns.append(terms.sum(axis=1))
        negligible = float(np.sort(terms.max(axis=1))[len(terms) // 2]) / 20
        cells = [tr.format_aligned(column.tolist(), negligible) for column in columns]
        cells.append(tr.format_aligned(ranking.distances[order].tolist()))
        return Table([tr("row"), *header, tr("distance")], [*zip(names, *cells, strict=True)])

    def _build_vote_section(self) -> list[Block]:
        explanation, ranking = self.explanation, self.explanation.ranking
        rule, table = explanation.build_vote_section()
        is_long = ranking.unlisted_weights.any() or ranking.voter_count > MAX_TERMS_SHOWN
        if is_long or (ranking.votes == ranking.weights).all():
            return [rule, table]
        codes = np.flatnonzero(explanation.vote_totals)[:MAX_CLASSES_SHOWN]
        return [rule, *map(self._build_vote_formula, codes), table]

    def _build_vote_formula(self, code: int) -> Formula:
        """Return the vote sum of class `code`, such as "Votes for Yes = 1/0.5 + 1/2 = 2.5"."""
        explanation, tr, ranking = self.explanation, self.explanation.translator, self.explanation.ranking
        mask = (ranking.codes == code) & (ranking.votes > 0)
        votes, distances = ranking.votes[mask], ranking.distances[mask]
        stages = [" + ".join(map(tr.format_real, votes)), tr.format_real(explanation.vote_totals[code])]
        if explanation.model.params.weights == "distance" and np.allclose(votes * distances, 1):
            stages.insert(0, " + ".join(f"1/{tr.format_real(distance)}" for distance in distances))
        name = Word(tr.format_plain("votes_for", label=explanation.format_class(code)))
        return Formula(name, *(f" = {stage}" for stage in dict.fromkeys(stages)))
