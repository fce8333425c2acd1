"""Models and tables that the tests of several exports share."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from hypothesis import strategies as st

from nearleaf import export
from nearleaf.data.dataset import make_dataset
from nearleaf.data.encoding import EncodingWarnings, encode_table
from nearleaf.data.series import to_column
from nearleaf.models.decision import DecisionRule
from nearleaf.models.knn import fit_knn
from nearleaf.models.params import KnnParams
from nearleaf.models.tree import fit_tree
from nearleaf.trees.params import make_tree_params
from tests.document.parsers import SPECIAL_NAMES

SHARED_TABLES = [
    *(f"{name}.csv" for name in ("breast-cancer", "car", "contact-lenses", "credit-g", "dating", "diabetes", "glass")),
    *(f"{name}.csv" for name in ("hypothyroid", "kr-vs-kp", "labor", "letter", "mushroom", "nursery", "shuttle")),
    *(f"{name}.csv" for name in ("poker-hand-train", "soybean", "splice", "tic-tac-toe", "vote")),
    *(f"watermelon-{edition}.csv" for edition in ("2.0", "3.0")),
    *(f"{name}.parquet" for name in ("adult", "connect-4", "digits-train")),
]


def make_named_dataset(X, y, target, **options):
    return make_dataset(X, to_column(np.asarray(y), target), **options)


def fit_tree_model(X, y, algorithm="id3", target="class", categorical=None, sample_weight=None, **settings):
    dataset = make_named_dataset(X, y, target, categorical_features=categorical, sample_weight=sample_weight)
    return fit_tree(dataset, make_tree_params(algorithm, **settings))


def fit_knn_model(X, y, target="class", **settings):
    return fit_knn(make_named_dataset(X, y, target), KnnParams(**settings))


def read_features_and_target(path):
    """Return the feature columns of a file, and its last column as the target."""
    if path.suffix == ".parquet":
        table = pyarrow.parquet.read_table(path)
    else:
        options = pyarrow.csv.ConvertOptions(strings_can_be_null=True, null_values=[""])
        table = pyarrow.csv.read_csv(path, convert_options=options)
    return table.drop_columns(table.column_names[-1]), table.columns[-1].to_pylist()


def predict_expected(model, table):
    """Return the results of `predict` and `predict_proba`."""
    matrix = encode_table(
        model.schema, table, required_mask=model.required_features, encoding_warnings=EncodingWarnings()
    )
    return model.classes[model.predict_codes(matrix)].tolist(), model.predict_proba(matrix)


def load_python_export(model):
    module = {}
    exec(export(model, "python"), module)
    return module


def perturb_table(table, row_count, seed=0):
    """Return sampled rows with 10% of the values missing, and some strings re-cased, padded or replaced."""
    rng = np.random.default_rng(seed)
    table = table.take(rng.integers(len(table), size=row_count))
    changes = [lambda _: None, str.upper, str.swapcase, " {}\t".format, "new {}".format]

    def perturb_value(value):
        if rng.random() < 0.1:
            return None
        return changes[rng.integers(5)](value) if isinstance(value, str) and rng.random() < 0.15 else value

    columns = [pa.array(map(perturb_value, column.to_pylist()), column.type) for column in table.columns]
    return pa.table(columns, table.column_names)


@cache
def load_reference_case(path):
    X, y = read_features_and_target(path)
    rows = np.random.default_rng(0).permutation(len(y))[:1500]
    return fit_tree_model(X.take(rows), [y[row] for row in rows], "c45"), perturb_table(X, 150)


@cache
def fit_deep_tree():
    """Return a tree of depth 1,199."""
    return fit_tree_model({"x": np.arange(1200.0)}, ["a", "b"] * 600)


@cache
def fit_wide_tree(leaf_count=500):
    """Return a tree of about `leaf_count` leaves, fitted on noise."""
    rng = np.random.default_rng(0)
    row_count = int(leaf_count * 3.4)
    X = {"region": rng.choice(["north", "south", "east", "west"], row_count)}
    X |= {name: rng.normal(50, 10, row_count).round(1) for name in ("age", "income", "visits")}
    return fit_tree_model(X, rng.choice(["stays", "leaves"], row_count).tolist())


@cache
def fit_incomplete_table(algorithm):
    """Return a tree with shrinkage, and its table, where categories, numbers and missingness affect three classes."""
    rng = np.random.default_rng(0)
    color, size, is_blank = rng.integers(6, size=300), rng.integers(10, size=300), rng.random((3, 300)) < 0.2
    y = np.where(rng.random(300) < 0.25, rng.integers(3, size=300), (color % 2 + (size > 5) + is_blank[2]) % 3)
    columns = np.array(["red", "green", "blue", "a, b", "pink", "gray"])[color], size, rng.random(300)
    arrays = [pa.array(values, mask=mask) for values, mask in zip(columns, is_blank, strict=True)]
    table = pa.table(arrays, ["color", "size", "income"])
    return fit_tree_model(table, y, algorithm, max_depth=5, min_samples_leaf=4, shrinkage=5), table


def generate_special_text_cases():
    """Yield (text, tree, table) with each special string as a column name, category, class and target name."""
    for text in SPECIAL_NAMES:
        table = pa.table({text: [text, "plain", "plain"]})
        yield text, fit_tree_model(table, [text, "other", "other"], target=text, categorical=[text]), table


_SPECIAL_STRINGS = st.sampled_from(
    [*SPECIAL_NAMES, "a", "A", " a", "b", "", "Straße", "STRASSE", "ΟΔΟΣ", "οδος", "İ", "1", "1.0", "x\ny"]
)
_ANY_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=4)
_VALUE_STRATEGIES = {
    pa.string(): _SPECIAL_STRINGS | _ANY_TEXT,
    pa.float64(): st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.1, 0.2, 0.1 + 0.2, 0.3]),
    pa.float32(): st.floats(-9, 9, width=32),
    pa.int64(): st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1) | st.integers(2**60, 2**60 + 3),
    pa.bool_(): st.booleans(),
    pa.date32(): st.dates(),
    pa.timestamp("us"): st.datetimes(),
}
_LABELS = [["no", "yes", "O'Neil"], [0, 1, 7], [False, True], [-1.0, 2.0]]


@st.composite
def draw_tree_and_queries(draw):
    """Draw a tree fitted on columns of any type, and queries with known, re-cased, unseen and missing values."""
    row_count = draw(st.integers(4, 24))

    def draw_column(values, type_):
        return pa.array(draw(st.lists(st.sampled_from(values), min_size=row_count, max_size=row_count)), type_)

    training, queries, categorical = {}, {}, []
    for name in draw(
        st.lists(
            st.sampled_from([*SPECIAL_NAMES, "node", "fraction", "source", "input"]),
            min_size=1,
            max_size=4,
            unique=True,
        )
    ):
        type_ = draw(st.sampled_from([pa.string(), *_VALUE_STRATEGIES]))
        values = _VALUE_STRATEGIES[type_]
        if type_ == pa.string() or draw(st.booleans()):
            categorical.append(name)
        seen = draw(st.lists(values, min_size=2, max_size=5, unique=True))
        others = [f"\u3000{value.swapcase()} " for value in seen if isinstance(value, str)]
        training[name] = draw_column(seen * 3 + [None], type_)
        queries[name] = pa.concat_arrays([training[name], draw_column([*seen, *others, None, draw(values)], type_)])
    y = draw_column(draw(st.sampled_from(_LABELS)), None).to_pylist()
    weighting = draw(st.sampled_from([None, "balanced"]))
    algorithm = draw(st.sampled_from(["id3", "cart"]))
    settings = {"class_weight": weighting, "shrinkage": draw(st.sampled_from([0, 3]))}
    model = fit_tree_model(pa.table(training), y, algorithm, categorical=categorical, **settings)
    codes = range(len(model.classes))
    decision = draw(
        st.just(DecisionRule())
        | st.builds(DecisionRule, st.sampled_from(codes), st.sampled_from([0.0, 0.25, 0.5, 1.0]))
        | st.builds(DecisionRule, costs=st.tuples(*(st.sampled_from([1.0, 3.0]) for _ in codes)))
    )
    return replace(model, decision=decision), pa.table(queries)
