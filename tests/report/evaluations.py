import numpy as np

from nearleaf.data.targets import ClassTarget
from nearleaf.model_selection.intervals import MarginEstimator
from nearleaf.model_selection.row_scores import RowScores
from nearleaf.model_selection.scoring import evaluate_predictions


def make_evaluation(confusion, scoring="accuracy", probabilities=(0, 1)):
    """Return the evaluation with this confusion matrix. `probabilities` are those of "yes", by predicted class."""
    y_true, predicted = np.repeat(np.indices(np.shape(confusion)).reshape(2, -1), np.ravel(confusion), axis=1)
    positive_probabilities = np.array(probabilities, float)[predicted]
    rows = RowScores(predicted, (positive_probabilities - y_true) ** 2, *[positive_probabilities[:, None]] * 2)
    options = {"method": "held-out", "scoring": scoring, "positive": 1, "class_count": 2}
    target = ClassTarget(np.array(["no", "yes"]), y_true)
    return evaluate_predictions(target, rows, [1], margins=MarginEstimator(), **options)
