"""Flags for the language, format and destination of worked steps and explanations."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from nearleaf.cli.options import AsJson, Language, make_choice_option
from nearleaf.cli.output import print_document
from nearleaf.errors import InputError

if TYPE_CHECKING:
    from nearleaf.explanation.translator import Translator

FORMAT_BY_SUFFIX = {".md": "markdown", ".markdown": "markdown", ".tex": "latex", ".html": "html", ".htm": "html"}
UNSUPPORTED_SUFFIXES = (".pdf", ".doc", ".docx", ".xls", ".xlsx", ".pptx", ".png", ".jpg", ".jpeg")

DocumentFormat = Literal["text", "markdown", "latex", "html"]


@dataclass(frozen=True)
class DocumentOptions:
    lang: str
    digits: int
    to: str
    as_json: bool
    output: Path | None

    def make_translator(self) -> "Translator":
        from nearleaf.explanation.translator import Translator

        return Translator(self.lang, self.digits)

    def write_document(self, result: Any) -> None:
        print_document(result, to=self.to, as_json=self.as_json, output=self.output)


def parse_document_flags(
    lang: Language = "en",
    to: Annotated[DocumentFormat | None, make_choice_option("The format.  [default: by OUT's suffix, or text]")] = None,
    digits: Annotated[int, Option(min=1, max=10, metavar="N", help="Decimal places.")] = 3,
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help="Write to this file.")] = None,
    as_json: AsJson = False,
) -> DocumentOptions:
    suffix = output.suffix.lower() if output else ""
    if suffix in (*UNSUPPORTED_SUFFIXES, ".svg"):
        raise InputError(f"Cannot write {suffix} files. Write .html and print it, or write .tex and run xelatex on it.")
    if to and as_json:
        raise InputError(f"--json and --to {to} are two different formats. Choose one.")
    as_json = as_json or (suffix == ".json" and not to)
    return DocumentOptions(lang, digits, to or FORMAT_BY_SUFFIX.get(suffix, "text"), as_json, output)
