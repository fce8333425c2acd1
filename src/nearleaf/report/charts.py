"""SVG charts: ROC and calibration curves, and a k-NN model's accuracy by k and map of the classes."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from nearleaf.document import Figure, Text, svg, to_plain_text
from nearleaf.document.svg import MUTED_OPACITY, estimate_text_width, get_class_color, render_element, render_label
from nearleaf.explanation.translator import Translator
from nearleaf.model_selection.curves import RankingCurves
from nearleaf.model_selection.intervals import compute_rate_margin
from nearleaf.report.contours import find_dense_regions
from nearleaf.report.projection import Projection2D

WIDTH = 420  # readable on a phone
RIGHT, TOP, BOTTOM = WIDTH - 20, 8, 290
ACCENT_COLOR = "#2f8f6b"
MAX_CLASSES_DRAWN = 10
CONTOUR_FRACTIONS = (0.85, 0.55, 0.25)
LINE_STYLE = {"fill": "none", "stroke": ACCENT_COLOR, "stroke_width": 2, "stroke_linejoin": "round"}
MIN_CALIBRATION_RANGE = 0.02

Ticks = Mapping[float, str]  # labels by normalized position, from 0 to 1


class _Axes:
    """The axes of a chart. Normalized positions run from 0 to 1, rightward and upward."""

    def __init__(self, x_ticks: Ticks, y_ticks: Ticks, titles: Sequence[str]) -> None:
        self.left = 30 + max(map(estimate_text_width, y_ticks.values()), default=-4)
        self.label_baseline = BOTTOM + (40 if x_ticks else 20)
        tick_style = {"fill_opacity": MUTED_OPACITY, "font_size": 12}
        y_title_transform = f"translate(14 {self.to_y_pixel(0.5)}) rotate(-90)"
        grid = "".join(f"M{self.left:.1f} {self.to_y_pixel(position):.1f}H{RIGHT}" for position in y_ticks)
        box = f"M{self.left:.1f} {TOP}V{BOTTOM}H{RIGHT}V{TOP}z"
        self.elements = [
            render_element("path", d=grid + box, fill="none", stroke="currentColor", stroke_opacity=0.14),
            *(
                render_label(text, self.to_x_pixel(position), BOTTOM + 17, text_anchor="middle", **tick_style)
                for position, text in x_ticks.items()
            ),
            *(
                render_label(text, self.left - 6, self.to_y_pixel(position) + 4, text_anchor="end", **tick_style)
                for position, text in y_ticks.items()
            ),
            render_label(titles[0], self.to_x_pixel(0.5), self.label_baseline, text_anchor="middle"),
            render_label(titles[1], 0, 0, text_anchor="middle", transform=y_title_transform),
        ]

    def to_x_pixel(self, position: float) -> float:
        return float(self.left + position * (RIGHT - self.left))

    def to_y_pixel(self, position: float) -> float:
        return float(BOTTOM - position * (BOTTOM - TOP))

    def format_path(self, points: np.ndarray) -> str:
        return "M" + " ".join(f"{self.to_x_pixel(x):.1f},{self.to_y_pixel(y):.1f}" for x, y in points.tolist())

    def render_markers(self, points: np.ndarray, **style: object) -> list[str]:
        pixels = ((self.to_x_pixel(x), self.to_y_pixel(y)) for x, y in points.tolist())
        return [render_element("circle", cx=x, cy=y, **style) for x, y in pixels]

    def render_chart(self, description: str, bottom: float) -> str:
        return svg.render_svg(WIDTH, bottom + 8, self.elements, description)


def build_chart_figure(title: Text, chart: str, caption: Text) -> Figure:
    """Return a figure that contains its title, so that two figures can be laid out side by side."""
    return Figure(f'<div class="nl-chart"><h3>{svg.escape_text(to_plain_text(title))}</h3>{chart}</div>', caption)


def render_roc_chart(curves: RankingCurves, operating_point: tuple[float, float], tr: Translator) -> str:
    axes, points = _make_rate_axes(1, tr.format_plain("roc_x"), tr.format_plain("roc_y")), np.array(curves.roc)
    area = axes.format_path(np.vstack([points, [1, 0]]))
    axes.elements += [
        render_element("path", d=f"{area}z", fill=ACCENT_COLOR, fill_opacity=0.1),
        render_element("path", d=axes.format_path(points), **LINE_STYLE),
        *axes.render_markers(np.array([operating_point]), r=5),
    ]
    return axes.render_chart(tr.format_plain("roc_title"), axes.label_baseline)


def render_calibration_chart(curves: RankingCurves, tr: Translator) -> str:
    """Return each bin's observed rate against its mean probability. Both axes end just above the largest of them."""
    points = np.array([entry[:2] for entry in curves.calibration])
    limit = min(1.0, max(1.15 * float(points.max()), MIN_CALIBRATION_RANGE))
    axes = _make_rate_axes(limit, tr.format_plain("calibration_x"), tr.format_plain("calibration_y"))
    for probability, rate, row_count in curves.calibration:
        margin = compute_rate_margin(rate, row_count)
        bar = (np.array([[probability, rate - margin], [probability, rate + margin]]) / limit).clip(0, 1)
        axes.elements.append(render_element("path", d=axes.format_path(bar), stroke_opacity=0.4, **LINE_STYLE))
    axes.elements += axes.render_markers(points / limit, r=4, fill=ACCENT_COLOR)
    return axes.render_chart(tr.format_plain("calibration_title"), axes.label_baseline)


