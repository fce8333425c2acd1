"""Steps and explanations in each format and language, with names that contain special characters."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

from nearleaf import C45Classifier, ID3Classifier, KNeighborsClassifier, explain, worked_steps
from nearleaf.document import Document, Table, get_display_width
from nearleaf.explanation.translator import LANGUAGES
from tests.document.parsers import SPECIAL_NAMES, ParsedHtml, compile_latex, parse_markdown


@cache
def make_documents(names, lang):
    """Return each document type for a table that uses `names` for its columns, categories, identifiers and classes."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: random.choice(names, 20) for name in names[:-1]} | {names[-1]: random.random(20)})
    X = X.mask(random.random(X.shape) < 0.05).assign(id=[f"{name}{n}" for n in (1, 2) for name in names])
    y, query = pd.Series(names * 2, name=names[0]), X.iloc[:1].drop(columns="id")
    models = [ID3Classifier(max_depth=1), C45Classifier(), KNeighborsClassifier(weights="distance")]
    steps = [worked_steps(X, y, model, query, depth=1, lang=lang) for model in models]
    explained = [explain(model.fit(X, y), query.mask([[True] * 9 + [False]]), lang=lang) for model in models]
    return [result.to_document() for result in steps + explained]


@pytest.mark.parametrize("lang", LANGUAGES)
def test_special_characters_are_escaped_and_preserved(lang):
    baseline_names = [
        f"zq{sorted(SPECIAL_NAMES).index(name)}w" for name in SPECIAL_NAMES
    ]  # same sort order, so the same models
    for document, baseline in zip(
        make_documents(tuple(SPECIAL_NAMES), lang), make_documents(tuple(baseline_names), lang), strict=True
    ):
        for read in (
            str,
            lambda d: ParsedHtml(d.render("html")).text,
            lambda d: parse_markdown(d.render("markdown")).text,
        ):
            text, expected = read(document), read(baseline)
            assert [text.count(name) for name in SPECIAL_NAMES] == [expected.count(name) for name in baseline_names]
        assert ParsedHtml(document.render("html")).tags == ParsedHtml(baseline.render("html")).tags


@pytest.mark.parametrize("lang", LANGUAGES)
def test_latex_compiles(lang, make_mixed_table, tmp_path):
    X = np.random.default_rng(0).normal(size=(5, 6)).round(3)
    documents = [
        *make_documents(tuple(SPECIAL_NAMES), lang),
        worked_steps(*make_mixed_table(1), "c45", lang=lang).to_document(),
    ]
    for metric in ("euclidean", "minkowski", "chebyshev", "cosine", "hamming"):
        model = KNeighborsClassifier(3, metric=metric, p=3, scale="standard")
        documents.append(worked_steps(X, list("ababa"), model, X[0] * 1e-7, lang=lang).to_document())
    blocks = [block for document in documents for block in document.blocks]
    compile_latex(Document(blocks, documents[0].title, lang).render("latex"), tmp_path)


def test_english_latex_compiles_with_pdflatex(tennis, tmp_path):
    steps = worked_steps(*tennis, "c45", {"Outlook": None, "Humidity": "High", "Wind": "Weak"})
    compile_latex(steps.render("latex"), tmp_path, "pdflatex")


def test_chinese_output_is_translated_and_aligned():
    X = pd.DataFrame({"天气": ["晴", "多云", "晴", "雨夹雪", None, "多云"], "气温": [1, 2, 3, 4, 5, 6]})
    y = pd.Series(["去", "不去", "去", "不去", "去", "去"], name="出门")
    for model in ("ID3", "C4.5", "k-NN"):
        steps = worked_steps(X, y, model, {"天气": None, "气温": 2}, lang="zh")
        assert set(re.findall("[A-Za-z]{2,}", str(steps))) <= {"ID", "NN", "log"}
        for table in (block for block in steps.to_document().blocks if isinstance(block, Table)):
            bordered = Table([*table.header, "|"], [[*row, "|"] for row in table.rows], table.align)
            assert len({get_display_width(line) for line in str(Document([bordered])).splitlines()}) == 1
