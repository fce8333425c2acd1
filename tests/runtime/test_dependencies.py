import pytest

from nearleaf.runtime.dependencies import read_dependencies

SOURCES = {
    "package/search/kernel.py": "import other.library\nfrom package.simd import (\n    vector,\n)\n",
    "package/search/unused.py": "UNUSED = 1\n",
    "package/simd/__init__.py": "EXPORTED = 1\n",
    "package/simd/vector.py": 'from package.constants import WIDTH\nregister("package.simd.lowering")\n',
    "package/simd/lowering.py": '''"""Module text."""
import package.simd.vector

def emit():
    """Function text."""
    # line remark
    return "# 1", """add 1""", 5  # trailing remark
''',
    "package/constants.py": "WIDTH = 8\n",
    "other/library.py": "VERSION = 1\n",
}


def read_package(root, sources):
    for name, source in sources.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(source)
    return read_dependencies("package.search.kernel", root / "package/search/kernel.py")


@pytest.mark.parametrize(
    ("old", "new", "expected_change"),
    [
        ("WIDTH = 8", "WIDTH = 4", True),
        ("EXPORTED = 1", "EXPORTED = 2", True),
        (", 5", ", 6", True),
        ("# 1", "# 2", True),
        ("add 1", "add 2", True),
        ("    return", "return", True),
        ("UNUSED = 1", "UNUSED = 2", False),
        ("VERSION = 1", "VERSION = 2", False),
        ("text.", "text.\n\nMore.", False),
        ('    """Function text."""\n', "", False),
        ("remark", "remark's \"end", False),
        ("    # line remark\n", "", False),
    ],
)
def test_only_code_that_the_kernel_imports_changes_its_key(tmp_path, old, new, expected_change):
    edited = {name: source.replace(old, new) for name, source in SOURCES.items()}
    assert edited != SOURCES
    assert (read_package(tmp_path / "a", SOURCES) != read_package(tmp_path / "b", edited)) == expected_change
