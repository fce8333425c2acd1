"""The report's section on a k-NN model."""

import numpy as np

from nearleaf.document import Block, Figure, Heading, Paragraph, Text
from nearleaf.explanation.translator import Translator
from nearleaf.models.knn import KnnModel
from nearleaf.report.analysis import KnnCharts
from nearleaf.report.charts import build_chart_figure, render_accuracy_chart, render_class_map
from nearleaf.report.options import ReportOptions
from nearleaf.report.projection import Projection2D


def build_knn_section(model: KnnModel, charts: KnnCharts | None, options: ReportOptions) -> list[Block]:
    tr = options.translator
    blocks: list[Block] = [Heading(tr("heading_decisions")), Paragraph(_describe_method(model, tr))]
    if charts and charts.accuracy_by_k:
        svg = render_accuracy_chart(charts.accuracy_by_k, model.params.n_neighbors, tr)
        blocks.append(
            build_chart_figure(tr("k_chart_title"), svg, tr("k_chart_caption", n=charts.validation_row_count))
        )
    if charts and np.ptp(charts.projection.points, axis=0).any():
        blocks.append(_build_class_figure(model, charts.projection, options.show_rows, tr))
    return blocks


def _describe_method(model: KnnModel, tr: Translator) -> Text:
    is_scaled = model.scale or model.params.learns_metric
    return tr.join_sentences(
        tr("knn_method", rows=tr.format_quantity("training_row", model.params.n_neighbors)),
        tr("knn_distance_weights") if model.params.weights in ("distance", "gaussian", "softmax") else None,
        tr("knn_scaled") if is_scaled and not model.schema.category_counts.all() else None,
        tr("knn_feature_weights") if model.feature_weights is not None else None,
    )


def _build_class_figure(model: KnnModel, projection: Projection2D, show_rows: bool, tr: Translator) -> Figure:
    caption = tr.join_sentences(
        tr("class_map_caption"),
        tr("class_map_projected", n=len(model.schema)) if len(model.schema) > 2 else None,
        tr("class_map_rows" if show_rows else "class_map_no_rows"),
    )
    svg = render_class_map(projection, [str(label) for label in model.classes], show_rows, tr)
    return build_chart_figure(tr("class_map_title"), svg, caption)
