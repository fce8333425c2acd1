"""The rule that turns class probabilities into a predicted class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nearleaf.data.targets import CLASS_TIE_TOLERANCE, find_class_code, select_classes
from nearleaf.errors import InputError


@dataclass(frozen=True)
class DecisionRule:
    """A threshold or misclassification costs. With neither, the most probable class is predicted.

    Attributes
    ----------
    positive : int or None
        The code of the class that `threshold` applies to.
    threshold : float or None
        `positive` is predicted if its probability is at least this. Otherwise the most probable other class is.
    costs : tuple of float or None
        By class code: the cost of misclassifying a row of that class. The prediction minimizes the expected cost.

    Examples
    --------
    >>> DecisionRule(positive=1, threshold=0.2).select_classes(np.array([[0.9, 0.1], [0.7, 0.3]])).tolist()
    [0, 1]
    """

    positive: int | None = None
    threshold: float | None = None
    costs: tuple[float, ...] | None = None

    @property
    def is_default(self) -> bool:
        """Whether the rule predicts the most probable class."""
        return self.threshold is None and self.costs is None

    def select_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """Apply the rule.

        Parameters
        ----------
        probabilities : ndarray of shape (..., class_count)
            The class probabilities.

        Returns
        -------
        ndarray of shape (...)
            The predicted class codes.
        """
        if self.costs is not None:
            weighted = probabilities * self.costs
            return select_classes(weighted / weighted.sum(axis=-1, keepdims=True))
        if self.threshold is None:
            return select_classes(probabilities)
        scores = np.array(probabilities, np.float64)
        is_positive = scores[..., self.positive] >= self.threshold - CLASS_TIE_TOLERANCE
        scores[..., self.positive] = np.where(is_positive, 2, -1)
        return select_classes(scores)

    def compute_costs(self, class_count: int) -> np.ndarray | None:
        """Return the misclassification costs under which this rule is optimal.

        Parameters
        ----------
        class_count : int
            The number of classes.

        Returns
        -------
        ndarray of shape (class_count,) or None
            For two classes, a threshold t implies a cost of (1 - t) / t for `positive`. None for the default rule, and
            for a threshold that implies no finite costs.
        """
        if self.costs is not None:
            return np.array(self.costs)
        if self.threshold is None or class_count != 2 or not 0 < self.threshold < 1:
            return None
        return np.where(np.arange(2) == self.positive, (1 - self.threshold) / self.threshold, 1.0)


MOST_PROBABLE_CLASS = DecisionRule()


def check_decision_options(threshold: object, cost: object) -> None:
    """Raise InputError for the options that are invalid whatever the classes are."""
    if threshold is not None and cost is not None:
        raise InputError("`threshold=` and `cost=` both set the decision rule. Pass only one of them.")
    if threshold is not None and not (_is_number(threshold) and 0 <= threshold <= 1):  # type: ignore[operator]
        raise InputError(f"`threshold=` must be a probability from 0 to 1, not {threshold!r}.")
    if cost is not None and not (isinstance(cost, Mapping) and cost):
        raise InputError(f"`cost=` must map classes to numbers, not {cost!r}.")
    for label, value in cost.items() if isinstance(cost, Mapping) else ():
        if not (_is_number(value) and 0 < value < math.inf):
            raise InputError(f"`cost=` must be positive and finite, but it is {value!r} for class {label!r}.")


def make_decision_rule(
    classes: np.ndarray,
    *,
    threshold: float | None = None,
    cost: Mapping[Any, float] | None = None,
    positive: object = None,
    default_positive: int | None = None,
) -> DecisionRule:
    """Validate the user's options. `threshold` applies to the label `positive`, else to the code `default_positive`."""
    check_decision_options(threshold, cost)
    labels = classes.tolist()
    if cost is not None:
        by_code = {find_class_code(label, labels, "cost"): float(value) for label, value in cost.items()}
        return DecisionRule(costs=tuple(by_code.get(code, 1.0) for code in range(len(labels))))
    if threshold is None:
        return MOST_PROBABLE_CLASS
    code = default_positive if positive is None else find_class_code(positive, labels, "positive")
    if code is None:
        raise InputError(f"`threshold={threshold}` applies to one of {len(labels)} classes. Name it with `positive=`.")
    return DecisionRule(code, float(threshold))


def remap_classes(rule: DecisionRule, old_classes: np.ndarray, classes: np.ndarray) -> DecisionRule:
    """Return the same rule by label, after classes were added or removed. A new class costs 1."""
    if rule.is_default or classes is old_classes:
        return rule
    old_labels, labels = old_classes.tolist(), classes.tolist()
    if rule.costs is not None:
        cost_by_label = dict(zip(old_labels, rule.costs, strict=True))
        return DecisionRule(costs=tuple(cost_by_label.get(label, 1.0) for label in labels))
    if (positive := old_labels[rule.positive or 0]) not in labels:
        raise InputError(f"Cannot remove the last row of class {positive!r}: the model's threshold applies to it.")
    return DecisionRule(labels.index(positive), rule.threshold)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
