"""The user's choices for a report."""

from dataclasses import dataclass, field

from nearleaf.explanation.translator import Translator


@dataclass(frozen=True)
class ReportOptions:
    translator: Translator = field(default_factory=Translator)
    show_rows: bool = False  # whether individual rows, and messages that quote them, may be shown
    title: str | None = None
