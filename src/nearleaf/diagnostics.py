"""Messages for the user that are not errors, and the command-line spelling of the options that messages name.

A message names an option in backticks, as a Python keyword argument: `date_order=` or `date_order='dmy'`. Being plain
text, the name survives f-strings, warnings and pickling. The command line prints it through `convert_options_to_flags`.
"""

import re
import shlex
from ast import literal_eval
from dataclasses import dataclass

_STRING_LITERAL = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_OPTION = re.compile(rf"`([a-z][a-z_]*)=({_STRING_LITERAL}|[\w.+-]*)`")
_IRREGULAR_FLAGS = {"n_neighbors": "-k", "p": "-p", "n_jobs": "--jobs", "max_leaf_nodes": "--max-leaves"}


@dataclass(frozen=True)
class Diagnostic:
    """A message on how data was read or used.

    Attributes
    ----------
    code : str
        Stable identifier of the condition, such as "unlabeled_rows".
    message : str
        The text for the user.
    contains_data : bool, default=False
        Whether `message` quotes a value from a row. A report omits such messages unless `show_rows` is set.

    Examples
    --------
    >>> print(Diagnostic("unlabeled_rows", "Left out 2 rows with no value of 'y'."))
    Left out 2 rows with no value of 'y'.
    """

    code: str
    message: str
    contains_data: bool = False

    def __str__(self) -> str:
        return self.message


def convert_options_to_flags(message: str) -> str:
    """Return `message` with `date_order='dmy'` written as --date-order dmy, and `header=False` as --no-header."""
    return _OPTION.sub(lambda match: _format_flag(*match.groups()), message)


def _format_flag(name: str, value: str) -> str:
    prefix = "--no-" if value == "False" else "--"
    flag = _IRREGULAR_FLAGS.get(name, prefix + name.replace("_", "-"))
    if value in ("", "True", "False"):
        return flag
    try:
        return f"{flag} {shlex.quote(str(literal_eval(value)))}"
    except (SyntaxError, ValueError):  # a placeholder, such as `scores=PATH`
        return f"{flag} {value}"
