"""Read a file by a fitted schema: match its columns to the features, and parse each as its feature's type."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from nearleaf.data.encoding import format_absent_columns
from nearleaf.data.parsing.settings import ParseSettings
from nearleaf.data.parsing.strings import make_match_key, normalize_whitespace
from nearleaf.data.parsing.values import BOOLEAN_VALUES, is_na_value
from nearleaf.data.schema import Feature, Schema
from nearleaf.data.table import Category, Column, ColumnType, Table, find_name_index, make_casefold_key, match_names
from nearleaf.data.vectors import make_length_error, split_element_name
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_count, format_list, suggest_name
from nearleaf.io import arrow
from nearleaf.io.categories import match_categories, recode_categories
from nearleaf.io.format_resolver import FormatResolver
from nearleaf.io.options import ReadOptions, SchemaHints
from nearleaf.io.raw_column import ColumnDiagnostics, RawColumn
from nearleaf.io.readers.dispatch import InputPath, open_source
from nearleaf.io.source import Batch, TableSource
from nearleaf.io.tables import MIN_ROWS_FOR_THREADS
from nearleaf.io.type_inference import parse_column
from nearleaf.runtime.threads import count_usable_cores, map_threaded


def open_for_model(
    path: InputPath, schema: Schema, options: ReadOptions, required_mask: np.ndarray | None = None
) -> AbstractContextManager[TableSource]:
    """Call `open_source` with the training file's column names, header and encoding as hints."""
    is_subset = required_mask is not None and required_mask.any()
    names = np.array(schema.names, object)[required_mask] if is_subset else schema.names
    keys = frozenset(make_casefold_key(normalize_whitespace(name)) for name in names)
    settings = ParseSettings.from_json(schema.parse_settings)
    hints = SchemaHints(
        keys,
        bool(settings.default_names),
        settings.encoding,
        keep_empty_rows=True,
        parser_version=schema.parser_version,
    )
    return open_source(path, options, hints)


def read_for_model(
    path: InputPath,
    model: Any,
    options: ReadOptions | None = None,
    *,
    include_identifiers: bool = False,
    include_labels: bool = False,
    target: str | None = None,
) -> Table:
    """Return all rows of the model's feature columns.

    With `include_identifiers`, the identifier column follows, if the file has it. With `include_labels`, the target
    column comes last; its categories are the model's classes, followed by any unknown ones.
    """
    options = options or ReadOptions()
    with open_for_model(path, model.schema, options, model.required_features) as source:
        reader, batch = SchemaReader(source, model.schema, options, model.required_features), source.read_all()
        columns = list(reader.read_batch(batch, count_usable_cores()).columns)
        if include_identifiers:
            columns += reader.read_identifiers(batch)
        if include_labels:
            columns.append(reader.read_labels(batch, model.classes.tolist(), target, model.target))
        return Table(columns, source=source.name, diagnostics=reader.get_diagnostics())


