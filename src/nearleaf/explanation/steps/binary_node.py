"""The step for one node of a CART tree: its impurity, each column's candidate splits, and the choice."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearleaf.document import Block, Fraction, Heading, MathPart, Paragraph, Strong, Table, Text
from nearleaf.explanation.formatting import MISSING_SUFFIX, format_subset_comparison, format_threshold_condition
from nearleaf.explanation.outline import translate_condition
from nearleaf.explanation.predictions.base import serialize_by_class
from nearleaf.explanation.steps.column import TOP_THRESHOLDS_SHOWN, build_formula, expand_entropy
from nearleaf.explanation.steps.context import MAX_BRANCHES_SHOWN
from nearleaf.explanation.steps.node import MAX_COLUMNS_COMPARED, MAX_COLUMNS_EXPANDED, TOP_COLUMNS_EXPANDED, NodeSteps
from nearleaf.explanation.values import select_top_indices
from nearleaf.trees.binary_trace import BinaryCandidates, BinaryNodeTrace

MAX_CANDIDATES_SHOWN = 24


@dataclass(frozen=True, eq=False)
class BinaryNodeSteps(NodeSteps):
    node: BinaryNodeTrace

    @property
    def _impurity_name(self) -> str:
        return "gini" if self.context.model.params.strategy.criterion == "gini" else "entropy"

    def _build_score_blocks(self) -> list[Block]:
        tr, node = self.context.translator, self.node
        blocks: list[Block] = [
            build_formula(self._impurity_name, self._expand_impurity(node.class_weight_sums), node.entropy, tr)
        ]
        if not (columns := list(node.candidates)):
            return blocks
        if len(columns) > MAX_COLUMNS_EXPANDED:
            blocks += tr.build_footnote(tr("formulas_truncated", n=TOP_COLUMNS_EXPANDED, total=len(columns)))
            columns = self._select_best(TOP_COLUMNS_EXPANDED)
        blocks += [block for column in columns for block in self._build_column_blocks(column)]
        return [*blocks, Heading(tr("heading_choice"), 2), *self._build_comparison()]

    def _serialize_scores(self) -> dict[str, Any]:
        return {self._impurity_name: self.node.entropy, "columns": [*map(self._serialize_column, self.node.candidates)]}

    def _serialize_column(self, column: BinaryCandidates) -> dict[str, Any]:
        def serialize_split(index: int) -> dict[str, Any]:
            branches = [
                {
                    "condition": self._format_side(column, index, side),
                    "counts": serialize_by_class(self.context.model.classes, column.class_weights[index, side]),
                    self._impurity_name: float(column.impurities[index, side]),
                }
                for side in (0, 1)
            ]
            weighted = float(column.weighted_impurities[index])
            return {
                "branches": branches,
                f"weighted_{self._impurity_name}": weighted,
                "gain": self.node.entropy - weighted,
            }

        return {
            "column": self.context.get_name(column.feature),
            **serialize_split(column.best_index),
            "penalty": column.penalty,
            "n_splits": len(column.stops),
            "splits": [*map(serialize_split, _select_splits(column))],
        }

    def _select_best(self, max_count: int) -> list[BinaryCandidates]:
        columns = self.node.candidates
        scores = [
            (c.feature == self.node.best_feature) - c.weighted_impurities[c.best_index] - c.penalty for c in columns
        ]
        return [columns[i] for i in select_top_indices(np.array(scores), max_count)]

    def _expand_impurity(self, counts: np.ndarray) -> list[MathPart]:
        """Return the formula for `counts`, such as 1 − (9/14)² − (5/14)²."""
        tr, present = self.context.translator, counts[counts > 0]
        if self._impurity_name == "entropy":
            return expand_entropy(counts, tr)
        fractions = [
            Fraction(tr.format_weight(n), tr.format_weight(present.sum())) for n in present[:MAX_BRANCHES_SHOWN]
        ]
        parts: list[MathPart] = [part for fraction in fractions for part in (" − (", fraction, ")²")]
        return ["1", *parts, " − …" if len(present) > len(fractions) else ""]

    def _format_side(self, column: BinaryCandidates, index: int, side: int) -> str:
        feature, values = self.context.model.schema.features[column.feature], column.values
        left = values[list(column.subsets[index])] if column.subsets else values[: column.stops[index]]
        left, has_missing = left[~np.isnan(left)], bool(np.isnan(values[-1]))
        if has_missing and len(left) == len(values) - 1:
            return f"{feature.name} is missing" if side else f"{feature.name} is not missing"
        if column.subsets:
            condition = " ".join(
                (feature.name, *format_subset_comparison(feature, left.astype(int).tolist(), bool(side)))
            )
        else:
            low, high = left[-1], values[len(left)]
            condition = format_threshold_condition(feature, low / 2 + high / 2, low, high, bool(side))
        return condition + (MISSING_SUFFIX if has_missing and column.is_missing_left[index] != side else "")

    def _translate_side(self, column: BinaryCandidates, index: int, side: int = 0) -> str:
        return translate_condition(self._format_side(column, index, side), self.context.translator)

    def _build_column_blocks(self, column: BinaryCandidates) -> list[Block]:
        tr, name, best, shown = self.context.translator, self._impurity_name, column.best_index, _select_splits(column)
        blocks: list[Block] = [Heading(self.context.get_name(column.feature), 2)]
        if len(column.stops) > 1:
            rows: list[list[Text]] = [
                [
                    self._translate_side(column, i),
                    *map(self._format_counts, column.class_weights[i]),
                    tr.format_fixed(column.weighted_impurities[i]),
                    tr("best") if i == best else "",
                ]
                for i in shown
            ]
            header = [*map(tr, ("split", "side_true", "side_false", f"weighted_{name}")), ""]
            blocks.append(Table(header, rows, "lllrl", highlighted={shown.index(best)}))
            blocks += tr.build_footnote(tr.describe_truncation("splits_truncated", len(shown), len(column.stops)))
        products: list[MathPart] = []
        for side, (counts, impurity) in enumerate(
            zip(column.class_weights[best], column.impurities[best], strict=True)
        ):
            line = tr(
                "branch_line", condition=self._translate_side(column, best, side), outcome=self._format_counts(counts)
            )
            blocks += [Paragraph(line), build_formula(name, self._expand_impurity(counts), impurity, tr)]
            fraction = Fraction(*map(tr.format_weight, (counts.sum(), self.node.class_weight_sums.sum())))
            products += [" + ", fraction, f" × {tr.format_fixed(impurity)}"]
        return [*blocks, build_formula(f"weighted_{name}", products[1:], column.weighted_impurities[best], tr)]

    def _build_comparison(self) -> list[Block]:
        tr, node, columns = self.context.translator, self.node, self._select_best(MAX_COLUMNS_COMPARED)
        is_penalized = self.context.model.params.strategy.penalize_thresholds

        def build_row(column: BinaryCandidates) -> list[Text]:
            weighted = column.weighted_impurities[column.best_index]
            scores = [weighted, node.entropy - weighted, *([column.penalty] if is_penalized else [])]
            status = (
                tr("chosen")
                if column.feature == node.best_feature
                else tr("tied")
                if column.feature in node.tied_features
                else ""
            )
            return [self._translate_side(column, column.best_index), *map(tr.format_fixed, scores), status]

        keys = ["split", f"weighted_{self._impurity_name}", "decrease", *(["penalty"] if is_penalized else [])]
        highlighted = {i for i, column in enumerate(columns) if column.feature == node.best_feature}
        table = Table([*map(tr, keys), ""], [*map(build_row, columns)], "l" + "r" * (len(keys) - 1) + "l", highlighted)
        return [
            table,
            *tr.build_footnote(tr.describe_truncation("comparison_truncated", len(columns), len(node.candidates))),
        ]

    def _describe_split(self, feature: int) -> Text:
        tr, column = self.context.translator, next(c for c in self.node.candidates if c.feature == feature)
        score = tr.format_fixed(self.node.entropy - column.weighted_impurities[column.best_index] - column.penalty)
        names = tr.format_list([*map(self.context.get_name, (feature, *self.node.tied_features))])
        split = Strong(self._translate_side(column, column.best_index))
        return tr("cart_tie" if self.node.tied_features else "cart_best", split=split, score=score, names=names)


def _select_splits(column: BinaryCandidates) -> list[int]:
    if len(column.stops) <= MAX_CANDIDATES_SHOWN:
        return [*range(len(column.stops))]
    return sorted({column.best_index, *select_top_indices(-column.weighted_impurities, TOP_THRESHOLDS_SHOWN).tolist()})
