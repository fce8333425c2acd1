"""Print results to standard output, and diagnostics and progress to standard error."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from shutil import get_terminal_size
from threading import Lock
from time import monotonic
from typing import Any

from nearleaf.diagnostics import Diagnostic, convert_options_to_flags

PROGRESS_DELAY_SECONDS = 1.0

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_message_language = ContextVar("message_language", default="en")


def set_message_language(lang: str) -> str:
    """The callback of --lang. It applies to the current context, which `main` creates for each command."""
    _message_language.set(lang)
    return lang


def print_message(message: str) -> None:
    """Print to standard error, with options as flags. Control characters, which may come from data, are escaped."""
    if (lang := _message_language.get()) != "en":
        from nearleaf.explanation.translator import Translator

        message = Translator(lang).translate_message(message)
    text = convert_options_to_flags(message)
    print(_CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text), file=sys.stderr)


def print_written_paths(*paths: Path | None) -> None:
    for path in filter(None, paths):
        print_message(f"Wrote {path}.")


def serialize_diagnostics(diagnostics: Iterable[Diagnostic]) -> dict[str, list[str]]:
    return {"notes": [convert_options_to_flags(diagnostic.message) for diagnostic in diagnostics]}


def print_json(result: Any, output: Path | None = None) -> None:
    def convert_value(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    write_output(json.dumps(result, ensure_ascii=False, indent=2, default=convert_value) + "\n", output)


def print_document(result: Any, *, to: str = "text", as_json: bool = False, output: Path | None = None) -> None:
    """Print a document, or anything with its `render` and `to_data`, or write it to `output`."""
    if as_json:
        print_json(result.to_data(), output)
    elif to == "text" and output is None and sys.stdout.isatty():
        write_output(result.render(to, width=get_terminal_size().columns, styled="NO_COLOR" not in os.environ))
    else:
        write_output(result.render(to), output)


def write_output(text: str, output: Path | None = None) -> None:
    if output is None:
        sys.stdout.write(text)
        return
    from nearleaf.io.atomic import write_atomically  # its package imports NumPy and Arrow, which --help does not need

    with write_atomically(output) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")
    print_written_paths(output)


@contextmanager
def show_progress() -> Iterator[None]:
    """On a terminal, draw a bar for each labeled task, once the block has run for `PROGRESS_DELAY_SECONDS`."""
    from nearleaf.runtime.threads import progress_listener

    with ExitStack() as stack:
        if sys.stderr.isatty():
            stack.callback(progress_listener.reset, progress_listener.set(_ProgressBars(stack)))
        yield


class _ProgressBars:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._start = monotonic()
        self._lock = Lock()
        self._display: Any = None
        self._bars: dict[str, Any] = {}

    def __call__(self, label: str, done: int, total: int) -> None:
        """A total of 0 means that it is unknown."""
        if monotonic() - self._start < PROGRESS_DELAY_SECONDS:
            return
        with self._lock:
            if self._display is None:
                from rich.console import Console
                from rich.progress import Progress

                display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                self._display = self._stack.enter_context(display)
            if label not in self._bars:
                self._bars[label] = self._display.add_task(label, total=total or None)
            self._display.update(self._bars[label], completed=done, total=total or None, visible=done != total)
