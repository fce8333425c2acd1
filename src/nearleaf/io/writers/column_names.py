"""Names of the columns that a prediction appends to a table."""

from collections.abc import Collection, Iterable
from itertools import count


def make_prediction_names(
    classes: Iterable[object], existing_names: Collection[str], has_reason: bool = False
) -> list[str]:
    """Return the new columns' names. If any collides with `existing_names`, all of them get a numeric suffix.

    An input may well have a column "reason" of its own, so that name takes a suffix without affecting the others.
    """
    names = _add_unique_suffix(["prediction", *(f"probability_{label}" for label in classes)], existing_names)
    return [*names, *(_add_unique_suffix(["reason"], existing_names) if has_reason else [])]


def _add_unique_suffix(names: list[str], existing_names: Collection[str]) -> list[str]:
    existing = {name.casefold() for name in existing_names}
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    suffix = next(suffix for suffix in suffixes if existing.isdisjoint((name + suffix).casefold() for name in names))
    return [name + suffix for name in names]
