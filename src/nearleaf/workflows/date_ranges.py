"""Count the queries whose dates lie outside the range that a model was trained on."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from nearleaf.data.schema import Schema
from nearleaf.data.table import Column, ColumnType, Matrix
from nearleaf.diagnostics import Diagnostic
from nearleaf.io import ReadOptions, SchemaReader
from nearleaf.io.source import Batch, TableSource
from nearleaf.models.protocol import LocalModel

MIN_OUTSIDE_FRACTION = 0.02  # a few rows of any new sample are outside the range by chance


class DateRangeCounter:
    """Covers the date features that the model uses, and the time column, which is no feature and is read separately."""

    def __init__(
        self, model: LocalModel, source: TableSource | None = None, options: ReadOptions | None = None
    ) -> None:
        self._ranges, schema = model.record.date_ranges if model.is_local else {}, model.schema
        self._outside_counts: Counter[str] = Counter()
        self._row_count, is_required = 0, model.required_features
        self._feature_indices = {
            name: index
            for index, name in enumerate(schema.names if self._ranges else ())
            if name in self._ranges and (is_required is None or is_required[index])
        }
        self.time_names = [name for name in self._ranges if name not in schema.names]
        self._readers = [
            SchemaReader(source, _make_date_schema(name, schema), options or ReadOptions(), np.zeros(1, bool))
            for name in self.time_names
            if source is not None and source.header
        ]

    def count_batch(self, batch: Batch) -> None:
        """Count the time column in a batch of the source."""
        self.count_columns(column for reader in self._readers for column in reader.read_batch(batch).columns)

    def count_columns(self, columns: Iterable[Column]) -> None:
        for column in columns:
            self._count_values(column.name, column.values)

    def count_features(self, matrix: Matrix) -> None:
        """Count the date features of encoded rows. Call this once for every row."""
        self._row_count += matrix.shape[0]
        for name, index in self._feature_indices.items() if isinstance(matrix, np.ndarray) else ():
            self._count_values(name, matrix[:, index])

    def get_diagnostics(self) -> list[Diagnostic]:
        diagnostics = []
        for name, count in self._outside_counts.items():
            if count and count >= MIN_OUTSIDE_FRACTION * self._row_count:
                effect = "The model has seen no such date, and the farther they are, the less its answers may hold."
                if name not in self._feature_indices:
                    effect = "The model does not use the date, but its scores may decline as time passes."
                message = f"Rows with {name!r} beyond the training range: {count:,} of {self._row_count:,}. {effect}"
                diagnostics.append(Diagnostic("dates_out_of_range", message))
        return diagnostics

    def _count_values(self, name: str, values: np.ndarray) -> None:
        first, last = self._ranges[name]
        self._outside_counts[name] += int(np.count_nonzero((values < first) | (values > last)))


def _make_date_schema(name: str, schema: Schema) -> Schema:
    inputs = 1, (name,), np.zeros(1, np.int64), np.zeros(1, bool)
    return Schema(*inputs, column_types={0: ColumnType.DATE}, parse_settings=schema.parse_settings)
