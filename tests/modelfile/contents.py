"""Read and compare the stored contents of model files."""

import zipfile

from numpy.testing import assert_array_equal

from nearleaf.modelfile.archive import read_archive


def read_contents(path):
    with zipfile.ZipFile(path) as archive:
        return read_archive(archive, path.stat().st_size) | {"written_by": None}


def assert_contains(actual, expected, key_path=""):
    """Assert that each key below `expected` has the same value in `actual`, which may have more keys."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"exact"}:  # always null, and not stored in format 2
            assert_contains(actual[key], expected[key], f"{key_path}.{key}")
    elif isinstance(expected, list):
        for actual_element, element in zip(actual, expected, strict=True):
            assert_contains(actual_element, element, key_path)
    else:
        assert_array_equal(actual, expected, key_path, strict=True)
