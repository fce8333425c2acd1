"""Fit a tree one step at a time, and record the values that the kernels compute at each step."""

from dataclasses import replace

import numpy as np

from nearleaf.kernels.trees import criteria, grow, prune, status
from nearleaf.kernels.trees.arithmetic import xlogx
from nearleaf.kernels.trees.traversal import NO_CHILD, get_next_node
from nearleaf.trees import pruning, trace
from nearleaf.trees.builder import GrowTask, TreeBuilder, compute_thresholds, grow_tree
from nearleaf.trees.node_buffer import trim_buffer
from nearleaf.trees.params import TreeParams
from nearleaf.trees.trace import ColumnTrace, NodeTrace, PruningAction, RejectionReason, StopReason, ThresholdCandidates
from nearleaf.trees.training_data import TrainingData, flatten_matrix
from nearleaf.trees.tree import LEAF, Tree

_vectorized_xlogx = np.vectorize(xlogx, [float])

_REJECTION_REASONS = {
    criteria.ONE_VALUE: RejectionReason.ONE_VALUE,
    criteria.SMALL_BRANCHES: RejectionReason.SMALL_BRANCHES,
    criteria.NO_GAIN: RejectionReason.NO_GAIN,
}
_STOP_REASONS = {
    grow.PURE: StopReason.PURE,
    grow.MAX_DEPTH: StopReason.MAX_DEPTH,
    grow.BELOW_MIN_WEIGHT: StopReason.TOO_FEW_ROWS,
}
_ACTIONS = {prune.KEEP: PruningAction.KEEP, prune.MAKE_LEAF: PruningAction.LEAF, prune.RAISE: PruningAction.RAISE}


def fit_and_trace(
    data: TrainingData, params: TreeParams, depth: int | None, max_nodes: int | None
) -> tuple[Tree, trace.Trace]:
    """Return the fitted tree, and a trace of at most `max_nodes` nodes from the top `depth` levels."""
    unpruned_params = replace(params, confidence=None)
    tree = grow_tree(data, unpruned_params, thread_count=1)
    nodes = _trace_nodes(data, unpruned_params, tree, count_traced_nodes(tree, depth, max_nodes))
    if params.strategy.pruning is None:
        return tree, trace.Trace(tree, nodes, (), ())
    splits = pruning.find_retained_splits(tree)
    if params.confidence is None:
        return pruning.collapse_tree(tree, splits), trace.Trace(tree, nodes, _trace_collapses(tree, splits), ())
    pruned_tree, pruning_steps = _trace_pruning(pruning.PruningJob(data, tree, splits, params.confidence))
    return pruned_tree, trace.Trace(tree, nodes, _trace_collapses(tree, splits), pruning_steps)


def count_traced_nodes(tree: Tree, depth: int | None, max_nodes: int | None) -> int:
    node_count = len(tree) if depth is None else int(tree.depths.searchsorted(depth))
    return node_count if max_nodes is None else min(node_count, max_nodes)


def _trace_nodes(data: TrainingData, params: TreeParams, tree: Tree, node_count: int) -> tuple[NodeTrace, ...]:
    """Grow the first `node_count` nodes of `tree` again, and return their traces."""
    task = TreeBuilder(data, params, thread_count=1, all_thresholds=True).make_root_task()
    traces: list[NodeTrace] = []  # in the order of the task's node buffer
    while task.progress["stack_size"]:
        top, node = task.top, 0
        if traces:
            parent = traces[top["parent"]].node
            node = int(get_next_node(tree.packed, flatten_matrix(data.matrix), top["branch"], parent, True))
        if top["bisected_feature"] != grow.SINGLE_NODE and tree.child_start[parent] < node_count:
            task.score_node()
            task.split_node()
        elif node < node_count:
            traces.append(_trace_node(task, params, tree, node))
        else:
            task.progress["stack_size"] -= 1
    return tuple(sorted(traces, key=lambda node_trace: node_trace.node))


def _trace_node(task: GrowTask, params: TreeParams, tree: Tree, node: int) -> NodeTrace:
    data, entries = task.builder.data, slice(task.top["start"], task.top["start"] + task.top["size"])
    rows, weights = task.state.rows[entries].astype(np.int64), task.state.weights[entries].copy()
    task.run_stages(grow.OPEN)
    candidates: dict[int, ThresholdCandidates | None] = {}
    if task.progress["needs_scoring"]:
        for feature in range(len(data.category_counts)):
            task.run_stages(grow.SCORE, slice(feature, feature + 1))
            candidates[feature] = _read_candidates(task, params, feature)
    task.split_node()

    ancestor = node
    while (ancestor := tree.parents[ancestor]) >= 0:
        if data.category_counts[tree.feature[ancestor]]:
            candidates.pop(tree.feature[ancestor], None)
    columns = tuple(_trace_column(task, feature, rows, weights, candidates[feature]) for feature in candidates)
    best_features = [feature for feature in candidates if task.state.scores[feature]["is_tied"]]
    stop_reason = _STOP_REASONS.get(task.progress["stop_reason"])
    if task.progress["stop_reason"] == grow.NO_VALID_SPLIT:
        has_no_gain = any(column.rejection_reason in (None, RejectionReason.NO_GAIN) for column in columns)
        stop_reason = StopReason.NO_GAIN if has_no_gain else StopReason.NO_USABLE_COLUMN
    has_average = params.strategy.criterion == "gain_ratio" and any(column.is_averaged for column in columns)
    order, class_weight_sums = rows.argsort(), tree.get_class_weight_sums(node)
    return NodeTrace(
        node=node,
        row_indices=rows[order] if data.original_indices is None else data.original_indices[rows[order]],
        weights=weights[order],
        class_weight_sums=class_weight_sums,
        entropy=_compute_entropy(class_weight_sums),
        columns=columns,
        average_gain=float(task.progress["average_gain"]) if has_average else None,
        best_feature=best_features[0] if best_features else None,
        tied_features=tuple(best_features[1:]),
        stop_reason=stop_reason,
    )


