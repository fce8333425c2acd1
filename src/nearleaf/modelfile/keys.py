"""Key tables map each stored key to its field explicitly, so that renaming a field cannot change the format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Stored: TypeAlias = dict[str, Any]  # a JSON object whose values may also be arrays


@dataclass(frozen=True)
class KeyTable:
    fields: Mapping[str, str]  # stored key -> field name, in stored order
    defaults: Mapping[str, Any] = field(default_factory=dict)  # stored key -> its value in a file that predates it

    def encode(self, instance: object) -> Stored:
        return {key: getattr(instance, name) for key, name in self.fields.items()}

    def decode(self, stored: Stored) -> dict[str, Any]:
        """Return the keyword arguments of the constructor. A missing key without a default raises KeyError."""
        values = {**self.defaults, **stored}
        return {name: values[key] for key, name in self.fields.items()}
