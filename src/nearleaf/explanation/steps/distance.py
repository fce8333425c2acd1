"""Expansion of one distance into a formula, from the feature values to the result."""

from itertools import groupby

import numpy as np

from nearleaf.data.table import ColumnType
from nearleaf.document import Exponent, Formula, Fraction, MathPart, Root, Word
from nearleaf.explanation.formatting import TEMPORAL_TYPES, format_number
from nearleaf.explanation.predictions.ranking import NeighborRanking
from nearleaf.explanation.translator import Translator
from nearleaf.explanation.values import restore_float32

MAX_TERMS_SHOWN = 12

Expression = list[MathPart]


def build_distance_formula(ranking: NeighborRanking, i: int, name: str, tr: Translator) -> Formula:
    """Return the formula for neighbor `i`: d(3) = √((3 − 18)² + (104 − 90)²) = √(225 + 196) = √421 = 20.518."""
    assert ranking.metric
    stages = _expand_cosine(ranking, i, tr) if ranking.metric.name == "cosine" else _expand_terms(ranking, i, tr)
    stages.append([tr.format_real(ranking.distances[i])])
    parts: Expression = ["d(", Word(name), ")"]
    for stage, _ in groupby(stages):  # drops consecutive duplicates
        parts += [" = ", *stage]
    return Formula(*parts)


def _expand_terms(ranking: NeighborRanking, i: int, tr: Translator) -> list[Expression]:
    metric, terms = ranking.metric, ranking.terms[i]
    assert metric
    columns = range(min(len(terms), MAX_TERMS_SHOWN))
    separator = ", " if metric.name == "chebyshev" else " + "
    ellipsis = f"{separator}…" if len(terms) > len(columns) else ""

    def join_terms(items: list[Expression]) -> Expression:
        _, *parts = (part for item in items for part in (separator, *item))
        return _merge_strings([*parts, ellipsis])

    if metric.name == "hamming":
        differs = ranking.values[i] != ranking.query_values
        costs = join_terms([[tr.format_real(metric.feature_multipliers[j] * differs[j])] for j in columns])
        return [["(", *costs, f")/{tr.format_real(metric.feature_multipliers.sum())}"]]
    expanded = join_terms([_expand_term(ranking, i, j, tr) for j in columns])
    with np.errstate(over="ignore"):
        total = terms.sum()
    sums = [expanded]
    if np.isfinite(total) and (total or not ranking.distances[i]):  # else the terms overflowed or underflowed
        sums += [join_terms([[tr.format_real(terms[j])] for j in columns]), [tr.format_real(total)]]
    if metric.name == "euclidean":
        return [[Root(str(stage[0]))] for stage in sums]
    if metric.name == "minkowski":
        return [["(", *stage, ")", Exponent(f"1/{format_number(metric.p)}")] for stage in sums]
    return [["max(", *stage, ")"] for stage in sums[:2]] if metric.name == "chebyshev" else sums


def _expand_term(ranking: NeighborRanking, i: int, j: int, tr: Translator) -> Expression:
    """Return the expression for column `j` of neighbor `i`. A categorical or missing value gives a constant."""
    metric, value, query_value = ranking.metric, ranking.points[i, j], ranking.query_point[j]
    assert metric
    if metric.is_categorical[j] or np.isnan(value) or np.isnan(query_value):
        return [tr.format_real(ranking.terms[i, j])]
    if ranking.model.params.learns_metric:
        difference = f"{tr.format_real(value)} − {tr.format_real(query_value)}"
    elif ranking.model.schema.column_types.get(ranking.features[j]) in (*TEMPORAL_TYPES, ColumnType.ORDERED):
        difference = tr.format_real(abs(value - query_value))
    else:
        difference = f"{_format_signed(value)} − {_format_operand(query_value)}"
    weight, scale = metric.feature_weights[j], metric.feature_scales[j]
    unscaled = f"({difference})" if metric.name == "euclidean" else f"|{difference}|"
    scaled = unscaled if scale == 1 else f"{unscaled}/{tr.format_real(scale)}"
    scaled = scaled if weight == 1 else f"{tr.format_real(weight)} × {scaled}"
    base = scaled if scaled == unscaled else f"({scaled})"
    if metric.name == "euclidean":
        return [f"{base}²"]
    return [base, Exponent(format_number(metric.p))] if metric.name == "minkowski" else [scaled]


def _expand_cosine(ranking: NeighborRanking, i: int, tr: Translator) -> list[Expression]:
    """Return the textbook formula. The metric computes the same distance with less rounding error."""
    assert ranking.metric
    with np.errstate(all="ignore"):
        row, query = np.array([ranking.values[i], ranking.query_values]) * ranking.metric.feature_multipliers
        product, norms = row @ query, np.linalg.norm([row, query], axis=1)
    if not (np.isfinite(norms).all() and norms.all()):
        return []
    return [["1 − ", Fraction(tr.format_real(product), " × ".join(map(tr.format_real, norms)))]]


def _merge_strings(parts: Expression) -> Expression:
    """Concatenate adjacent strings in `parts`."""
    runs = groupby(parts, lambda part: isinstance(part, str))
    return [part for is_text, run in runs for part in (["".join(map(str, run))] if is_text else run)]


def _format_signed(number: float) -> str:
    return ("−" if number < 0 else "") + format_number(restore_float32(abs(number)))


def _format_operand(number: float) -> str:
    return f"({_format_signed(number)})" if number < 0 else _format_signed(number)