class SchemaReader:
    """Converts the batches of a source to tables for `encode_table`.

    A feature that is False in `required_mask` may be absent and, unless `strict`, unparsable.
    """

    def __init__(
        self,
        source: TableSource,
        schema: Schema,
        options: ReadOptions,
        required_mask: np.ndarray | None = None,
        strict: bool = False,
    ) -> None:
        self._source, self._schema, self._strict = source, schema, strict
        self._settings = ParseSettings.from_json(schema.parse_settings)
        self._na_values = (*self._settings.na_values, *map(normalize_whitespace, options.missing))
        self._resolver, self._diagnostics = FormatResolver(source, options, self._settings), ColumnDiagnostics()
        empty_names, ignored = set(self._settings.empty_columns), source.resolve_columns("ignore", options.ignore)
        self._was_empty = np.array([name in empty_names for name in schema.names])
        self._is_required = ~self._was_empty if required_mask is None else ~self._was_empty & required_mask
        self._available = {name: index for index, name in enumerate(source.column_names) if name not in ignored}
        self.vector_indices: set[int] = set()  # of the source's embedding columns, which supply several features
        # Each feature's column index in the source.
        self.source_indices = [None if self._was_empty[j] else index for j, index in enumerate(self._match_columns())]

    def read_batch(self, batch: Batch, thread_count: int = 1) -> Table:
        features = self._schema.features
        raw = {j: self._get_column(batch, index) for j, index in enumerate(self.source_indices) if index is not None}

        self._split_vectors(raw)

        def parse_feature(j: int) -> Column | None:
            try:
                if j not in raw:
                    return None
                raw[j] = raw[j].decode()
                return self._parse_column(raw[j], features[j])
            except InputError:
                if self._is_required[j] or self._strict:
                    raise
                raw[j].diagnostics.clear()
                raw[j].add_diagnostic("unused_invalid", "some cells cannot be read, but the model does not use them.")
                return None

        thread_count = thread_count if len(batch) > MIN_ROWS_FOR_THREADS else 1
        columns = map_threaded(parse_feature, range(len(features)), thread_count)
        self._diagnostics.add_columns(raw.values())
        is_positional = self._schema.input_names is None or not any(columns)  # then no column may be omitted
        for j in np.flatnonzero(self._was_empty | is_positional).tolist():
            columns[j] = columns[j] or Column(features[j].name, ColumnType.NUMBER, np.full(len(batch), np.nan))
        return Table(filter(None, columns), source=self._source.name)

    def read_identifiers(self, batch: Batch) -> list[Column]:
        """Return the first of the schema's dropped identifiers that the source has, as text, or an empty list."""
        unused = self._get_unused_columns(self.source_indices) if self._source.header else {}
        for name in self._schema.dropped_columns:
            if (index := find_name_index(normalize_whitespace(name), unused)) is not None:
                texts, codes = arrow.factorize(arrow.to_strings(batch.columns[index]))
                return [recode_categories(Column(name, ColumnType.CATEGORY, codes), [text or None for text in texts])]
        return []

    def read_labels(self, batch: Batch, classes: list[Category], target: str | None, default: str | None) -> Column:
        """Return the column named `target`, else `default` (the training target), else the last unused column."""
        unused = self._get_unused_columns(self.source_indices)
        name = target or (default if self._source.header or default in unused else None)
        index = find_name_index(normalize_whitespace(name), unused) if name else max(unused.values(), default=None)
        if index is None:
            hint = f" {suggest_name(name, unused)} Name it with `target=`." if name and unused else ""
            raise InputError(f"{self._source.name} has no target column{f' called {name!r}' if name else ''}.{hint}")
        raw = self._get_column(batch, index).decode()
        column = self._parse_column(raw, Feature(raw.name, ColumnType.CATEGORY, tuple(classes)))
        self._diagnostics.add_columns([raw])
        return column

    def get_diagnostics(self) -> list[Diagnostic]:
        return self._source.diagnostics + self._diagnostics.to_list()

    def _get_unused_columns(self, source_indices: Sequence[int | None]) -> dict[str, int]:
        """Return the index of each available column that is not in `source_indices`, by name."""
        used = set(source_indices)
        return {name: index for name, index in self._available.items() if index not in used}

    def _get_column(self, batch: Batch, index: int) -> RawColumn:
        name = self._source.column_names[index]
        return RawColumn(self._source, name, batch.columns[index], batch.row_indices, self._na_values)

    def _split_vectors(self, raw: dict[int, RawColumn]) -> None:
        """In `raw`, which is by feature index, replace each embedding column by the feature's element of it."""
        elements: dict[str, list[RawColumn] | None] = {}
        for j, column in raw.items() if self._schema.vector_lengths else ():
            name, index = split_element_name(self._schema.names[j])
            if index is None or self.source_indices[j] not in self.vector_indices:
                continue
            if name not in elements:
                elements[name] = (column.parse_vectors() if arrow.is_string(column.array) else column).split_vectors()
            if vector := elements[name]:
                if len(vector) != (length := self._schema.vector_lengths[name]):
                    location = f"{self._source.name}, column {column.name!r}"
                    raise make_length_error(location, len(vector), length, "each in training")
                raw[j] = vector[index]
            elif vector is None and column.array.null_count < len(column.array):
                raise InputError(f"Column {name!r} held vectors in training, but now holds {column.array.type}.")
            else:  # no row of the batch has a vector
                raw[j] = replace(column, array=arrow.from_numpy(np.full(len(column.array), np.nan)))

    def _parse_column(self, raw: RawColumn, feature: Feature) -> Column:
        raw.value_format = feature.value_format
        if feature.type in (ColumnType.CATEGORY, ColumnType.ORDERED):
            return match_categories(raw, feature, {*self._settings.get_na_values(feature), *self._na_values})
        if feature.type is ColumnType.BOOLEAN:
            return Column(feature.name, feature.type, _parse_booleans(raw))
        return Column(feature.name, feature.type, parse_column(raw, feature.type, self._resolver, ", as in training"))

    def _match_columns(self) -> Sequence[int | None]:
        schema, source = self._schema, self._source
        if not source.header:
            return self._match_by_position()
        names = [*map(normalize_whitespace, schema.names)]
        reserved_names = map(normalize_whitespace, schema.input_names or names)
        indices = match_names(names, self._available, reserved_names, make_match_key)
        vector_names = schema.vector_lengths.keys() - set(schema.input_names or ())
        for j, (name, element) in enumerate(map(split_element_name, schema.names) if vector_names else ()):
            index = None if element is None else find_name_index(normalize_whitespace(name), self._available)
            if indices[j] is not None or index is None or name not in vector_names:
                continue
            if self._is_required[j] or source.column_names[index] in source.vector_names:
                indices[j] = index
                self.vector_indices.add(index)
        if not (absent := [name for j, name in enumerate(schema.names) if indices[j] is None and self._is_required[j]]):
            return indices
        has_match = any(index is not None for index in indices)
        if not has_match and (not schema.input_names or self._settings.default_names):
            return self._match_by_position()
        message = format_absent_columns(absent, self._get_unused_columns(indices), f" in {source.name}")
        raise InputError(message if has_match else f"{message} If the file has no header, use `header=False`.")

    def _match_by_position(self) -> Sequence[int]:
        """Match a file that has all columns of the training file, all but the target, or only the features."""
        schema, source, available = self._schema, self._source, list(self._available.values())
        while len(available) > schema.input_count + 1 and source.sample_rows:
            if any(row[available[-1]].strip() for row in source.sample_rows):
                break
            available.pop()  # an empty last column comes from a trailing separator
        training_indices = {name: index for index, name in enumerate(self._settings.default_names)}
        if len(available) == len(training_indices) and all(name in training_indices for name in schema.names):
            indices = [training_indices[name] for name in schema.names]
        elif len(available) == len(schema):
            indices = list(range(len(schema)))
        elif len(available) in (schema.input_count, schema.input_count + 1):
            indices = schema.input_indices.tolist()
        else:
            raise InputError(
                f"{source.name} has {format_count(len(available), 'column')}, to be matched by position, but the model "
                f"expects {schema.input_count:,}: {format_list(schema.input_names or schema.names)}."
            )
        if source.header or (schema.input_names and not training_indices):
            message = "Matched the columns to the model's by position, not by name."
            source.diagnostics.append(Diagnostic("matched_by_position", message))
        return [available[index] for index in indices]


def _parse_booleans(raw: RawColumn) -> np.ndarray:
    values = [np.nan if is_na_value(text, raw.na_values) else BOOLEAN_VALUES.get(text.casefold()) for text in raw.texts]
    if None in values:
        raise raw.make_error(values.index(None), "is not true or false, as in training.")
    return np.array(values)[raw.codes]
