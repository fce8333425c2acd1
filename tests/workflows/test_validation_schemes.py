"""`train` validates by the table's groups and time order, and leaves other tables on random folds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearleaf import InputError, evaluate_model, train_model

CASES = Path(__file__).with_name("cases")

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def customers():
    return pd.read_csv(CASES / "repeated_customers.csv")


def train_quickly(data, **options):
    return train_model(data, model="c45", min_samples_leaf=2, confidence=0.25, **options)


def get_features(result):
    return list(result.model.model_.schema.names)


def make_noise(rng, row_count, **columns):
    return pd.DataFrame(columns | {"x": rng.normal(size=row_count), "y": rng.choice(["a", "b"], row_count)})


def test_repeating_identifier_is_the_group_and_no_feature(cli):
    result = cli("train", CASES / "repeated_customers.csv", "--json", "--scores", "scores.csv").json
    evaluation, scores = result["evaluation"], pd.read_csv("scores.csv")
    assert (evaluation["method"], list(result["left_out"])) == ("grouped cross-validation", ["customer_id"])
    assert abs(evaluation["accuracy"] - 0.5) < evaluation["margin"]
    assert evaluation["margin"] > 1.96 * 0.5 / 200**0.5  # that of 200 independent rows
    assert (scores.prediction == scores.churn).mean() < 0.62


@pytest.mark.parametrize("name", ["客户编号", "患者", "AccountNo", "patientid", "ref"])
@pytest.mark.parametrize("is_numeric", [False, True])
def test_group_is_found_by_name_or_behavior_in_shuffled_rows(customers, rng, name, is_numeric):
    if is_numeric:
        customers["customer_id"] = rng.permutation(10**5)[customers.customer_id.str[1:].astype(int)]
    result = train_quickly(customers.rename(columns={"customer_id": name}).sample(frac=1, random_state=0))
    assert result.evaluation.scheme[:3] == (name, "behavior" if name == "ref" else "name", 200)
    assert get_features(result) == ["age", "spend"]


def test_ignored_identifier_still_groups(customers):
    for data in (customers, CASES / "repeated_customers.csv"):
        assert train_quickly(data, ignore="customer_id").evaluation.scheme.group == "customer_id"


def test_frame_index_can_be_the_group_or_the_time(customers):
    for frame in (customers.set_index("customer_id"), customers.set_index("customer_id", drop=False, append=True)):
        assert train_quickly(frame).evaluation.scheme[:3] == ("customer_id", "name", 200)
    dated = pd.read_csv(CASES / "time_train.csv", index_col="date")
    for frame, name in ((dated, "date"), (dated.set_axis(pd.to_datetime(dated.index.to_numpy())), "index")):
        result = train_quickly(frame)
        assert (result.evaluation.method, result.evaluation.scheme.time) == ("later rows", name)
        assert evaluate_model(result.model, frame).row_count == len(frame)


def test_frame_index_of_tuples_is_not_read(rng):
    index = pd.Index([(n, 0) for n in range(40)], name="key", tupleize_cols=False)
    assert train_quickly(make_noise(rng, 40).set_axis(index)).evaluation.method == "cross-validation"


def test_group_none_restores_random_folds(customers):
    result = train_quickly(customers, group="none")
    assert (result.evaluation.method, get_features(result)[0]) == ("cross-validation", "customer_id")


def test_uncertain_group_shows_both_scores(rng):
    stores = rng.permutation(np.arange(30).repeat(40))
    table = make_noise(rng, 1200, store_id=[f"s{store}" for store in stores]).assign(y=rng.integers(2, size=30)[stores])
    evaluation = train_quickly(table).evaluation
    ((kind, columns, random),) = evaluation.alternatives
    assert (kind, columns, random.accuracy) == ("random_folds", ("store_id",), 1)
    assert evaluation.accuracy < 0.7


@pytest.mark.parametrize("variant", ["plain", "ignored", "text", "absent"])
def test_patient_visits_score_holds_for_new_patients(reference_dir, variant):
    visits = pd.read_csv(reference_dir / "quality" / "patient-visits.csv")
    is_new = visits["id"] % 3 == 0
    if variant == "text":
        visits["id"] = "P" + visits["id"].astype(str)
    elif variant == "absent":  # the exact age then identifies a patient
        del visits["id"]
    result = train_model(visits[~is_new], model="c45", ignore="id" if variant == "ignored" else ())
    assert result.evaluation.method == "grouped cross-validation"
    assert abs(result.evaluation.accuracy - evaluate_model(result.model, visits[is_new]).accuracy) < 0.1


def test_rows_in_time_order_are_tested_on_later_rows(cli):
    result = cli("train", CASES / "time_train.csv", "--json", "-o", "model").json
    evaluation, later = result["evaluation"], cli("evaluate", "model", CASES / "time_test.csv", "--json").json
    assert (evaluation["method"], list(result["left_out"])) == ("later rows", ["date"])
    assert evaluation["accuracy"] < 0.65
    assert abs(evaluation["accuracy"] - later["accuracy"]) < evaluation["margin"]
    assert "'date' beyond the training range: 400 of 400" in later["notes"][-1]
    assert "beyond the training range: 400 of 400" in cli("predict", "model", CASES / "time_test.csv").err
    assert "beyond" not in cli("predict", "model", CASES / "time_train.csv").err


def test_time_order_does_not_depend_on_direction(rng):
    table = make_noise(rng, 200, opened=pd.date_range("2020-01-01", periods=200).astype(str))
    table["y"] = np.where((table.x > 0) == (table.index < 140), "a", "b")
    for rows in (table, table[::-1]):
        evaluation = train_quickly(rows).evaluation
        assert (evaluation.scheme.time, evaluation.row_count) == ("opened", 60)
        assert evaluation.accuracy < 0.1


def test_shuffled_event_dates_follow_time_only_if_the_scores_differ(rng):
    drifting = pd.read_csv(CASES / "time_train.csv").sample(frac=1, random_state=0)
    evaluation = train_quickly(drifting).evaluation
    assert (evaluation.scheme.time_reason, evaluation.alternatives[0].kind) == ("drift", "random_folds")
    stable = drifting.assign(late=drifting.noise + rng.normal(size=1000) > 0)
    assert train_quickly(stable).evaluation.method == "cross-validation"


@pytest.mark.parametrize(
    ("name", "encoding", "is_shuffled"),
    [
        ("opened", "yyyymmdd", False),
        ("date_id", "yyyymmdd", False),
        ("order_dt", "yyyymmdd", True),
        ("created_at", "seconds", False),
        ("timestamp", "milliseconds", True),
        ("week_no", "weeks", False),
        ("ship_date", "text", True),
        ("放款日期", "text", True),
    ],
)
def test_time_is_found_in_any_encoding(rng, name, encoding, is_shuffled):
    days = np.arange(19_000, 19_600)
    dates = pd.to_datetime(days, unit="D")
    values = {
        "yyyymmdd": dates.strftime("%Y%m%d").astype(int),
        "seconds": days * 86_400,
        "milliseconds": days * 86_400_000,
        "weeks": np.arange(600) // 7,
        "text": dates.astype(str),
    }
    table = make_noise(rng, 600, **{name: values[encoding]}).assign(y=np.arange(600) // 42 % 2)
    result = train_quickly(table.sample(frac=1, random_state=0) if is_shuffled else table[::-1])
    assert (result.evaluation.method, result.evaluation.scheme.time, get_features(result)) == (
        "later rows",
        name,
        ["x"],
    )


@pytest.mark.parametrize("name", ["response_time", "tenure_month", "等待时间"])
def test_sorted_duration_stays_a_feature(rng, name):
    table = make_noise(rng, 300, **{name: np.sort(rng.random(300) * 60)})
    evaluation = train_quickly(table.assign(y=table[name] < 20)).evaluation
    assert (evaluation.method, evaluation.accuracy > 0.95) == ("cross-validation", True)


@pytest.mark.parametrize("name", ["invoice_no", "PolicyNumber", "订单号"])
def test_record_number_is_no_feature(rng, name):
    table = make_noise(rng, 300, **{name: rng.integers(1, 9, 300).cumsum()})
    assert get_features(train_quickly(table.assign(y=np.arange(300) // 30 % 2))) == ["x"]


@pytest.mark.parametrize("sizes", [[30] * 40, [150] * 4 + [40] * 10 + [3] * 200], ids=["large", "skewed"])
def test_large_groups_are_found_by_their_constant_attributes(rng, sizes):
    entities, count = rng.permutation(np.arange(len(sizes)).repeat(sizes)), len(sizes)
    table = make_noise(rng, len(entities), ref=rng.permutation(10**5)[entities])
    table["y"] = rng.integers(2, size=count)[entities] ^ (rng.random(len(entities)) < 0.1)
    assert train_quickly(table).evaluation.method == "cross-validation"  # so far, an ordinary category
    table.insert(1, "size", rng.integers(15, size=count)[entities])
    table.insert(1, "age", rng.integers(15, size=count)[entities])
    assert train_quickly(table).evaluation.scheme.group == "ref"


def test_hotel_bookings_are_scored_on_later_rows(reference_dir):
    bookings = pd.read_csv(reference_dir / "quality" / "hotel-bookings.csv")
    result = train_model(bookings[:2900])
    later = evaluate_model(result.model, bookings[2900:])
    assert (result.evaluation.method, "arrival_date" in get_features(result)) == ("later rows", False)
    assert abs(result.evaluation.accuracy - later.accuracy) < result.evaluation.margin
    assert [diagnostic.code for diagnostic in later.diagnostics].count("dates_out_of_range") == 1


def test_birth_dates_and_recurring_stores_stay_features(rng):
    days, stores = rng.integers(15_000, size=600), rng.integers(12, size=600)
    table = pd.DataFrame({"date_of_birth": days.astype("M8[D]").astype(str), "store_id": stores})
    table["y"] = (days > 9_000) | (stores < 4)
    for rows in (table, table.sort_values("date_of_birth"), table.sort_values("store_id")):
        result = train_quickly(rows)
        assert (result.evaluation.method, get_features(result)) == ("cross-validation", ["date_of_birth", "store_id"])
        assert result.evaluation.accuracy > 0.95
    later = evaluate_model(result.model, table.assign(date_of_birth="2030-01-01"))
    assert "'date_of_birth' beyond the training range: 600 of 600" in str(later.diagnostics[-1])


def test_groups_and_time_apply_together(rng, tmp_path):
    users = rng.integers(60, size=600)
    table = make_noise(rng, 600, date=pd.date_range("2020-01-01", periods=600), user=users)
    table = table.assign(x=rng.normal(size=60)[users], y=rng.integers(2, size=60)[users])
    evaluation = train_model(table, model="id3", scores=tmp_path / "scores.csv").evaluation
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert (evaluation.method, evaluation.scheme.group, evaluation.row_count) == ("later rows", "user", 180)
    assert max(evaluation.accuracy, (scores.prediction == scores.y).mean()) < 0.75


@pytest.mark.parametrize("order", ["income sex age region", "income age sex region", "sex region income"])
def test_duplicates_are_found_in_any_column_order(rng, order):
    sizes = {"income": 10**6, "sex": 2, "age": 60, "region": 4, "y": 2}
    table = pd.DataFrame({name: rng.integers(sizes[name], size=500) for name in [*order.split(), "y"]})
    evaluation = train_model(pd.concat([table] * 4).sample(frac=1, random_state=0), model="id3").evaluation
    assert (evaluation.method, evaluation.row_count) == ("cross-validation", 500)
    assert abs(evaluation.accuracy - 0.5) < evaluation.margin


def test_free_text_is_left_out_with_a_note(rng):
    notes = [f"note {rng.integers(2000)}" if rng.random() < 0.3 else None for _ in range(600)]
    result = train_model(make_noise(rng, 600, comment=notes), model="knn", n_neighbors=5)
    assert get_features(result) == ["x"]
    assert "Left out column 'comment': most of its values occur only once" in str(result.diagnostics[-1])


def test_test_file_gives_the_evaluation(cli):
    flags = "--model", "c45", "--json", "-o", "model", "--test", CASES / "time_test.csv"
    evaluation = cli("train", CASES / "time_train.csv", *flags).json["evaluation"]
    expected = cli("evaluate", "model", CASES / "time_test.csv", "--json").json
    assert (evaluation["method"], evaluation["confusion"]) == ("test file", expected["confusion"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "custmer_id"}, "`group=` names no column: 'custmer_id'. Did you mean 'customer_id'"),
        ({"time": "when"}, "`time=` names no column: 'when'"),
        ({"group": "churn"}, "`group='churn'` names the target column"),
        ({"group": "plan"}, "`group='plan'` has only 1 group, and the folds need at least 5"),
        ({"time": "customer_id"}, "`time='customer_id'` must name dates or numbers"),
        ({"time": "plan"}, "`time='plan'` has fewer than 2 distinct values"),
        ({"test": "absent.csv"}, "`test=` names no file: 'absent.csv'"),
        ({"threshold": 1.5}, "`threshold=` must be a probability from 0 to 1, not 1.5"),
    ],
)
def test_invalid_options_name_the_option_and_the_value(customers, options, message):
    with pytest.raises(InputError, match=message):
        train_model(customers.assign(plan=1), target="churn", **options)
