"""Parse one row from COL=VALUE pairs on the command line, given as separate arguments or joined by commas."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nearleaf.data.parsing.strings import normalize_whitespace
from nearleaf.data.schema import UNSEEN, Schema
from nearleaf.data.table import Table, find_name_index, make_name_index
from nearleaf.data.vectors import split_element_name
from nearleaf.errors import InputError, suggest_name
from nearleaf.io.options import ReadOptions
from nearleaf.io.schema_reader import SchemaReader
from nearleaf.io.source import TableSource, make_string_batches

_SEPARATORS = "\n,;，；、"  # the arguments are joined by newlines
_PAIR = re.compile(rf"[{_SEPARATORS}]\s*([^\s=＝<>{_SEPARATORS}][^=＝{_SEPARATORS}]*?)\s*[=＝]([^{_SEPARATORS}]*)")
_BRACKETS = ("()", "<>", "{}", "[]", "（）")


def is_query(arguments: Sequence[str]) -> bool:
    """Return True if the arguments are COL=VALUE pairs. An existing path that contains "=" is not."""
    try:
        is_path = Path(arguments[0]).exists()
    except OSError:  # too long for a file name
        is_path = False
    return not is_path and any("=" in argument or "＝" in argument for argument in arguments)


def read_query(arguments: Sequence[str], schema: Schema, options: ReadOptions | None = None) -> Table:
    """Return a one-row table of the given columns. `encode_table` reports any other that the model requires."""
    source = make_query_source(arguments, schema)
    given = set(source.column_names)
    names = map(normalize_whitespace, schema.names)
    is_given = np.array([name in given or split_element_name(name)[0] in given for name in names])
    reader = SchemaReader(source, schema, options or ReadOptions(), None if schema.input_names is None else is_given)
    return Table(reader.read_batch(source.read_all()).columns, diagnostics=reader.get_diagnostics())


def make_query_source(arguments: Sequence[str], schema: Schema, target: str | None = None) -> TableSource:
    """Return a source of the unparsed values, with the column names as the schema has them."""
    known_names = [*(schema.input_names or schema.names), *schema.vector_lengths, *filter(None, [target])]
    names = list(dict.fromkeys(map(normalize_whitespace, known_names)))
    text = "\n".join(map(normalize_whitespace, arguments))
    if text[:1] + text[-1:] in _BRACKETS and not text.startswith(tuple(names)):
        text = text[1:-1]
    name_pattern = "|".join(re.escape(name).replace(r"\ ", r"\s") for name in sorted(names, key=len, reverse=True))
    prefix, *tokens = re.split(rf"(?i)(?:^|(?<=[\s{_SEPARATORS}]))({name_pattern})\s*[=＝]", text)
    if _remove_unknown_pairs(f"\n{prefix}", names):
        raise InputError(f"Expected COL=VALUE, not {normalize_whitespace(prefix)!r}.")
    indices, features = make_name_index(names), {normalize_whitespace(each.name): each for each in schema.features}
    values: dict[str, str] = {}
    for given_name, given_value in zip(tokens[::2], tokens[1::2], strict=True):
        if (index := find_name_index(normalize_whitespace(given_name), indices)) is None:
            raise InputError(f"More than one column matches {given_name!r}. Use the exact letter case.")
        if (name := names[index]) in values:
            raise InputError(f"Column {name!r} is given twice.")
        values[name] = normalize_whitespace(given_value)
        if name not in features or features[name].get_code(values[name]) == UNSEEN:
            values[name] = _strip_quotes(normalize_whitespace(_remove_unknown_pairs(given_value, names)))
    if not values:
        raise InputError(f"Expected COL=VALUE pairs, such as {names[0]}=….")
    header, row = list(values), list(values.values())
    return TableSource("the query", header, header, lambda _: make_string_batches(iter([row]), len(row)), separator=" ")


def _remove_unknown_pairs(text: str, names: Sequence[str]) -> str:
    """Return `text` without trailing separators and pairs such as "PlayTennis=?". Any other pair raises InputError."""
    while pair := _PAIR.search(text):
        if pair[2].strip() not in ("?", "？"):
            raise InputError(f"The model has no column {pair[1]!r}. {suggest_name(pair[1], names)}")
        text = text[: pair.start()] + text[pair.end() :]
    return text.rstrip(f" {_SEPARATORS}")


def _strip_quotes(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] + value[-1] in ('""', "''", "“”") else value
