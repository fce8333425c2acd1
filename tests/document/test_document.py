import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nearleaf import InputError, NearleafWarning
from nearleaf.document import (
    FORMATS,
    Bar,
    Bullets,
    Document,
    Figure,
    Formula,
    Fraction,
    Heading,
    Markup,
    Muted,
    Note,
    Outline,
    Paragraph,
    Root,
    Strong,
    Table,
    Word,
    get_display_width,
)
from tests.document.parsers import SPECIAL_NAMES, ParsedHtml, compile_latex, parse_markdown

OCCURRENCE_COUNT = 10
MARKUP = [*"*_`[]()<>&|\\$#~!+-=.1 a@:", "&amp;", "```", "http://", "www.", "<b>"]
ENTROPY = Formula(Word("Entropy"), " = −", Fraction("9", "14"), " log₂ ", Fraction("9", "14"), " ≤ ", Root("2² + 1"))


def make_blocks(name):
    """Return blocks that contain `name` OCCURRENCE_COUNT times."""
    return [
        Heading(name),
        Paragraph(name),
        Note(Strong(name)),
        Bullets([name]),
        Table([name, "share"], [[name, Bar(0.5)], [Muted(name), "1"]], highlighted={0}),
        Formula(Word(name), " = 1"),
        Outline([(0, name), (1, name)]),
    ]


def make_deep_outline(depth):
    return Outline([entry for level in range(depth) for entry in [(level, "leaf"), (level, "branch")]])


@pytest.mark.parametrize("name", SPECIAL_NAMES)
def test_special_characters_are_escaped_and_preserved(name):
    document, baseline = Document(make_blocks(name)), Document(make_blocks("x"))
    assert str(document).count(name) == OCCURRENCE_COUNT
    for read in (lambda d: ParsedHtml(d.render("html")), lambda d: ParsedHtml(d._repr_html_())):
        assert read(document).text.count(name) == OCCURRENCE_COUNT
        assert read(document).tags == read(baseline).tags
    assert parse_markdown(document.render("markdown")).text.count(name) == OCCURRENCE_COUNT


@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=6).map("".join).filter(lambda s: s == s.strip()))
@example("1. a")
@example("---")
@example("[a](http://b)")
@example("a|\\|b")
@example("a #")
def test_markdown_round_trips_text(name):
    page = parse_markdown(
        Document([Heading(name), Paragraph(name), Bullets([name]), Table([name], [])]).render("markdown")
    )
    assert [line for line in page.text.split("\n") if line] == [name] * 4
    assert page.tags == ["h2", "p", "ul", "li", "table", "thead", "tr", "th"]


@pytest.mark.parametrize("to", FORMATS)
def test_control_characters_are_escaped(to):
    rendered = Document(make_blocks("a\x1b[2J\r\x9b\u202e\udc80"), "\x07").render(to)
    assert rendered.replace("\n", "").isprintable()
    assert rendered.count("x1b") == OCCURRENCE_COUNT


def test_latex_escapes_special_characters():
    latex = Document([Paragraph(r"""R&D <5 100%_x \input{a} "--' [b]""")]).render("latex")
    expected = r"R\&D \textless{}5 100\%\_x \textbackslash{}input\{a\} \textquotedbl{}-{}-\textquotesingle{} {[}b{]}"
    assert expected in latex


@pytest.mark.parametrize(
    ("engine", "names"), [("xelatex", [*SPECIAL_NAMES, "Возраст", "été"]), ("pdflatex", SPECIAL_NAMES[:-1])]
)
def test_latex_compiles(engine, names, tmp_path):
    blocks = [block for name in [*names, "(a) $^~#{ ≤"] for block in make_blocks(name)]
    wide = Table(["column"] * 30, [["0.123"] * 30] * 100)
    long_text = Table([], [["a long cell " * 20, "1"]])
    compile_latex(
        Document([*blocks, ENTROPY, wide, long_text, make_deep_outline(60)], names[-1]).render("latex"),
        tmp_path,
        engine,
    )


def test_formula_renders_in_each_format():
    document = Document([ENTROPY])
    assert str(document) == "  Entropy = −9/14 log₂ 9/14 ≤ √(2² + 1)"
    assert ParsedHtml(document._repr_html_()).text.strip() == "Entropy = −9/14 log₂ 9/14 ≤ √2² + 1"
    expected = r"$\text{Entropy} = -\frac{9}{14} \log_2 \frac{9}{14} \le \sqrt{2^2 + 1}$"
    assert document.render("markdown").split() == expected.split()