def _read_candidates(task: GrowTask, params: TreeParams, feature: int) -> ThresholdCandidates | None:
    """Return the thresholds of the feature that was just scored, from this thread's workspace."""
    data, workspace, top, score = task.builder.data, task.builder.get_workspace(), task.top, task.state.scores[feature]
    if data.category_counts[feature] or not score["run_count"]:
        return None
    runs = np.flatnonzero(workspace.gains[: score["run_count"]] > -np.inf)
    ends, bits = workspace.runs.ends[runs], workspace.gains[runs].clip(0)
    keys, row_mask = task.state.sorted_columns[feature, top["start"] :], (1 << task.builder.layout.class_shift) - 1
    left_max, right_min = data.matrix[keys[np.stack((ends, ends + 1))] & row_mask, feature].astype(np.float64)
    thresholds = compute_thresholds(data, params, np.full(len(runs), feature), left_max, right_min, thread_count=1)
    class_codes = task.buffer.class_sums[task.buffer.header[0]["sum_count"] :]["code"][: top["class_count"]]
    known_weights, best_index = workspace.known_weights[class_codes], int(ends.searchsorted(score["left_count"] - 1))
    expected_entropy = (_compute_entropy(known_weights) - bits / known_weights.sum()).clip(0)
    return ThresholdCandidates(left_max, right_min, thresholds, expected_entropy, bits / top["weight"], best_index)


def _trace_column(
    task: GrowTask, feature: int, rows: np.ndarray, weights: np.ndarray, candidates: ThresholdCandidates | None
) -> ColumnTrace:
    data, score, class_count = task.builder.data, task.state.scores[feature], task.builder.data.class_count
    values, codes = data.matrix[rows, feature].astype(np.float64), data.samples.class_codes[rows]
    is_known = ~np.isnan(values)
    if not data.category_counts[feature]:
        values = values > (candidates.left_max[candidates.best_index] if candidates else np.inf)
    branches, branch_indices = np.unique(values[is_known].astype(np.int64), return_inverse=True)
    pair_keys, pair_indices = np.unique(branch_indices * class_count + codes[is_known], return_inverse=True)
    pair_weights = _sum_by_group(pair_indices, weights[is_known], len(pair_keys))
    branch_weights = _sum_by_group(branch_indices, weights[is_known], len(branches))
    known_class_weights = _sum_by_group(codes[is_known], weights[is_known], class_count)
    pair_bits = _sum_by_group(pair_keys // class_count, _vectorized_xlogx(pair_weights), len(branches))
    bits, known_weight = _vectorized_xlogx(branch_weights) - pair_bits, branch_weights.sum()
    gain, split_information = float(score["gain"]), max(float(score["split_information"]), 0.0)
    return ColumnTrace(
        feature=feature,
        rejection_reason=_REJECTION_REASONS.get(score["rejection"]),
        branches=branches,
        branch_weights=branch_weights,
        pair_keys=pair_keys,
        pair_weights=pair_weights,
        entropies=bits / branch_weights,
        known_class_weights=known_class_weights,
        missing_class_weights=_sum_by_group(codes[~is_known], weights[~is_known], class_count),
        known_fraction=float(known_weight / weights.sum()),
        known_entropy=_compute_entropy(known_class_weights),
        expected_entropy=float(bits.sum() / known_weight) if known_weight else 0.0,
        penalty=float(score["penalty"]),
        gain=gain,
        split_information=split_information,
        gain_ratio=gain / split_information if split_information else 0.0,
        min_branch_weight=float(score["min_weight"]),
        candidates=candidates,
        is_averaged=bool(score["rejection"] == criteria.VALID and task.builder.split_params.is_averaged[feature]),
        is_eligible=bool(score["is_eligible"]),
    )


def _sum_by_group(groups: np.ndarray, weights: np.ndarray, group_count: int) -> np.ndarray:
    return np.bincount(groups, weights, group_count).astype(np.float64)


def _compute_entropy(class_weight_sums: np.ndarray) -> float:
    weight = float(class_weight_sums.sum())
    return (xlogx(weight) - float(_vectorized_xlogx(class_weight_sums).sum())) / weight if weight else 0.0


def _trace_collapses(tree: Tree, splits: np.ndarray) -> tuple[trace.CollapseStep, ...]:
    """Return a step for each collapsed split whose parent is retained."""
    leaf_errors, subtree_errors = pruning.compute_training_errors(tree)
    nodes = np.flatnonzero((splits == LEAF) & (tree.feature != LEAF) & np.append(splits != LEAF, True)[tree.parents])
    return tuple(map(trace.CollapseStep, nodes.tolist(), leaf_errors[nodes].tolist(), subtree_errors[nodes].tolist()))


def _trace_pruning(job: pruning.PruningJob) -> tuple[Tree, tuple[trace.PruningStep, ...]]:
    task, steps = job.make_root_task(), []
    task.state["is_tracing"] = True
    while task.run_kernel(budget=1 << 62) != status.DONE:
        node, child, action, weight, errors, leaf_error, subtree_error, raised_error = task.pruner.decision[0].item()
        estimates, largest_child = (leaf_error, subtree_error, raised_error), node if child == NO_CHILD else child
        steps.append(trace.PruningStep(node, weight, errors, *estimates, largest_child, _ACTIONS[action]))
    return job.build_tree([trim_buffer(task.buffer)]), tuple(steps)
