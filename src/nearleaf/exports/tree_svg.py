"""Draw a tree as SVG from left to right, so that each leaf has its own line and labels of any length fit."""

from dataclasses import dataclass, field
from itertools import accumulate

from nearleaf.document import svg
from nearleaf.document.svg import MUTED_OPACITY, estimate_text_width, get_class_color, render_element, render_label
from nearleaf.explanation.outline import get_class_counts, truncate_tree
from nearleaf.explanation.translator import ENGLISH, Translator
from nearleaf.exports.tree_values import NodeLabels, get_node_labels
from nearleaf.models.tree import TreeModel
from nearleaf.trees.tree import LEAF

MARGIN = 12
BOX_HEIGHT, LINE_HEIGHT = 48, 58
PADDING = 10  # inside a box, and on both sides of an edge label
MIN_BOX_WIDTH = 76
DETAIL_FONT_SIZE = 11
STEM_LENGTH = 14  # distance from a box to the point where its edges diverge
CORNER_RADIUS = 8
MAX_CLASSES_IN_LEGEND = 30


@dataclass
class _NodeBox:
    node: int
    labels: NodeLabels
    children: list["_NodeBox"] = field(default_factory=list)
    x: float = 0  # left edge
    y: float = 0  # vertical center
    width: float = 0


def export_svg(model: TreeModel, max_nodes: int | None = None) -> str:
    """Return a standalone SVG file, with explicit colors because it inherits none from a page."""
    return render_tree_svg(model, max_nodes, standalone=True) + "\n"


def render_tree_svg(model: TreeModel, max_nodes: int | None, standalone: bool = False, tr: Translator = ENGLISH) -> str:
    boxes = _make_boxes(model, max_nodes, tr)
    names = dict(enumerate(map(str, model.classes))) if len(model.classes) <= MAX_CLASSES_IN_LEGEND else {}
    heading = f"{model.target or tr.format_plain('class')}:" if names else ""
    indent = MARGIN + estimate_text_width(heading, bold=True) + PADDING
    max_name_width = max((estimate_text_width(name) for name in names.values()), default=0)
    width = max(_assign_x_positions(boxes), indent + 2 * max_name_width + 48) + MARGIN
    legend_elements, baseline = svg.render_legend(names, indent, MARGIN + 10, width - indent - MARGIN)
    height = _assign_y_positions(boxes, baseline + 16) + MARGIN

    branches = [_render_edge(model, box, child) for box in boxes for child in box.children]
    elements = [
        render_label(heading, MARGIN, MARGIN + 10, font_weight="bold"),
        *legend_elements,
        render_element("g", "\n".join(["", *branches]), fill="none", stroke="#a3adb3"),
        *(_render_box(model, box) for box in boxes),
    ]
    description = tr.format_plain("tree_description", target=model.target or tr("default_target"))
    if standalone:
        background = render_element("rect", width="100%", height="100%", fill="#fff")
        return svg.render_svg(width, height, [background, *elements], description, color=svg.TEXT_COLOR)
    return svg.render_svg(width, height, elements, description)


def compute_diagram_width(model: TreeModel, max_nodes: int | None, tr: Translator) -> float:
    return _assign_x_positions(_make_boxes(model, max_nodes, tr)) + MARGIN


def _make_boxes(model: TreeModel, max_nodes: int | None, tr: Translator) -> list[_NodeBox]:
    """Return one box per displayed node, in preorder."""
    tree = model.tree
    nodes, hidden_leaf_counts = truncate_tree(tree, max_nodes)
    boxes = {node: _NodeBox(node, get_node_labels(model, node, hidden_leaf_counts[node], tr)) for node in nodes}
    for node in nodes[1:]:
        boxes[tree.parents[node]].children.append(boxes[node])
    return list(boxes.values())


def _assign_x_positions(boxes: list[_NodeBox]) -> float:
    """Set `width` and `x`, with siblings aligned after their longest edge label. Return the rightmost edge."""
    for box in boxes:
        title_width = estimate_text_width(box.labels.title, bold=True)
        detail_width = estimate_text_width(box.labels.detail, DETAIL_FONT_SIZE)
        box.width = max(round(2 * PADDING + max(title_width, detail_width)), MIN_BOX_WIDTH)
    boxes[0].x = MARGIN
    for box in boxes:
        label_width = max((estimate_text_width(child.labels.branch) for child in box.children), default=0)
        for child in box.children:
            child.x = round(box.x + box.width + STEM_LENGTH + label_width + 2 * PADDING)
    return max(box.x + box.width for box in boxes)


def _assign_y_positions(boxes: list[_NodeBox], top: float) -> float:
    """Set `y`, with each parent centered between its first and last child. Return the bottom edge."""
    terminal_boxes = [box for box in boxes if not box.children]
    for line, box in enumerate(terminal_boxes):
        box.y = top + BOX_HEIGHT / 2 + line * LINE_HEIGHT
    for box in reversed(boxes):
        if box.children:
            middle = (box.children[0].y + box.children[-1].y) / 2
            # Snap to a nearby child to keep that edge straight.
            aligned_positions = (child.y for child in box.children if abs(child.y - middle) < 2.5 * CORNER_RADIUS)
            box.y = next(aligned_positions, round(middle))
    return terminal_boxes[-1].y + BOX_HEIGHT / 2


def _render_edge(model: TreeModel, parent: _NodeBox, child: _NodeBox) -> str:
    """Return the edge to `child`, with a stroke width that increases with its row count."""
    y_offset = child.y - parent.y
    y_radius = max(-CORNER_RADIUS, min(CORNER_RADIUS, y_offset / 2))
    x_radius = abs(y_radius)
    path = (
        f"M{parent.x + parent.width} {parent.y}h{STEM_LENGTH - x_radius:g}q{x_radius:g} 0 {x_radius:g} {y_radius:g}"
        f"v{y_offset - 2 * y_radius:g}q0 {y_radius:g} {x_radius:g} {y_radius:g}H{child.x}"
    )
    row_counts = model.tree.node_sample_counts
    return render_element("path", d=path, stroke_width=1 + 3 * float(row_counts[child.node] / row_counts[0]))


def _render_box(model: TreeModel, box: _NodeBox) -> str:
    tree, labels = model.tree, box.labels
    is_leaf = tree.feature[box.node] == LEAF
    color = get_class_color(model.predicted_classes[box.node]) if is_leaf else "#8a969d"
    outline = {"fill": color, "fill_opacity": 0.16 if is_leaf else 0.07, "stroke": color}
    elements = [
        render_element("rect", width=box.width, height=BOX_HEIGHT, rx=6, **outline),
        render_label(labels.title, PADDING, 17, font_weight="bold"),
        render_label(labels.detail, PADDING, 35, font_size=DETAIL_FONT_SIZE, fill_opacity=MUTED_OPACITY),
        *_render_class_bar(get_class_counts(tree, box.node), box.width - 2 * PADDING),
    ]
    if box.node:
        elements.append(render_label(labels.branch, -PADDING, BOX_HEIGHT // 2 - 7, text_anchor="end"))
    return render_element("g", "".join(elements), transform=f"translate({box.x} {box.y - BOX_HEIGHT / 2:.0f})")


def _render_class_bar(row_counts: dict[int, float], width: float) -> list[str]:
    scale = width / sum(row_counts.values())
    return [
        render_element(
            "rect", x=PADDING + scale * (end - count), y=40, width=scale * count, height=4, fill=get_class_color(code)
        )
        for (code, count), end in zip(row_counts.items(), accumulate(row_counts.values()), strict=True)
        if scale * count > 0.25
    ]