def test_table_aligns_wide_characters():
    table = Table(["纹理", "n"], [["清晰", "9"], ["blurred", "10"]])
    assert str(Document([table])).split("\n") == ["  纹理      n", "  -------  --", "  清晰      9", "  blurred  10"]


@pytest.mark.parametrize("text", ["the quick brown fox " * 9, "信息增益最大，因此选它。" * 9])
def test_wrapping_preserves_paragraph_text(text):
    lines = Document([Paragraph(text)]).render(width=31).splitlines()
    assert 25 < max(map(get_display_width, lines)) <= 31
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert not any(line[0] in "，。" for line in lines)


def test_ansi_styles_have_zero_width():
    document = Document([Table(["a", "b"], [[Strong("xyz"), "1"], ["p", "2"]])])
    styled = document.render(styled=True)
    assert "\x1b[1mxyz" in styled
    assert styled.replace("\x1b[1m", "").replace("\x1b[2m", "").replace("\x1b[22m", "") == document.render()


def test_outline_renders_branch_guides():
    outline = Outline([(0, "a"), (1, "b"), (2, "c"), (2, "d"), (1, "e"), (2, "f"), (0, "g")], open_depth=1)
    assert str(Document([outline])) == "a\n├─ b\n│  ├─ c\n│  └─ d\n└─ e\n   └─ f\ng"
    page = Document([outline]).render("html")
    assert (page.count("<details open>"), page.count("<details>"), page.count("</details>")) == (1, 2, 3)


@pytest.mark.parametrize("to", FORMATS)
def test_outline_size_is_linear_in_depth(to):
    shallow, deep = (Document([make_deep_outline(depth)]).render(to) for depth in (1200, 2400))
    assert len(deep) < 2.1 * len(shallow)
    assert "2400" in deep


def test_html_outline_nesting_is_bounded():
    page = ParsedHtml(Document([make_deep_outline(1200)]).render("html"))
    assert page.details_depth == 0
    assert page.max_details_depth < 100


def test_figure_renders_in_html_and_markdown_only():
    document = Document([Figure("<svg><text>a</text></svg>", "A tree")])
    assert "svg" in ParsedHtml(document.render("html")).tags
    assert document.render("markdown").startswith("![A tree](data:image/svg+xml;base64,")
    assert str(document) == ""


def test_unknown_format_raises():
    with pytest.raises(InputError, match=r"'pdf'.*'markdown'"):
        Document([]).render("pdf")


def test_text_renderer_skips_slow_imports():
    script = (
        "import sys; from nearleaf.document import *; str(Document([Table(['a'], [['b']])]));"
        "assert not {'numpy', 'rich.console', 'html'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_wide_table_is_split_by_columns():
    table = Table(["row", "first", "second", "third"], [["a", "1", "2", "3"]])
    assert Document([table]).render(width=20).split("\n") == [
        *["  row  first  second", "  ───  ─────  ──────", "  a        1       2", ""],
        *["  row  third", "  ───  ─────", "  a        3", ""],
    ]


def test_markup_and_style_apply_to_html_only():
    document = Document([Paragraph(Markup("<i>web</i>", "a & b"))], style="i { color: red }")
    for page in (document.render("html"), document._repr_html_()):
        assert "<p><i>web</i></p>" in page
        assert "i { color: red }</style>" in page
    assert (str(document), document.render("markdown")) == ("a & b", "a & b\n")
    assert r"a \& b" in document.render("latex")


def test_formula_breaks_before_equals_sign():
    document = Document([Formula("d = 100 + 200 + 300 = 300 + 300 = 600")])
    assert document.render(width=28) == "  d = 100 + 200 + 300\n      = 300 + 300 = 600\n"


@pytest.mark.parametrize("name", ["نعم ใช่ 😀", "כן हाँ ★"])
def test_latex_keeps_and_names_characters_that_fonts_may_lack(name, tmp_path):
    with pytest.warns(NearleafWarning, match=f"no glyph for .*'{name[-1]}'"):
        latex = Document(make_blocks(name), name).render("latex")
    assert set(name) <= set(latex)
    compile_latex(latex, tmp_path)
