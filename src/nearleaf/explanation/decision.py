"""The sentence that states a model's threshold or costs."""

from collections.abc import Sequence
from typing import Any

from nearleaf.document import Text
from nearleaf.explanation.translator import Translator
from nearleaf.models.decision import DecisionRule


def describe_decision_rule(decision: DecisionRule, labels: Sequence[Any], tr: Translator) -> Text | None:
    """Return None for the default rule, which predicts the most probable class."""
    if decision.threshold is not None and decision.positive is not None:
        return tr("decision_threshold", label=str(labels[decision.positive]), threshold=f"{decision.threshold:g}")
    if decision.costs is None:
        return None
    costs = [
        tr("class_cost", label=str(label), cost=f"{cost:g}")
        for label, cost in sorted(zip(labels, decision.costs, strict=False), key=lambda pair: pair[1] == 1)
    ]
    return tr("decision_costs", costs=tr.format_list(costs))
