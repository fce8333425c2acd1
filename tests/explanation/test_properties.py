"""On random small tables, every printed formula holds and explanations match `predict`."""

import json
import warnings

import pandas as pd
from hypothesis import assume, given
from hypothesis import strategies as st

from nearleaf import C45Classifier, ID3Classifier, KNeighborsClassifier, NearleafWarning, explain, worked_steps
from nearleaf.document import FORMATS
from nearleaf.explanation.translator import LANGUAGES
from tests.explanation.inspection import check_arithmetic

VALUE_STRATEGIES = [
    st.sampled_from(["p", "q", "r", " ", None]),
    st.sampled_from([0.0, 1.0, -2.5, 0.125, 40.0, float("nan")]),
    st.booleans(),
    st.sampled_from([pd.Timestamp("2024-01-01"), pd.Timestamp("2024-03-05 12:00"), pd.NaT]),
]
CLASS_WEIGHTS = st.sampled_from([None, "balanced"])
TREE_PARAMS = {
    "max_depth": st.sampled_from([None, 1]),
    "min_samples_leaf": st.integers(1, 3),
    "class_weight": CLASS_WEIGHTS,
}
MODELS = st.one_of(
    st.builds(ID3Classifier, **TREE_PARAMS),
    st.builds(C45Classifier, confidence=st.sampled_from([None, 0.25]), **TREE_PARAMS),
    st.builds(
        KNeighborsClassifier,
        st.integers(1, 2),
        p=st.integers(1, 2),
        weights=st.sampled_from(["uniform", "distance"]),
        ties=st.sampled_from(["first", "include"]),
        scale=st.sampled_from([None, "range", "standard"]),
        class_weight=CLASS_WEIGHTS,
    ),
)


@st.composite
def draw_table(draw):
    """Draw (X, y, sample_weight, query)."""
    row_count = draw(st.integers(2, 16))

    def draw_column(strategy, length=row_count):
        return draw(st.lists(strategy, min_size=length, max_size=length))

    strategies = draw(st.lists(st.sampled_from(VALUE_STRATEGIES), min_size=1, max_size=4))
    X = pd.DataFrame({f"c{j}": draw_column(strategy, row_count + 1) for j, strategy in enumerate(strategies)})
    assume((X[:-1].notna().any() | X.iloc[-1].isna()).all())  # the training rows must determine each column's type
    weights = draw_column(st.sampled_from([1, 0.5, 3])) if draw(st.booleans()) else None
    return X[:-1], draw_column(st.integers(0, 2)), weights, X[-1:]


@given(draw_table(), MODELS, st.sampled_from(LANGUAGES))
def test_formulas_hold_and_explanations_match_predict(table, model, lang):
    X, y, weights, query = table
    warnings.simplefilter("ignore", NearleafWarning)
    steps = worked_steps(X, y, model, query, sample_weight=weights, lang=lang, digits=9)
    (explanation,) = explain(model.fit(X, y, weights), query, lang=lang, digits=9)
    assert explanation.prediction == model.predict(query)[0]
    for result in (steps, explanation):
        check_arithmetic(result)
        json.dumps(result.to_data(), allow_nan=False)
        assert not any("nan" in result.render(to).lower() for to in FORMATS)
