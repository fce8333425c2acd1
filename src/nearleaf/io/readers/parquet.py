"""Reader for Parquet, whose columns are typed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from nearleaf.data.table import ColumnType
from nearleaf.data.vectors import is_arrow_vector_type
from nearleaf.io import arrow
from nearleaf.io.limits import check_decompressed_size
from nearleaf.io.options import SchemaHints
from nearleaf.io.readers.pandas_metadata import format_periods, read_pandas_metadata
from nearleaf.io.readers.parquet_size import count_dictionary_bytes, plan_batch_size
from nearleaf.io.source import (
    ROW_NAMES,
    Batch,
    TableSource,
    make_column_names,
    translate_read_errors,
)

MAX_STREAMED_DICTIONARY_BYTES = 1 << 22  # Arrow copies a row group's growing dictionary into every batch

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_STORED_EXTENSIONS = ("pandas.period", "arrow.fixed_shape_tensor")  # these are read as their storage types
_READ_ERRORS = (pa.ArrowException, OSError, ValueError, OverflowError)
_STRING_LIKE_TYPES = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.null())


@contextmanager
def open_parquet(path: Path, source_name: str, hints: SchemaHints) -> Iterator[TableSource]:
    with pa.OSFile(bytes(path)) as file:
        with translate_read_errors(source_name, "Parquet", *_READ_ERRORS):
            metadata = parquet.read_metadata(file)
            schema = parquet.ParquetFile(file, metadata=metadata).schema_arrow
            fields, declared = list(schema), read_pandas_metadata(schema)
            # pandas stores its index last, where it would be selected as the target.
            is_index = [name in declared.index_names or _PANDAS_INDEX.fullmatch(name) for name in schema.names]
            order = sorted(range(len(fields)), key=lambda j: not is_index[j])
            header = [_PANDAS_INDEX.sub(ROW_NAMES, fields[j].name) for j in order]
            frequencies = dict(declared.period_frequencies) if hints.parser_version > 1 else {}

        def convert_column(column: arrow.Array, field: pa.Field, name: str) -> arrow.Array:
            if isinstance(column.type, pa.BaseExtensionType) and column.type.extension_name in _STORED_EXTENSIONS:
                column = column.cast(column.type.storage_type)
            if field.name in frequencies and column.type == pa.int64():
                return format_periods(column, frequencies[field.name])
            if getattr(field.type, "ordered", False) and pa.types.is_dictionary(column.type):
                dictionaries = (arrow.to_strings(chunk.dictionary).to_pylist() for chunk in arrow.get_chunks(column))
                source.category_orders[name] = max([source.category_orders.get(name, []), *dictionaries], key=len)
            return normalize_string_type(column)

        def iterate_batches(read_all: bool) -> Iterator[Batch]:
            start = 0
            with translate_read_errors(source_name, "Parquet", *_READ_ERRORS):
                batch_size = plan_batch_size(file, metadata, source_name, read_all)
                # Strings stay dictionary-encoded until their size is checked, and row groups are not buffered whole.
                reader = parquet.ParquetFile(
                    file,
                    metadata=metadata,
                    read_dictionary=_find_dictionary_columns(
                        metadata, inf if read_all else MAX_STREAMED_DICTIONARY_BYTES
                    ),
                    buffer_size=1 << 16,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit="us",  # nanoseconds overflow outside the years 1677 to 2262
                )
                for table in [reader.read()] if read_all else reader.iter_batches(batch_size):
                    table.validate(full=True)
                    check_decompressed_size(source_name, sum(map(count_dictionary_bytes, table.columns)), file.size())
                    if (row_count := len(table)) and fields:
                        columns = [convert_column(table[j], fields[j], name) for name, j in indices.items()]
                        yield Batch(columns, start + np.arange(row_count))
                    start += row_count

        source = TableSource(source_name, header, (), iterate_batches, is_typed=True)
        source.column_names = make_column_names(source_name, header, source.diagnostics)
        indices = dict(zip(source.column_names, order, strict=True))
        source.declared_types = {
            name: ColumnType.CATEGORY
            for name, j in indices.items()
            if pa.types.is_dictionary(fields[j].type) or fields[j].name in declared.unordered_categorical_names
        }
        types = {name: getattr(fields[j].type, "storage_type", fields[j].type) for name, j in indices.items()}
        source.vector_names = {name for name, arrow_type in types.items() if is_arrow_vector_type(arrow_type)}
        source.estimated_row_count = metadata.num_rows
        yield source


def _find_dictionary_columns(metadata: parquet.FileMetaData, max_bytes: float) -> list[str]:
    """Return the string columns that are dictionary-encoded, in chunks of at most `max_bytes`."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]

    def is_encoded(j: int) -> bool:
        encodings = " ".join(encoding for group in groups for encoding in group.column(j).encodings)
        is_small = all(group.column(j).total_uncompressed_size <= max_bytes for group in groups)
        return is_small and "DICTIONARY" in encodings and "DELTA" not in encodings  # Arrow must decode a mix of those

    columns = enumerate(metadata.schema)
    return [c.path for j, c in columns if c.physical_type == "BYTE_ARRAY" and c.path == c.name and is_encoded(j)]


def normalize_string_type(column: arrow.Array) -> arrow.Array:
    """Return `column` with any dictionary decoded, and any string-like type cast to `pa.string()`."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    try:
        return column.cast(pa.string()) if column.type in _STRING_LIKE_TYPES else column
    except pa.ArrowInvalid:  # binary values that are not UTF-8 matter only if the column is used
        return column
