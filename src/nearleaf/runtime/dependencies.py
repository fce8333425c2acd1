"""Find the source code that a kernel's machine code depends on, for the cache key.

Sources are scanned with regular expressions: lowering modules are not imported yet when the key is needed, and
parsing them with `ast` would add tens of milliseconds to every process that loads a kernel.
"""

import re
from functools import cache
from pathlib import Path

_RUNTIME_DIRECTORY = Path(__file__).parent
_COMPILER_PATHS = [
    _RUNTIME_DIRECTORY / f"{name}.py"
    for name in ("signatures", "compiler/argument_types", "compiler/backend", "compiler/frontend", "compiler/wrapper")
]
_STRING = "|".join(['""".*?"""', r'"(?:\\.|[^"\\])*"', r"'(?:\\.|[^'\\])*'"])
# Group 1 matches the other string literals, so that a "#" inside one does not start a comment.
# The lookahead rejects most positions at once, which halves the time.
_DOCSTRING_OR_COMMENT = re.compile(rf'(?=["\'#\n])(?:(?:\A|(?<=:)\n +)""".*?"""|({_STRING})|#[^\n]*)', re.DOTALL)
_FROM_IMPORT = re.compile(r"from ([\w.]+) import (\([^)]*\)|.*)")
_MODULE_NAME = re.compile(r'(?:import |")([\w.]+)')  # a lowering module is named by a string literal


def read_dependencies(module_name: str, path: Path) -> list[str]:
    """Return the code of the module at `path` and of the modules of its package that it imports, transitively.

    The compiler is included, but not the rest of the runtime, which generates no machine code.
    """
    package, *submodules = module_name.split(".")
    root = path.parents[len(submodules)]
    paths = [path]
    for dependency in paths:  # the list grows during the loop
        paths += [new for new in _find_imports(dependency, root, package if submodules else "") if new not in paths]
    return [_read_code(dependency) for dependency in paths + _COMPILER_PATHS]


@cache
def _read_code(path: Path) -> str:
    """Return the source without docstrings, comments and blank lines."""
    code = _DOCSTRING_OR_COMMENT.sub(r"\1", path.read_text("utf-8"))
    return "\n".join(filter(None, map(str.rstrip, code.splitlines())))


@cache
def _find_imports(path: Path, root: Path, package: str) -> list[Path]:
    """Return the files under `root` of the modules in `package` that `path` imports or names."""
    code = _read_code(path)
    names = set(_MODULE_NAME.findall(code))
    for module, members in _FROM_IMPORT.findall(code):
        names |= {module, *(f"{module}.{member}" for member in re.findall(r"\w+", members))}
    stems = [name.replace(".", "/") for name in sorted(names) if name.startswith(package)]
    stems = [stem for stem in stems if not stem.startswith("nearleaf/runtime")]
    return [file for stem in stems for suffix in (".py", "/__init__.py") if (file := root / (stem + suffix)).is_file()]
