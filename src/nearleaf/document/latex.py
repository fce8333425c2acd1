"""Render a document as LaTeX. XeLaTeX compiles any output; pdfLaTeX only Western European text."""

import re
from collections.abc import Sequence

from nearleaf.document import Bar, Exponent, Formula, Fraction, Markup, MathPart, Muted, Root, Strong, Text, Word
from nearleaf.document.blocks import Block, Bullets, Heading, Note, Outline, Paragraph, Table
from nearleaf.document.characters import escape_unprintable, get_display_width
from nearleaf.document.inline import to_plain_text
from nearleaf.errors import format_list, warn

ROWS_PER_BOX = 32  # each table is boxed so that it can be scaled to the line width, and a box cannot span pages
MAX_UNWRAPPED_CELL_WIDTH = 60
MAX_RADICAND_LENGTH = 80  # characters; a line cannot break under a root sign

_MATH_SYMBOLS = {
    "−": "-",
    "×": r"\times ",
    "≤": r"\le ",
    "≥": r"\ge ",
    "≠": r"\ne ",
    "≈": r"\approx ",
    "±": r"\pm ",
    "→": r"\to ",
    "←": r"\leftarrow ",
    "∞": r"\infty ",
    "Σ": r"\Sigma ",
    "√": r"\surd ",
    "²": "^2",
    "₂": "_2",
}
_ESCAPES = {
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\ or \item they would start an option
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
}
_TEXT_TRANSLATION = str.maketrans(
    _ESCAPES | {sign: rf"\ensuremath{{{command.strip()}}}" for sign, command in _MATH_SYMBOLS.items()}
)
_MATH_TRANSLATION = str.maketrans(_MATH_SYMBOLS | {"…": r"\dots ", "%": r"\%"})
_LIGATURE = re.compile(r"([-, ])(?=\1)")  # TeX would merge the repeated character
_CJK = re.compile("[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")
_NON_LATIN = re.compile("[\u0250-\u1dff\u1f00-\u1fff\u2070-\u2e7f]")
# Not Latin, Greek, Cyrillic, punctuation or CJK, so that the document's fonts may have no glyph for it.
_UNCOVERED = re.compile(f"(?!{_CJK.pattern})[^\0-\u052f\u1e00-\u206f\u20ac]")

_PREAMBLE = r"""\documentclass[11pt,a4paper]{article}
\usepackage{amsmath,array,booktabs,graphicx,iftex}
\usepackage[margin=2.2cm]{geometry}
\ifPDFTeX\usepackage[T1]{fontenc}\usepackage{lmodern}\else\usepackage{fontspec}\fi
\tracinglostchars=2
\setcounter{secnumdepth}{0}
\setlength{\parskip}{0.6em}
\setlength{\lineskiplimit}{0.3em}
\setlength{\lineskip}{0.3em}
\renewcommand{\arraystretch}{1.3}
\newsavebox{\tablebox}
\newcommand{\fitted}[1]{\sbox{\tablebox}{#1}\par
  \ifdim\wd\tablebox>\linewidth\resizebox{\linewidth}{!}{\usebox{\tablebox}}\else\usebox{\tablebox}\fi\par}
\newcommand{\indented}[2]{{\leftskip=#1\hangindent=2em\noindent\strut#2\par}}
"""
_XELATEX_COMMENT = "% Compile with xelatex.\n"
_CJK_FONTS = r"""\usepackage{xeCJK}
\IfFontExistsTF{Noto Serif CJK SC}{\setCJKmainfont{Noto Serif CJK SC}}{}
"""
_NON_LATIN_FONTS = r"""\ifPDFTeX\else
\IfFontExistsTF{DejaVu Serif}{\setmainfont{DejaVu Serif}[Scale=0.9]}{}
\fi
"""
_GLYPH_FALLBACK = r"""\newcommand{\glyph}[2]{\iffontchar\font"#2\relax#1\else\mbox{\scriptsize[U+#2]}\allowbreak\fi}
"""


def render_latex(title: str, blocks: Sequence[Block]) -> str:
    parts = [rf"{{\LARGE\bfseries {_escape_text(title)}\par}}"] if title else []
    body = "\n\n".join([*parts, *filter(None, map(_render_block, blocks))])
    comment, cjk_fonts = (_XELATEX_COMMENT, _CJK_FONTS) if _CJK.search(body) else ("", "")
    preamble = _PREAMBLE + cjk_fonts + (_NON_LATIN_FONTS if _NON_LATIN.search(body) else "")
    if uncovered := sorted(set(_UNCOVERED.findall(body))):
        warn(
            f"LaTeX's default fonts may have no glyph for {format_list(uncovered)}, and such a character is printed as "
            "its code point. Choose a font with \\setmainfont, or write HTML, which shows every script."
        )
        comment, preamble = _XELATEX_COMMENT, preamble + _GLYPH_FALLBACK
        body = _UNCOVERED.sub(lambda match: rf"\glyph{{{match[0]}}}{{{ord(match[0]):04X}}}", body)
    return f"{comment}{preamble}\\begin{{document}}\n\\raggedright\n\n{body}\n\n\\end{{document}}\n"


