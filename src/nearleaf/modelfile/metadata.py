"""The stored form of the fields that all classifiers share: the decision rule and the training record."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearleaf.modelfile.keys import KeyTable, Stored
from nearleaf.modelfile.validation import check_field
from nearleaf.models.decision import DecisionRule, check_decision_options
from nearleaf.models.training_record import TrainingRecord

DECISION_KEYS = KeyTable({"positive": "positive", "threshold": "threshold", "costs": "costs"})
RECORD_KEYS = KeyTable(
    {"row_sketch": "row_sketch", "date_ranges": "date_ranges", "scoring": "scoring"}, {"scoring": None}
)


def encode_metadata(model: Any) -> Stored:
    """Return no keys for a model that is not a classifier."""
    if not hasattr(model, "decision"):
        return {}
    return {"decision": DECISION_KEYS.encode(model.decision), "training_record": RECORD_KEYS.encode(model.record)}


def restore_metadata(model: Any, stored: Stored) -> Any:
    if "decision" not in stored:
        return model
    decision = decode_decision(stored, len(model.classes))
    return replace(model, decision=decision, record=_decode_record(stored["training_record"]))


def decode_decision(stored: Stored, class_count: int) -> DecisionRule:
    rule = DecisionRule(**DECISION_KEYS.decode(stored["decision"])) if "decision" in stored else DecisionRule()
    check_decision_options(rule.threshold, None if rule.costs is None else dict(enumerate(rule.costs)))
    if rule.threshold is not None or rule.positive is not None:
        check_field(type(rule.positive) is int and 0 <= rule.positive < class_count, "positive class")
    if rule.costs is None:
        return rule
    check_field(len(rule.costs) == class_count, "costs")
    return replace(rule, costs=tuple(rule.costs))


def _decode_record(stored: Stored) -> TrainingRecord:
    record = TrainingRecord(**RECORD_KEYS.decode(stored))
    if (sketch := record.row_sketch) is not None:
        check_field(sketch.dtype == np.int64 and sketch.ndim == 1 and len(sketch), "row sketch")
    check_field(isinstance(record.scoring, str | None), "scoring")
    ranges = {name: (float(first), float(last)) for name, (first, last) in record.date_ranges.items()}
    check_field(all(isinstance(name, str) for name in ranges) and np.isfinite([*ranges.values()]), "date ranges")
    return replace(record, date_ranges=ranges)
