"""The k-NN vote for one query, one training row at a time."""

import math


def compute_probabilities(
    distances, codes, class_count, k, *, weights="uniform", ties="first", sample_weight=None, class_weights=None
):
    """`distances`, `codes` and `sample_weight` have one entry per training row, and `class_weights` one per class."""
    sample_weight = [1.0] * len(codes) if sample_weight is None else sample_weight
    order = sorted(range(len(codes)), key=lambda row: (distances[row], row))

    votes, free_slots = {}, k
    for row in order:
        slots = max(sample_weight[row], 1)
        votes[row] = sample_weight[row] * min(free_slots, slots) / slots
        free_slots -= slots
        if free_slots < 1e-9:
            break
    if ties == "include":
        kth_distance = distances[row]
        votes = {
            row: sample_weight[row]
            for row in order
            if distances[row] < kth_distance or math.isclose(distances[row], kth_distance)
        }

    if weights == "distance" and distances[order[0]] == 0:
        votes = {row: vote for row, vote in votes.items() if distances[row] == 0}
    elif weights == "distance":
        votes = {row: vote / distances[row] for row, vote in votes.items()}
    nearest, farthest = distances[order[0]], max(distances[row] for row in votes)
    if weights == "softmax":
        votes = {row: vote * math.exp(nearest - distances[row]) for row, vote in votes.items()}
    elif weights == "gaussian" and not math.isclose(nearest, farthest):
        fractions = {row: (distances[row] - nearest) / (farthest - nearest) for row in votes}
        votes = {row: vote * math.exp(-4 * fractions[row] ** 2) for row, vote in votes.items()}

    totals = [0.0] * class_count
    for row, vote in votes.items():
        totals[codes[row]] += vote
    if class_weights is not None and any(
        total * class_weight for total, class_weight in zip(totals, class_weights, strict=True)
    ):
        totals = [total * class_weight for total, class_weight in zip(totals, class_weights, strict=True)]
    return [total / sum(totals) for total in totals]
