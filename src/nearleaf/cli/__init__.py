"""The command line: one module per command.

A command imports the rest of nearleaf inside its function, which keeps start-up fast for `--help` and other commands.
"""

from nearleaf.cli.app import main

__all__ = ["main"]
