"""Copy functions into a standalone module, so that an export parses text with the same code as `predict`."""

import ast
import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from inspect import getsource
from typing import Any, NamedTuple

PACKAGE_PREFIX = "nearleaf."


class _Definition(NamedTuple):
    source: str
    names: list[str]  # every name that it reads
    origin: str | None = None  # the nearleaf module from which the name is imported


def extract_source(functions: Iterable[Callable[..., Any]]) -> str:
    """Return the source of `functions`, preceded by the definitions and the imports that they need."""
    statements: dict[tuple[str, str], str] = {}
    new_names: dict[tuple[str, str], str] = {}  # a private name gets its module as a prefix, since modules reuse them

    def add_definition(module: str, name: str) -> None:
        if (module, name) in new_names or not (definition := _read_definitions(module).get(name)):
            return
        new_names[module, name] = _qualify_name(module, name)
        if definition.origin:
            add_definition(definition.origin, name)
            return
        for used_name in definition.names:
            add_definition(module, used_name)
        statements[module, name] = re.sub(
            r"(?<![\w.])_[A-Za-z]\w*", lambda match: new_names.get((module, match[0]), match[0]), definition.source
        )

    for function in functions:
        add_definition(function.__module__, function.__name__)
    sources = dict.fromkeys(statements.values())
    imports = sorted(source for source in sources if source.startswith(("import ", "from ")))
    others = (f"\n\n{text}\n\n" if text.startswith(("def ", "@")) else text for text in sources if text not in imports)
    return re.sub("\n{4,}", "\n\n\n", "\n".join([*imports, "", *others])).strip()


def _qualify_name(module: str, name: str) -> str:
    prefix = module.rpartition(".")[2]
    return f"_{prefix.upper() if name.isupper() else prefix}{name}" if name.startswith("_") else name


@cache
def _read_definitions(module: str) -> dict[str, _Definition]:
    """Return the top-level statement that defines each global name of `module`."""
    source, definitions = getsource(import_module(module)), {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = getattr(node, "module", None)
            for alias in node.names:
                statement = f"from {origin} import {alias.name}" if origin else f"import {alias.name}"
                is_internal = origin and origin.startswith(PACKAGE_PREFIX)
                definitions[alias.name] = _Definition(statement, [], origin if is_internal else None)
        elif isinstance(node, ast.FunctionDef | ast.Assign | ast.AnnAssign):
            first_line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            text = "\n".join(source.split("\n")[first_line - 1 : node.end_lineno])
            definition = _Definition(text, _find_names(node))
            definitions |= dict.fromkeys(_find_defined_names(node), definition)
    return definitions


def _find_defined_names(node: ast.FunctionDef | ast.Assign | ast.AnnAssign) -> list[str]:
    if isinstance(node, ast.FunctionDef):
        return [node.name]
    return _find_names(node.targets[0] if isinstance(node, ast.Assign) else node.target)


def _find_names(node: ast.AST) -> list[str]:
    return [child.id for child in ast.walk(node) if isinstance(child, ast.Name)]
