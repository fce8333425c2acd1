"""The base class of explanations: the predicted class and the class probabilities."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nearleaf.data.targets import CLASS_TIE_TOLERANCE
from nearleaf.document import Block, Displayable, Document, Note, Strong, Text
from nearleaf.explanation.decision import describe_decision_rule
from nearleaf.explanation.translator import Translator
from nearleaf.explanation.values import Query, to_json_label

if TYPE_CHECKING:
    from nearleaf.models.protocol import LocalModel

MAX_CLASSES_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayable):
    """The explanation of one prediction, an item of the list that `explain` returns.

    It prints as text and displays as HTML in a notebook.

    Attributes
    ----------
    prediction : object
        The predicted class label, as from `predict`.
    probabilities : dict
        The probability of each class label, as from `predict_proba`.

    Examples
    --------
    >>> from nearleaf import ID3Classifier, explain
    >>> model = ID3Classifier().fit([[1], [2], [8]], ["a", "a", "b"])
    >>> (explanation,) = explain(model, [9])
    >>> explanation.probabilities
    {'a': 0.0, 'b': 1.0}
    >>> explanation.to_data()["path"][-1]["condition"]
    'x0 > 5'
    """

    model: "LocalModel"
    query: Query
    proba: np.ndarray
    translator: Translator

    @property
    def prediction(self) -> Any:
        return self.model.classes[self.predicted_code]

    @property
    def probabilities(self) -> dict[Any, float]:
        return dict(zip(self.model.classes.tolist(), self.proba.tolist(), strict=True))

    @property
    def predicted_code(self) -> int:
        return int(self.model.decision.select_classes(self.proba))

    def format_class(self, code: int) -> str:
        return str(self.model.classes[code])

    def build_details(self) -> list[Block]:
        raise NotImplementedError

    def serialize_details(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_document(self) -> Document:
        return Document([self.build_summary(), *self.build_details()], self.format_title(), self.translator.lang)

    def to_data(self) -> dict[str, Any]:
        """Return the explanation as JSON-serializable data, at full precision.

        Returns
        -------
        dict
            Has the keys `row`, `identifier`, `target`, `prediction`, `probabilities` and `model`. A tree adds `path`.
            k-NN adds `k`, `metric`, `scale`, `values`, `neighbors`, `unlisted_ties`, `votes` and `shares`.
            A regressor has no `probabilities`, and its neighbors have `target` in place of `class`.
        """
        return {
            "row": self.query.row_number,
            "identifier": self.query.identifier,
            "target": self.model.target,
            **self.serialize_prediction(),
            **self.serialize_details(),
        }

    def serialize_prediction(self) -> dict[str, Any]:
        probabilities = serialize_by_class(self.model.classes, self.proba, include_zeros=True)
        return {"prediction": to_json_label(self.prediction), "probabilities": probabilities}

    def format_prediction(self) -> str:
        return self.format_class(self.predicted_code)

    def format_title(self) -> str:
        tr, number, identifier = self.translator, self.query.row_number, self.query.identifier
        name: Text = "" if identifier is None else str(identifier)
        if number is not None:
            name = tr("row_title", n=str(number)), tr("parenthetical", text=name) if name else ""
        return tr.format_plain("title_with_name" if name else "title", name=name, label=self.format_prediction())

    def build_summary(self) -> Note:
        tr, label = self.translator, self.format_prediction()
        prediction: Text = Strong(f"{self.model.target} = {label}" if self.model.target else label)
        summary = tr("summary", prediction=prediction, probability=tr.format_fixed(self.proba[self.predicted_code]))
        return Note(tr.join_sentences(summary, self._describe_decision()))

    def _describe_decision(self) -> Text | None:
        if self.model.decision.is_default:
            return describe_class_tie(self.model.classes, self.proba, self.translator)
        return describe_decision_rule(self.model.decision, self.model.classes.tolist(), self.translator)


def describe_class_tie(classes: np.ndarray, probabilities: np.ndarray, tr: Translator) -> Text | None:
    """Return the message on how a tie between classes was broken, or None if there is no tie."""
    tied = [str(label) for label in classes[probabilities >= probabilities.max() - CLASS_TIE_TOLERANCE]]
    return tr("class_tie", labels=tr.format_list(tied), label=Strong(tied[0])) if len(tied) > 1 else None


def serialize_by_class(classes: np.ndarray, values: np.ndarray, include_zeros: bool = False) -> dict[str, float]:
    """Return `values` keyed by str(label), since JSON keys must be strings."""
    codes = range(len(classes)) if include_zeros else np.flatnonzero(values).tolist()
    return {str(classes[code]): float(values[code]) for code in codes}
