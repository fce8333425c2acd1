import numpy as np
import pytest

from nearleaf.data.dataset import make_dataset
from nearleaf.model_selection import model_choice
from nearleaf.model_selection.splitters import Splitter


@pytest.mark.parametrize(
    ("lead", "margin", "expected"), [(0.011, 0.01, "knn"), (0.009, 0.01, "cart"), (0.002, 0.001, "cart")]
)
def test_knn_must_exceed_both_the_margin_and_the_minimum_lead(monkeypatch, lead, margin, expected):
    """With two equally frequent classes, a constant prediction's loss is 0.25, so the minimum lead is 0.0025."""
    monkeypatch.setattr(model_choice, "compare_predictions", lambda *_: (lead, margin))
    dataset = make_dataset(np.arange(20.0)[:, None] / 3, np.arange(20) // 10, None)
    config = model_choice.TrainingConfig(scoring="neg_brier_score")
    assert model_choice.select_model(dataset, config, Splitter(), 1).name == expected
