"""The numbers and identifiers by which explanations refer to training rows."""

from typing import Any

from nearleaf.data.dataset import Dataset
from nearleaf.explanation.values import get_json_value


def get_row_number(dataset: Dataset, index: int) -> int:
    """Return the 1-based number of training row `index` in the input table."""
    return 1 + int(index if dataset.original_indices is None else dataset.original_indices[index])


def get_row_identifier(dataset: Dataset, index: int) -> Any:
    return None if dataset.identifiers is None else get_json_value(dataset.identifiers, index)


def get_row_name(dataset: Dataset, index: int) -> str:
    """Return the identifier of training row `index`, or its number if it has none."""
    identifier = get_row_identifier(dataset, index)
    return str(get_row_number(dataset, index) if identifier is None else identifier)
