"""The report and the SVG diagrams, rendered in a browser."""

import shutil
import subprocess

import numpy as np
import pytest

from nearleaf import export
from nearleaf.document.svg import FONT_FAMILY
from tests.exports import cases
from tests.exports.cases import fit_knn_model, fit_tree_model

OUTLINE_LINE_SELECTOR = ".nl-outline :is(summary, .nl-leaf)"
COMMON_FONTS = {
    *("Arial", "DejaVu Sans", "FreeSans", "Liberation Sans", "Noto Sans", "Open Sans", "Roboto", "Verdana"),
    *("Noto Sans CJK SC", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),
}

# Returns the texts that overlap another text, the border of a box or the border of the image.
FIND_OVERLAPS_SCRIPT = """() => {
  const boxes = kind => [...document.querySelectorAll(kind)].map(e => [e.textContent, e.getBoundingClientRect()]);
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
  const within = (a, b) => a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  const texts = boxes("text"), nodeBoxes = boxes("rect[rx]"), whole = boxes("svg")[0][1];
  return texts.filter(([, a]) => !within(a, whole)
    || texts.some(([, b]) => a !== b && meet(a, b))
    || nodeBoxes.some(([, b]) => meet(a, b) && !within(a, b))).map(([text]) => text);
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser, tmp_path):
    """Return a function that opens markup as a local file. Any console message or other request fails the test."""
    context, problems = browser.new_context(offline=True, viewport={"width": 1200, "height": 900}), []

    def open_markup(markup, suffix="html"):
        path = tmp_path / f"page.{suffix}"
        path.write_text(markup, "utf-8")
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_markup
    context.close()
    assert problems == []


def count_visible_lines(page):
    return page.eval_on_selector_all(
        OUTLINE_LINE_SELECTOR, "lines => lines.filter(line => line.checkVisibility()).length"
    )


def test_large_tree_starts_collapsed_and_expands(open_page):
    model = cases.fit_wide_tree()
    page = open_page(export(model, "html"))
    initial_count = count_visible_lines(page)
    assert model.tree.leaf_count >= 500
    assert 3 <= initial_count <= 25

    page.locator("details:not([open]) > summary").first.click()
    assert count_visible_lines(page) > initial_count
    page.locator("summary").first.click()
    assert count_visible_lines(page) == 1
    page.get_by_label("Open every branch").check()
    assert count_visible_lines(page) == len(model.tree)


def test_every_node_of_a_tree_of_depth_1199_can_be_shown(open_page):
    page = open_page(export(cases.fit_deep_tree(), "html"))
    page.get_by_label("Open every branch").check()
    assert count_visible_lines(page) == 2399


@pytest.mark.parametrize("fit", [fit_tree_model, fit_knn_model])
def test_page_has_all_sections_and_fits_viewport(open_page, iris, fit):
    page = open_page(export(fit(*iris), "html", X=iris[0], y=iris[1]))
    section_titles = (
        ["The whole tree", "strongest rules"]
        if fit is fit_tree_model
        else ["Accuracy against k", "picture of the classes"]
    )
    text = page.inner_text("main")
    for words in ["Rows tested", "confusion matrix", "precision", "Which columns matter", *section_titles]:
        assert words in text
    for width in 1200, 360:
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("label", ["low", "a very long category name that no diagram could fit " * 4])
def test_tree_picture_is_whole_and_readable_at_phone_width(open_page, label):
    X = {"level": [label, "high"] * 20, "monthly charge": np.arange(40) % 8}
    model = fit_tree_model(X, [f"class {n % 2} {n % 8 // 3}" for n in range(40)])
    page = open_page(export(model, "html"))
    assert page.locator(".nl-diagram svg").is_visible() == (label == "low")
    assert page.locator(".nl-cards").is_visible() == (label != "low")
    page.set_viewport_size({"width": 360, "height": 800})
    script = (
        "cards => cards.map(card => [card.getBoundingClientRect().right, parseFloat(getComputedStyle(card).fontSize)])"
    )
    right_edges, font_sizes = np.transpose(page.eval_on_selector_all(".nl-cards div", script))
    assert len(right_edges) == len(model.tree)
    assert 0 < right_edges.min() <= right_edges.max() <= 360
    assert font_sizes.min() >= 12
    assert not page.locator(".nl-diagram svg").is_visible()


@pytest.mark.parametrize("fit", [fit_tree_model, fit_knn_model])
def test_markup_in_data_is_displayed_as_text(open_page, fit):
    injection = "<img src=x onerror=console.log(1)>\"'><script>console.log(2)</script>"
    X, y = (
        {injection: cases.SPECIAL_NAMES * 6, "</svg>": np.arange(60.0) % 10},
        [injection, *cases.SPECIAL_NAMES[1:]] * 6,
    )
    page = open_page(export(fit(X, y, target=injection), "html", X=X, y=y))
    assert page.title() == f"Predicting {injection}"
    assert page.locator("script, img").count() == 0
    assert all(text in page.inner_text("main") for text in y)


def assert_no_overlaps(page):
    """Check the image in its own font list, then in each installed font of COMMON_FONTS."""
    installed = subprocess.check_output(["fc-list", "--format", "%{family[0]}\n"], encoding="utf-8").splitlines()
    for font in [FONT_FAMILY, *sorted(COMMON_FONTS.intersection(installed))]:
        page.evaluate("font => document.querySelector('svg').setAttribute('font-family', font)", font)
        assert page.evaluate(FIND_OVERLAPS_SCRIPT) == [], font


@pytest.mark.parametrize(
    "labels",
    [
        ["清晰", "稍糊但是仍然可以看见纹理的西瓜", "模糊，ｗｉｄｅ"],
        ["WWWWMMMMWWWWMMMM", "ЖЩЖЩ ШЮ ЖЩЖЩ ШЮЖЩ", "i"],
        ["0123456789" * 4, "houndbogand_punnedhound_0000000000", "<<<<<<<<====>>>>>>>>####"],
        ["ΩΜΘΦΨ ωφψ ΟΔΟΣ ΩΜΘΦΨ", "шиншиллы жующие мышьяк", "Œuvre ÆØÅ größer Ñandú"],
        ["மாதாந்திர வருமானம்", "ഉപഭോക്താവിന്റെ വരുമാനം", "الدخل الشهري للشخص"],
        ["รายได้ต่อเดือน", "월간 소득 ユーザー मासिक आय", "😀😀😀😀😀😀 ✅✅✅"],
    ],
    ids=["chinese", "wide letters", "digits and symbols", "european", "south indic and arabic", "asian and emoji"],
)
def test_text_of_any_script_fits_its_box(open_page, labels):
    X = {labels[1]: labels * 4, labels[0]: np.arange(12) * 1000.5}
    model = fit_tree_model(X, labels * 3 + labels[::-1], target=labels[1])
    assert_no_overlaps(open_page(export(model, "svg"), suffix="svg"))


def test_large_svg_has_no_overlaps(open_page):
    assert_no_overlaps(open_page(export(cases.fit_wide_tree(), "svg", max_nodes=200), suffix="svg"))
