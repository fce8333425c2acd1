"""No report, export or tree file names an individual unless asked, and no output is more readable than its rows."""

import re
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearleaf import (
    C45Classifier,
    DecisionTreeClassifier,
    ID3Classifier,
    NearleafWarning,
    export,
    load,
    save,
    train_model,
)

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


def make_visits(column="name", template="Person{:03}"):
    """Return four rows for each of 120 people, with one random class per person."""
    rng, people = np.random.default_rng(0), np.arange(120).repeat(4)
    classes = rng.choice(["ill", "well"], 120)[people]
    return pd.DataFrame({column: [*map(template.format, people)], "dose": rng.random(480).round(2), "state": classes})


def count_names(text):
    return len(set(re.findall(r"Person\d+", text)))


def get_mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("column", ["name", "who", "姓名"])
def test_report_names_nobody_unless_asked(cli, tmp_path, column):
    make_visits(column).to_csv("visits.csv", index=False)
    cli("train", "visits.csv", "--model", "c45", "--report", "page.html")
    assert count_names((tmp_path / "page.html").read_text("utf-8")) == 0

    table = make_visits(column)
    model = C45Classifier().fit(table[[column, "dose"]], table.state)
    assert count_names(export(model, "html") + model._repr_html_()) == 0
    assert count_names(export(model, "html", show_rows=True)) == 120


@pytest.mark.parametrize(
    ("column", "person_count", "suffix"),
    [
        ("name", 8, ""),
        ("customer", 15, ""),
        ("客户", 15, ""),
        ("sales_rep", 15, ""),
        ("doctor_name", 4, ""),
        ("to", 4, "@a.example"),
    ],
)
def test_few_people_with_many_rows_are_not_named(column, person_count, suffix):
    names = np.array([f"Person {letter}{suffix}" for letter in "ABCDEFGHIJKLMNO"])
    people = np.tile(np.arange(person_count), 30)
    table = pd.DataFrame({column: names[people], "dose": np.random.default_rng(0).random(len(people)), "y": people % 2})
    result = train_model(table, model="c45", min_samples_leaf=2, confidence=0.25)
    text = result._repr_html_() + export(result.model, "rules")
    assert [name for name in names if name in text] == []


def test_notebook_display_names_nobody():
    assert count_names(train_model(make_visits(), model="c45")._repr_html_()) == 0


@pytest.mark.parametrize("to", ["text", "rules", "dot", "svg"])
@pytest.mark.parametrize(("column", "template"), [("name", "Person{:03}"), ("contact", "Person{:03}@example.com")])
def test_display_exports_name_nobody_unless_asked(to, column, template):
    table = make_visits(column, template)
    model = ID3Classifier().fit(table[[column]], table.state)
    with pytest.warns(NearleafWarning, match="show_rows"):
        assert count_names(export(model, to)) == 0
    assert count_names(export(model, to, show_rows=True)) == 120


def test_ordinary_categories_are_shown():
    months = [f"month {number}" for number in range(12)] * 2
    assert "month 11" in export(ID3Classifier().fit({"month": months}, [0, 1] * 12), "html")


@pytest.mark.parametrize(
    "lines",
    [
        ["Prepared for Person007 born 1961", "", "{header}", "{rows}"],
        ["{header}", "{rows}", "", "Checked by Person007"],
        ["# Person007", "{header}", "# Person007", "{rows}"],
    ],
)
def test_report_quotes_no_skipped_line_and_shows_other_notes(cli, tmp_path, lines):
    rows = "\n".join([*(f"L{n},{n % 7},{n % 5},{'ab'[n % 7 > 3]}" for n in range(40)), "L40,1,1,"])
    (tmp_path / "in.csv").write_text("\n".join(lines).format(header="id,x,z,y", rows=rows))
    cli("train", "in.csv", "--model", "id3", "--report", "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert count_names(page) == 0
    assert "Left out 1 row with no value" in page


def test_tree_file_omits_the_values_of_an_unused_column(cli, tmp_path):
    addresses = [f"Person{n % 999}@example.com" for n in range(1000)]
    table = pd.DataFrame({"contact": addresses, "x": np.arange(1000) % 10, "y": np.arange(1000) % 10 > 4})
    table.to_csv("in.csv", index=False)
    cli("train", "in.csv", "--model", "c45", "-o", "trained")
    save(model := C45Classifier().fit(table[["contact", "x"]], table.y), "saved")
    assert count_names(export(model, "sql") + export(model, "python")) == 0
    for name in "trained", "saved":
        assert count_names((tmp_path / name).read_text("latin-1")) == 0
        result = cli("predict", name, "in.csv", "-o", "out.csv")
        assert pd.read_csv("out.csv").prediction.equals(table.y)
        assert "contact" not in result.err


def test_cart_file_keeps_only_the_names_in_its_subsets(tmp_path):
    table = make_visits().assign(state=lambda rows: rows.name.isin(["Person050", "Person077"]))
    save(model := DecisionTreeClassifier().fit(X := table[["name", "dose"]], table.state), tmp_path / "model")
    assert count_names((tmp_path / "model").read_text("latin-1")) == 2
    assert count_names(export(model, "sql") + export(model, "python")) == 2
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_tree_file_keeps_only_the_names_that_its_splits_need(tmp_path):
    names = [*(f"Person{n}" for n in range(40)), "ANN", *["Ann", "Bob", "Cy"] * 15]
    X = pd.DataFrame({"ward": [0] * 71 + [1] * 15, "name": names})
    model = ID3Classifier().fit(X, ["a"] * 71 + ["b", "c", "c"] * 5)
    save(model, tmp_path / "model")
    assert sorted(load(tmp_path / "model").model_.schema.categories[1]) == ["ANN", "Ann", "Bob", "Cy"]
    queries = pd.concat([X, X.assign(ward=1)])
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(queries), model.predict_proba(queries))


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_outputs_with_rows_are_no_more_readable_than_the_input(cli, tmp_path, mode):
    make_visits()[:40].drop(columns="name").to_csv("in.csv", index=False)
    (tmp_path / "in.csv").chmod(mode)
    (tmp_path / "replaced.csv").touch(0o644)
    knn_flags = "--model knn -k 1 -o knn --scores scores.csv --report rows.html --show-rows".split()
    cli("train", "in.csv", *knn_flags)
    cli("train", "in.csv", "--model", "id3", "-o", "tree", "--report", "page.html")
    cli("predict", "tree", "in.csv", "-o", "new.xlsx")
    cli("predict", "tree", "in.csv", "-o", "replaced.csv")
    cli("explain", "knn", "dose=0.5", "-o", "why.md")
    cli("steps", "in.csv", "--depth", 1, "-o", "steps.md")
    cli("export", "knn", "--show-rows", "-o", "export.html")
    names = "knn scores.csv rows.html new.xlsx replaced.csv why.md steps.md export.html".split()
    assert {name: get_mode(name) & ~mode for name in names} == dict.fromkeys(names, 0)
    (tmp_path / "default").touch()
    assert get_mode("tree") == get_mode("page.html") == get_mode("default")
