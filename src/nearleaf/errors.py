"""Exceptions, warnings, and helpers that format their messages."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches

from nearleaf.diagnostics import Diagnostic


class InputError(ValueError):
    """Invalid data or parameters.

    The message names each option as a keyword argument in backticks, such as `date_order=`, which the command line
    prints as the flag --date-order.

    Examples
    --------
    >>> issubclass(InputError, ValueError)
    True
    """


class NoRowsError(InputError):
    """A file has no rows. Reading a directory skips such files."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


class NearleafWarning(UserWarning):
    """A condition in the data that does not stop the job, such as a dropped column.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=NearleafWarning):
    ...     pass  # any such warning in this block raises an exception
    """


def warn(*messages: str | Diagnostic) -> None:
    """Issue one `NearleafWarning` for each message."""
    for message in messages:
        warnings.warn(str(message), NearleafWarning, stacklevel=3)


def format_list(names: Iterable[object], max_count: int = 12) -> str:
    """Return the quoted names, truncated after `max_count`."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:max_count]) + (f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else "")


def suggest_name(requested: str, names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `names` or, if none is close, lists them."""
    by_casefold = {name.casefold(): name for name in names}
    if matches := get_close_matches(requested.casefold(), by_casefold, n=1):
        return f"Did you mean {by_casefold[matches[0]]!r}?"
    return f"The columns are {format_list(by_casefold.values())}."


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return a phrase such as '1 row' or '2,000 rows'."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
