"""Parsers and compilers that check rendered HTML, Markdown and LaTeX."""

import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

SPECIAL_NAMES = ["R&D <5", "C:\\new\\", '6" pipe', "a,b", "O'Neil", "[red]", "100%_x", "=1+1", "</script>", "年龄"]


class ParsedHtml(HTMLParser):
    """The visible text, the start tags and the <details> nesting depth of HTML markup."""

    def __init__(self, markup):
        super().__init__()
        self.text, self.tags, self.details_depth, self.max_details_depth = "", [], 0, 0
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.details_depth += tag == "details"
        self.max_details_depth = max(self.max_details_depth, self.details_depth)

    def handle_endtag(self, tag):
        self.details_depth -= tag == "details"

    def handle_data(self, data):
        if self.cdata_elem != "style":
            self.text += data


def parse_markdown(markdown):
    return ParsedHtml(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


def compile_latex(source, directory, engine="xelatex"):
    """Compile `source`, and assert that the log reports no missing glyph and no overfull box."""
    if not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    (directory / "page.tex").write_text(source, "utf-8")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "page.tex"]
    process = subprocess.run(command, cwd=directory, capture_output=True, timeout=120, check=False)
    log = (directory / "page.log").read_text("utf-8", "replace")
    assert process.returncode == 0, log[-2000:]
    assert "Missing character" not in log
    assert "Overfull" not in log
