"""`--lang zh` for train, evaluate and the report."""

import re
from pathlib import Path
from string import Formatter

import numpy as np
import pandas as pd
import pytest

import nearleaf
from nearleaf import InputError, train_model
from nearleaf.data.table import ColumnType
from nearleaf.explanation.translator import Translator, load_diagnostic_templates, load_messages
from tests.document.parsers import ParsedHtml

UNTRANSLATED_WORDS = {"AUC", "Brier", "CART", "MODEL", "OUT", "ROC", "csv", "html", "nearleaf", "predict"}


def write_loans(path, seed):
    rng = np.random.default_rng(seed)
    debt = rng.random(200).round(2)
    outcome = np.where(rng.random(200) < np.where(debt > 0.8, 0.7, 0.03), "违约", "正常")
    columns = {"编号": np.arange(200), "负债": np.where(debt < 0.05, np.nan, debt), "住房": rng.choice([*"租买"], 200)}
    table = pd.DataFrame(columns | {"结果": np.where(np.arange(200) == 0, "", outcome)})
    table.to_csv(path, index=False)


def find_english_words(text):
    without_flags = re.sub(r"`.*?`|\(-.*?\)|--[a-z-]+( none)?", "", text)
    return set(re.findall(r"[A-Za-z]{3,}", without_flags)) - UNTRANSLATED_WORDS


@pytest.mark.parametrize("flags", [[], ["--model", "knn", "-k", 9], ["--model", "c45", "--cost", "违约=5"]])
def test_chinese_output_has_no_english(cli, tmp_path, flags):
    write_loans("甲.csv", 0), write_loans("乙.csv", 1)
    for command in ["train", "甲.csv", "-o", "模型", *flags], ["evaluate", "模型", "乙.csv"]:
        result = cli(*command, "--lang", "ZH", "--report", "报告.html")
        page = (tmp_path / "报告.html").read_text("utf-8")
        assert '<html lang="zh"' in page
        assert "准确率" in result.out
        assert find_english_words(result.out + result.err + ParsedHtml(page.partition("</head>")[2]).text) == set()
    assert "Wrote" in cli("export", "模型", "-o", "报告.html", "--lang", "zh").err


def test_json_does_not_depend_on_the_language(cli):
    write_loans("甲.csv", 0)
    results = [cli("train", "甲.csv", "--model", "id3", "--json", "--lang", lang).json for lang in ("en", "zh")]
    assert results[0] == results[1]


def test_unknown_language_is_rejected_before_reading():
    with pytest.raises(InputError, match=r"`lang=`.*'fr'"):
        train_model("absent.csv", lang="fr")


def test_every_column_type_has_a_name():
    assert {f"type_{column_type}" for column_type in ColumnType} <= set(load_messages("en"))


def test_diagnostic_keeps_its_values_and_unknown_sentences():
    message = "Left out 1,200 rows with no value of 'a.b'. Something new."
    assert Translator("zh").translate_message(message) == "略去了 1,200 个缺少 'a.b' 的样本。 Something new."


def test_diagnostic_translations_match_the_source():
    """A reworded diagnostic would silently stay in English, so three words of each phrase must be in the source."""
    source = "".join(path.read_text("utf-8") for path in Path(nearleaf.__file__).parent.rglob("*.py"))
    source = re.sub(r'"\\?\s+f?"', "", source)  # joins adjacent string literals
    for pattern, translation in load_diagnostic_templates("zh"):
        assert {field for _, field, _, _ in Formatter().parse(translation) if field} <= set(pattern.groupindex)
        english = re.sub(r"\(\?P<.*?>.*?\)|s\?", "|", pattern.pattern).replace("\\", "")
        for words in map(str.split, re.findall(r"(?:[A-Za-z]+ ){3,}[a-z]+", english)):
            assert any(" ".join(words[i : i + 3]) in source for i in range(len(words) - 2)), english
