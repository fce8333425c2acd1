import pytest

from nearleaf.io import ReadOptions, read_file


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write_content(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def read_content(write_file):
    return lambda content, **options: read_file(write_file(content), ReadOptions(**options))


@pytest.fixture(params=[1, 40], ids=["short", "long"])
def read_column(request, read_content):
    """Read `values` as a column beside a target: once, and repeated until Arrow's vectorized conversion applies."""

    def read_column(*values, separator=";", **options):
        rows = [f'"{value}"{separator}k{i % 2}' for i, value in enumerate(values * request.param)]
        table = read_content("\n".join([f"x{separator}class", *rows]), **options)
        return table.take(slice(len(values)))

    return read_column
