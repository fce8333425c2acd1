"""The table column that supplies a feature."""

from dataclasses import dataclass

from nearleaf.data.schema import Feature, Schema
from nearleaf.exports.sql.dialects.base import Dialect, quote_identifier


@dataclass(frozen=True)
class SourceColumn:
    dialect: Dialect
    schema: Schema
    feature: Feature

    @property
    def reference(self) -> str:
        """The qualified name. SQLite would parse an unknown unqualified identifier as a string."""
        return f"source.{quote_identifier(self.feature.name)}"

    @property
    def text(self) -> str:
        return self.dialect.to_text(self.reference)

    def build_value_error(self, value_type: type) -> str:
        """Return an expression that stops the query, for a value that is invalid for the feature's type."""
        message = f"Column {self.feature.name} had the type {self.feature.type} in training, but now holds: "
        return self.dialect.build_error(message, self.text, value_type)

    def build_import_error(self, value_type: type) -> str:
        """Return an expression that stops the query, for a typed value whose original text cannot be determined."""
        message = f"Import column {self.feature.name} as text. Its type conversion may have changed the meaning of: "
        return self.dialect.build_error(message, self.text, value_type)
