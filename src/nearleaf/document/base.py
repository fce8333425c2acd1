"""The document type, and the base class of results that render through a document."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearleaf.document.blocks import Block
from nearleaf.errors import InputError, format_list

FORMATS = ("text", "markdown", "latex", "html")


class Displayable:
    """The base class of results that print, display in a notebook and render through `to_document`."""

    def to_document(self) -> "Document":
        raise NotImplementedError

    def render(self, to: str = "text", *, width: int | None = None, styled: bool = False) -> str:
        """Render the result as text, Markdown, LaTeX or HTML.

        Parameters
        ----------
        to : {"text", "markdown", "latex", "html"}, default="text"
            The output format. "latex" and "html" give standalone documents.
        width : int, default=None
            For "text": the line width that paragraphs and tables must fit. None disables wrapping.
        styled : bool, default=False
            For "text": whether to add ANSI codes for bold and faint text.

        Returns
        -------
        str
            The rendered document, ending in a newline.
        """
        document = self.to_document()
        if to == "text":
            from nearleaf.document.text import render_text

            return render_text(document.title, document.blocks, width, styled)
        if to == "markdown":
            from nearleaf.document.markdown import render_markdown

            return render_markdown(document.title, document.blocks)
        if to == "latex":
            from nearleaf.document.latex import render_latex

            return render_latex(document.title, document.blocks)
        if to == "html":
            from nearleaf.document.html import render_page

            return render_page(document.title, document.blocks, document.lang, document.style)
        raise InputError(f"Cannot render to {to!r}. The formats are {format_list(FORMATS)}.")

    def __repr__(self) -> str:
        return self.render().removesuffix("\n")

    def _repr_html_(self) -> str:
        from nearleaf.document.html import render_fragment

        document = self.to_document()
        return render_fragment(document.title, document.blocks, document.lang, document.style)


@dataclass(frozen=True, repr=False)
class Document(Displayable):
    blocks: Sequence[Block]
    title: str = ""
    lang: str = "en"
    style: str = ""  # additional CSS for HTML output

    def to_document(self) -> "Document":
        return self
