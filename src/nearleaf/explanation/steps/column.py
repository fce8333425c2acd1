"""The steps for one column at one node: class counts, expected entropy, gain and, for C4.5, gain ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearleaf.data.schema import Feature
from nearleaf.data.table import ColumnType
from nearleaf.document import Block, Formula, Fraction, Heading, MathPart, Muted, Paragraph, Table, Text, Word
from nearleaf.document.inline import to_plain_text
from nearleaf.explanation.formatting import format_threshold, format_threshold_condition, format_value
from nearleaf.explanation.predictions.base import MAX_CLASSES_SHOWN, serialize_by_class
from nearleaf.explanation.steps.context import MAX_BRANCHES_SHOWN, TraceContext
from nearleaf.explanation.translator import Translator
from nearleaf.explanation.values import format_encoded_value, select_top_indices
from nearleaf.kernels.trees.arithmetic import GAIN_TOLERANCE, WEIGHT_TOLERANCE
from nearleaf.trees.trace import ColumnTrace, NodeTrace, RejectionReason, ThresholdCandidates

MAX_THRESHOLDS_SHOWN = 24
TOP_THRESHOLDS_SHOWN = 5
MAX_ENTROPY_TERMS = 4  # the entropy of a branch with more classes is shown without its formula
MAX_CELL_FORMULA_LENGTH = 44  # characters


def expand_entropy(counts: np.ndarray, tr: Translator) -> list[MathPart]:
    """Return the entropy formula for `counts`, such as −9/14 log₂ 9/14 − 5/14 log₂ 5/14."""
    present = counts[counts > 0]
    fractions = [Fraction(tr.format_weight(n), tr.format_weight(present.sum())) for n in present[:MAX_BRANCHES_SHOWN]]
    parts: list[MathPart] = [part for fraction in fractions for part in (" − ", fraction, " log₂ ", fraction)]
    return ["−", *parts[1:], " − …" if len(present) > len(fractions) else ""]


def build_formula(key: str, expression: Sequence[MathPart], result: float, tr: Translator) -> Formula:
    """Return "name = expression = result", where the name is the message formula_`key`."""
    return Formula(Word(tr.format_plain(f"formula_{key}")), " = ", *expression, f" = {tr.format_fixed(result)}")


@dataclass(frozen=True, eq=False)
class ColumnSteps:
    context: TraceContext
    node: NodeTrace
    column: ColumnTrace

    @property
    def feature(self) -> Feature:
        return self.context.model.schema.features[self.column.feature]

    @property
    def title(self) -> str:
        """The column's name, with its best threshold if it has one."""
        has_threshold = self.has_split and self.feature.type not in (ColumnType.CATEGORY, ColumnType.BOOLEAN)
        return self._format_branch(0) if has_threshold else self.feature.name

    @property
    def has_split(self) -> bool:
        return len(self.column.branches) > 1

    @property
    def has_ratio(self) -> bool:
        return self.column.split_information > 0 and self.column.rejection_reason is not RejectionReason.NO_GAIN

    def build_blocks(self) -> list[Block]:
        blocks: list[Block] = [Heading(self.feature.name, 2)]
        if self.column.candidates and self.feature.type is not ColumnType.BOOLEAN:
            blocks += self._build_threshold_section(self.column.candidates)
        return [*blocks, *self._build_count_section(), *self._build_gain_formulas(), *self._build_ratio_formulas()]

    def to_data(self) -> dict[str, Any]:
        column, classes, splits = self.column, self.context.model.classes, self.column.candidates
        branches = [
            {
                "branch": self._format_branch(branch),
                "counts": serialize_by_class(classes, column.get_class_weights(branch)),
                "entropy": float(column.entropies[branch]),
            }
            for branch in (self._shown if self.has_split else [])
        ]
        ratio_scores = {
            "penalty": float(column.penalty),
            "split_information": float(column.split_information),
            "gain_ratio": float(column.gain_ratio),
        }
        thresholds = splits and [
            {"threshold": float(splits.threshold[i]), "gain": float(splits.gain[i])} for i in _select_thresholds(splits)
        ]
        return {
            "column": self.feature.name,
            "threshold": splits and float(splits.threshold[splits.best_index]),
            "n_thresholds": splits and len(splits.threshold),
            "thresholds": thresholds,
            "n_branches": len(column.branches),
            "branches": branches,
            "missing": serialize_by_class(classes, column.missing_class_weights),
            "expected_entropy": float(column.expected_entropy),
            "gain": float(column.gain),
            **(ratio_scores if self.context.uses_gain_ratio else {}),
            "eligible": bool(column.is_eligible),
            "flaw": column.rejection_reason,
        }

    @cached_property
    def _order(self) -> np.ndarray:
        return self.context.order_branches(self.column.feature, self.column.branches)

    @cached_property
    def _shown(self) -> np.ndarray:
        return self._order[select_top_indices(self.column.branch_weights[self._order], MAX_BRANCHES_SHOWN)]

    def _format_branch(self, branch: int) -> str:
        if not (splits := self.column.candidates):
            return format_value(self.feature, self.column.branches[branch])
        i = splits.best_index
        bounds = splits.left_max[i], splits.right_min[i]
        return format_threshold_condition(self.feature, splits.threshold[i], *bounds, bool(branch))

    def _build_threshold_section(self, splits: ThresholdCandidates) -> list[Block]:
        tr, feature, shown = self.context.translator, self.feature, _select_thresholds(splits)
        rows = [
            [
                format_threshold(feature, splits.threshold[i], splits.left_max[i], splits.right_min[i]),
                *(format_encoded_value(feature, value, tr) for value in (splits.left_max[i], splits.right_min[i])),
                *map(tr.format_fixed, (splits.expected_entropy[i], splits.gain[i])),
                tr("best") if i == splits.best_index else "",
            ]
            for i in shown
        ]
        tie_count = np.count_nonzero(splits.gain >= splits.gain.max() - GAIN_TOLERANCE)
        min_weight = self.column.min_branch_weight
        rule = tr.join_sentences(
            tr("thresholds_tried", thresholds=tr.format_quantity("threshold", len(splits.gain))),
            tr(f"{self.context.model.params.strategy.threshold_rule}_threshold"),
            tr("thresholds_small", rows=tr.format_rows(min_weight)) if min_weight > 1 else None,
            tr("thresholds_tied") if tie_count > 1 else None,
            tr.describe_truncation("thresholds_truncated", len(shown), len(splits.gain)),
        )
        header = [*map(tr, ("threshold", "value_below", "value_above", "expected_entropy", "gain")), ""]
        return [Paragraph(rule), Table(header, rows, "rrrrrl", highlighted={shown.index(splits.best_index)})]

    def _build_count_section(self) -> list[Block]:
        """Return the table of class counts and entropy per branch. Long entropy formulas follow the table."""
        tr, column = self.context.translator, self.column
        present = np.flatnonzero(self.node.class_weight_sums)
        classes = present[select_top_indices(self.node.class_weight_sums[present], MAX_CLASSES_SHOWN)]
        has_others = len(classes) < len(present)
        weights = {branch: column.get_class_weights(branch) for branch in self._shown}
        formulas = {
            branch: Formula(*expand_entropy(counts, tr), f" = {self._format_entropy(branch)}")
            for branch, counts in weights.items()
            if 1 < np.count_nonzero(counts) <= MAX_ENTROPY_TERMS
        }
        in_table = all(len(to_plain_text(formula)) <= MAX_CELL_FORMULA_LENGTH for formula in formulas.values())

        def build_row(label: Text, counts: np.ndarray, entropy: Text = "") -> list[Text]:
            numbers = [counts.sum(), *counts[classes], *([np.delete(counts, classes).sum()] if has_others else [])]
            return [label, *(tr.format_weight(number) if number else Muted("0") for number in numbers), entropy]

        rows = []
        for branch, counts in weights.items():
            entropy: Text = formulas[branch] if in_table and branch in formulas else self._format_entropy(branch)
            rows.append(build_row(self._format_branch(branch), counts, entropy))
        if hidden_count := len(self._order) - len(self._shown):
            hidden = column.known_class_weights - sum(weights.values())
            hidden[hidden < WEIGHT_TOLERANCE] = 0
            rows.append(build_row(tr.format_others("branch", hidden_count), hidden))
        if column.missing_class_weights.any():
            rows.append(build_row(Muted(tr("missing_value")), column.missing_class_weights))
        labels = [*map(self.context.format_class, classes), *([tr("other_classes")] if has_others else [])]
        table = Table([tr("branch"), tr("rows"), *labels, tr("entropy")], rows)
        name = tr.format_plain("formula_entropy")
        below = [Formula(Word(name), "(", Word(self._format_branch(i)), ") = ", *formulas[i].parts) for i in formulas]
        return [table] if in_table else [table, *below]

    def _format_entropy(self, branch: int) -> str:
        is_impure = np.count_nonzero(self.column.get_class_weights(branch)) > 1
        return self.context.translator.format_fixed(self.column.entropies[branch]) if is_impure else "0"

    def _build_gain_formulas(self) -> list[Formula]:
        tr, column = self.context.translator, self.column
        known, total = map(tr.format_weight, (column.branch_weights.sum(), self.node.class_weight_sums.sum()))
        products: list[MathPart] = []
        for branch in self._shown:
            fraction = Fraction(tr.format_weight(column.branch_weights[branch]), known)
            products += [" + ", fraction, f" × {self._format_entropy(branch)}"]
        ellipsis = " + …" if len(self._shown) < len(self._order) else ""
        lines = [build_formula("expected_entropy", [*products[1:], ellipsis], column.expected_entropy, tr)]
        difference = f"{tr.format_fixed(column.known_entropy)} − {tr.format_fixed(column.expected_entropy)}"
        raw_gain = column.gain + column.penalty
        if column.missing_class_weights.any():
            known_entropy = expand_entropy(column.known_class_weights, tr)
            lines.insert(0, build_formula("known_entropy", known_entropy, column.known_entropy, tr))
            lines.append(build_formula("gain", [Fraction(known, total), f" × ({difference})"], raw_gain, tr))
        else:
            lines.append(build_formula("gain", [difference], raw_gain, tr))
        if column.penalty and column.candidates:
            minuend, penalty = tr.format_fixed(raw_gain), Fraction(f"log₂ {len(column.candidates.gain):,}", total)
            subtraction = f" = {minuend} − {tr.format_fixed(column.penalty)}"
            lines.append(build_formula("penalized_gain", [f"{minuend} − ", penalty, subtraction], column.gain, tr))
        return lines

    def _build_ratio_formulas(self) -> list[Block]:
        tr, column = self.context.translator, self.column
        if not self.context.uses_gain_ratio or not self.has_ratio:
            return []
        sizes = np.append(column.branch_weights[self._order], column.missing_class_weights.sum())
        ratio = Fraction(tr.format_fixed(column.gain), tr.format_fixed(column.split_information))
        return [
            build_formula("split_information", expand_entropy(sizes, tr), column.split_information, tr),
            build_formula("gain_ratio", [ratio], column.gain_ratio, tr),
        ]


def _select_thresholds(splits: ThresholdCandidates) -> list[int]:
    if len(splits.gain) <= MAX_THRESHOLDS_SHOWN:
        return [*range(len(splits.gain))]
    return sorted({int(splits.best_index), *select_top_indices(splits.gain, TOP_THRESHOLDS_SHOWN).tolist()})