def _make_rate_axes(limit: float, x_title: str, y_title: str) -> _Axes:
    """Return two axes of percentages from 0 to `limit`, with a dashed diagonal."""
    ticks = {tick / limit: f"{100 * tick:g}%" for tick in _compute_ticks(0, limit)}
    axes = _Axes(ticks, ticks, (x_title, y_title))
    diagonal = axes.format_path(np.array([[0, 0], [1, 1]]))
    style = {"stroke": "currentColor", "stroke_opacity": 0.5, "stroke_dasharray": "4 4"}
    axes.elements.append(render_element("path", d=diagonal, **style))
    return axes


def render_accuracy_chart(curve: Mapping[int, float], n_neighbors: int, tr: Translator) -> str:
    """Return a chart of `curve`, the accuracy by ascending k, on a logarithmic x axis with `n_neighbors` marked."""
    k_values, scores, max_k = np.array(list(curve)), np.array(list(curve.values())), max(*curve, n_neighbors, 2)
    margin = max(0.15 * np.ptp(scores), 0.03 - np.ptp(scores) / 2)  # a minimum y range avoids magnifying noise
    low, high = scores.min() - margin, scores.max() + margin

    def to_position(k: np.ndarray | int) -> np.ndarray:
        return 0.04 + 0.92 * np.log(k) / math.log(max_k)

    k_ticks = [k * 10**power for power in range(7) for k in ((1, 2, 5) if max_k <= 500 else (1,))]
    axes = _Axes(
        {float(to_position(k)): f"{k:,}" for k in k_ticks if k <= max_k},
        {(tick - low) / (high - low): f"{100 * tick:g}%" for tick in _compute_ticks(low, high) if 0 <= tick < 1.0001},
        (tr.format_plain("k_chart_x"), tr.format_plain("k_chart_y")),
    )
    points = np.column_stack([to_position(k_values), (scores - low) / (high - low)])
    x = axes.to_x_pixel(float(to_position(n_neighbors)))
    label = tr.format_plain("k_chart_marker", k=n_neighbors)
    label_position = {"x": x + 7, "text_anchor": "start"} if x < WIDTH / 2 else {"x": x - 7, "text_anchor": "end"}
    axes.elements += [
        render_element("path", d=f"M{x:.1f} {TOP}V{BOTTOM}", stroke="currentColor", stroke_dasharray="3 3"),
        render_element("text", label, y=BOTTOM - 8, font_weight="bold", **label_position),
        render_element("path", d=axes.format_path(points), **LINE_STYLE),
        *axes.render_markers(points, r=2.5, fill=ACCENT_COLOR),
    ]
    return axes.render_chart(tr.format_plain("k_chart_title"), axes.label_baseline)


def render_class_map(projection: Projection2D, names: Sequence[str], show_rows: bool, tr: Translator) -> str:
    """Return density contours of the most frequent classes. The axis ranges exclude outliers."""
    low, high = np.percentile(projection.points, [1, 99], axis=0)
    span = np.where(high > low, high - low, np.maximum(np.ptp(projection.points, axis=0), np.abs(high) / 10))
    span = 1.3 * np.where(span > 0, span, 1)
    low = (low + high - span) / 2
    points = (projection.points - low) / span
    x_ticks, y_ticks = (
        {
            (tick - start) / size: f"{tick:,.10g}"
            for tick in _compute_ticks(start, start + size)
            if projection.has_original_units
        }
        for start, size in zip(low.tolist(), span.tolist(), strict=True)
    )
    titles = [
        tr.format_plain("class_map_axis", name=name) if name and not projection.has_original_units else name
        for name in projection.axis_columns
    ]
    axes, counts = _Axes(x_ticks, y_ticks, titles), np.bincount(projection.codes)
    drawn_codes = np.argsort(-counts, kind="stable")[: min(MAX_CLASSES_DRAWN, np.count_nonzero(counts))].tolist()
    legend_labels = {}
    for code in drawn_codes:
        color, class_points = get_class_color(code), points[projection.codes == code]
        regions = [loops for loops in find_dense_regions(class_points, CONTOUR_FRACTIONS) if loops]
        for level, loops in enumerate(regions):
            outline = "".join(f"{axes.format_path(loop.clip(0, 1))}z" for loop in loops)
            style = {"fill": color, "fill_opacity": 0.2, "fill_rule": "evenodd", "stroke": "none" if level else color}
            axes.elements.append(render_element("path", d=outline, **style))
        if show_rows:
            is_visible = ((class_points > 0) & (class_points < 1)).all(axis=1)
            dots = "".join(axes.render_markers(class_points[is_visible], r=1.8))
            axes.elements.append(render_element("g", dots, fill=color, **{"class": "nl-rows"}))
        legend_labels[code] = (
            names[code] if regions or show_rows else tr.format_plain("class_too_small", label=names[code])
        )
    legend_elements, bottom = svg.render_legend(
        dict(sorted(legend_labels.items())), axes.left, axes.label_baseline + 26, RIGHT - axes.left
    )
    axes.elements += legend_elements
    if omitted_count := np.count_nonzero(counts) - len(drawn_codes):
        bottom += 20
        notice = tr.format_plain("classes_not_drawn", n=int(omitted_count))
        axes.elements.append(render_label(notice, axes.left, bottom, fill_opacity=MUTED_OPACITY))
    return axes.render_chart(tr.format_plain("class_map_title"), bottom)


def _compute_ticks(low: float, high: float) -> list[float]:
    """Return two to six evenly spaced round numbers between `low` and `high`."""
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * multiple for multiple in (1, 2, 5, 10) if unit * multiple >= (high - low) / 5.5)
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
