"""Register the commands, and convert input errors into one message and an exit status."""

import os
import sys
import warnings
from contextvars import copy_context
from importlib import import_module
from typing import Annotated

import typer

from nearleaf import __version__
from nearleaf.cli.output import print_message
from nearleaf.errors import InputError, NearleafWarning
from nearleaf.runtime.temporary import remove_temporary_paths

COMMANDS = ("train", "predict", "evaluate", "explain", "steps", "export", "warmup")
EXIT_INTERRUPTED, EXIT_CLOSED_PIPE = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def _print_version(requested: bool) -> None:
    if requested:
        print(f"nearleaf {__version__}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Exact k-nearest-neighbour and decision-tree classification that shows its reasoning.

    \b
    Examples:
      nearleaf train customers.xlsx --target churned -o churn.nearleaf
      nearleaf predict churn.nearleaf new.csv -o scored.csv
      nearleaf explain churn.nearleaf new.csv --row 3
      nearleaf steps examples/play_tennis.csv
    """


def _build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_parse_global_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # plain help starts faster, and does not parse brackets as markup
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command(name)(getattr(import_module(f"nearleaf.cli.{name}"), f"run_{name}_command"))
    return app


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    with warnings.catch_warnings():
        warnings.simplefilter("default", NearleafWarning)
        warnings.showwarning = lambda message, *_, **__: print_message(str(message))
        try:
            try:
                copy_context().run(_build_app(arguments), arguments, prog_name="nearleaf")
            finally:
                sys.stdout.flush()
        except (KeyboardInterrupt, SystemExit) as ending:
            if getattr(ending, "code", EXIT_INTERRUPTED) != EXIT_INTERRUPTED:
                raise
            remove_temporary_paths()
            os._exit(EXIT_INTERRUPTED)  # a normal exit would wait for the compiler
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
            sys.exit(EXIT_CLOSED_PIPE)
        except (InputError, OSError, MemoryError) as error:
            print_message(f"Error: {_format_error(error)}")
            sys.exit(1)


def _format_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for this job."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