def render_math(formula: Formula) -> str:
    """Return the math-mode source of `formula`, without delimiters."""
    return "".join(map(_render_math_part, formula.parts)).strip()


def _render_math_part(part: MathPart) -> str:
    match part:
        case Word(text):
            return rf"\text{{{_escape_text(text)}}}"
        case Fraction(numerator, denominator):
            return rf"\frac{{{_render_math_part(numerator)}}}{{{_render_math_part(denominator)}}}"
        case Exponent(power):
            return f"^{{{_render_math_part(power)}}}"
        case Root(radicand) if len(radicand) > MAX_RADICAND_LENGTH:
            return rf"\bigl({_render_math_part(radicand)}\bigr)^{{1/2}}"
        case Root(radicand):
            return rf"\sqrt{{{_render_math_part(radicand)}}}"
    digits_grouped = re.sub(r"(?<=\d),(?=\d)", "{,}", part)
    translated = re.sub(r"e([-+]\d+)", r"\\text{e\1}", digits_grouped).translate(_MATH_TRANSLATION)
    return re.sub("log|max", r"\\\g<0>", translated).replace(", ", r",\allowbreak ")


def _escape_text(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", escape_unprintable(text).translate(_TEXT_TRANSLATION))


def _render_inline(text: Text) -> str:
    match text:
        case str():
            return _escape_text(text)
        case Strong(inner):
            return rf"\textbf{{{_render_inline(inner)}}}"
        case Muted(inner) | Markup(_, inner):
            return _render_inline(inner)
        case Bar(fraction):
            return rf"\rule{{{fraction * 5:.2f}em}}{{1.2ex}}"
        case Formula():
            return f"${render_math(text)}$"
    return "".join(map(_render_inline, text))


def _render_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return rf"\{'sub' * (level - 1)}section*{{{_render_inline(text)}}}"
        case Paragraph(text):
            return _render_inline(text)
        case Note(text):
            return _render_environment("quote", [_render_inline(text)])
        case Formula():
            return rf"\indented{{1.5em}}{{$\displaystyle {render_math(block)}$}}"
        case Bullets(items) if items:
            return _render_environment("itemize", [rf"\item {_render_inline(item)}" for item in items])
        case Table() if block.alignments:
            return _render_table(block)
        case Outline():
            return _render_outline(block)
    return ""


def _render_environment(name: str, lines: list[str], argument: str = "") -> str:
    return "\n".join([rf"\begin{{{name}}}{argument}", *lines, rf"\end{{{name}}}"])


def _render_outline(outline: Outline) -> str:
    """Return indented lines without paragraph spacing. The indent step shrinks so that the deepest line fits."""
    lines = [(indent, _render_inline(text)) for indent, text in outline.iter_entries()]
    step = min(1.5, 24 / max((indent + 1 for indent, _ in lines), default=1))
    indented = [rf"\indented{{{indent * step:.1f}em}}{{{line}}}" for indent, line in lines]
    return "\n".join([r"\medskip\begingroup\setlength{\parskip}{0pt}", *indented, r"\endgroup"])


def _render_table(table: Table) -> str:
    columns = "".join(
        r"p{0.45\linewidth}"
        if any(
            get_display_width(to_plain_text(row[j])) > MAX_UNWRAPPED_CELL_WIDTH
            for row in (table.header, *table.rows)
            if row
        )
        else align
        for j, align in enumerate(table.alignments)
    )
    header = [_render_row(table.header, False), r"\midrule"] if table.header else []
    rows = [_render_row(row, index in table.highlighted) for index, row in enumerate(table.rows)]
    boxes = (rows[start : start + ROWS_PER_BOX] for start in range(0, len(rows) or 1, ROWS_PER_BOX))
    tabulars = (
        _render_environment("tabular", [r"\toprule", *header, *box, r"\bottomrule"], f"{{{columns}}}") for box in boxes
    )
    return "\n".join(rf"\fitted{{{tabular}}}" for tabular in tabulars)


def _render_row(cells: Sequence[Text], highlighted: bool) -> str:
    # The braces stop booktabs from parsing a bracket in the first cell as the rule's optional argument.
    return "{}" + " & ".join(_render_inline(Strong(cell) if highlighted else cell) for cell in cells) + r" \\"
