"""Bound the decoded size of a Parquet file before reading it. Its encodings can store gigabytes in a few bytes."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from nearleaf.io import arrow
from nearleaf.io.limits import check_decompressed_size, get_decompressed_limit
from nearleaf.io.source import compute_batch_size

MAX_BATCH_BYTES = 1 << 26
MIN_PROBE_ROWS = 64  # smaller batches are slow, so they are used only where the limit requires them

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4}  # a string's offset; other types take 8


def plan_batch_size(file: pa.NativeFile, metadata: parquet.FileMetaData, source_name: str, read_all: bool) -> int:
    """Return the rows per batch. Raise InputError if the file or, unless `read_all`, a row group exceeds the limit."""
    total_bytes, batch_size = 0, compute_batch_size(metadata.num_columns)
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        columns = [(group.column(j), metadata.schema.column(j)) for j in range(metadata.num_columns)]
        sizes = [chunk.num_values * (leaf.length or _VALUE_BYTES.get(leaf.physical_type, 8)) for chunk, leaf in columns]
        # A stream decodes a few rows at a time, but one row can hold all the elements of a list column.
        held = [size for size, (_, leaf) in zip(sizes, columns, strict=True) if read_all or leaf.max_repetition_level]
        total_bytes = (total_bytes if read_all else 0) + max(group.total_byte_size, sum(held))
        check_decompressed_size(source_name, total_bytes, file.size())
        row_bytes = sum(sizes) // max(group.num_rows, 1)
        for chunk, leaf in columns:
            if _can_expand(chunk, leaf):
                max_row_bytes = 0
                for block in _iterate_small_batches(file, metadata, index, chunk):
                    total_bytes += block.nbytes if read_all else 0
                    check_decompressed_size(source_name, total_bytes, file.size())
                    max_row_bytes = max(max_row_bytes, block.nbytes // max(len(block), 1))
                row_bytes += max_row_bytes
        batch_size = min(batch_size, max(1, MAX_BATCH_BYTES // max(row_bytes, 1)))
    return batch_size


def count_dictionary_bytes(column: arrow.Array) -> int:
    """Return the total length of a dictionary column's strings once decoded, or 0 for any other column."""
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return 0
    chunk_lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in arrow.get_chunks(column))
    return sum(pc.sum(lengths).as_py() or 0 for lengths in chunk_lengths)


def _can_expand(chunk: parquet.ColumnChunkMetaData, leaf: parquet.ColumnSchema) -> bool:
    """Return True if the strings repeat stored bytes, and cannot be read as a dictionary to be measured."""
    encodings = " ".join(chunk.encodings)
    is_decoded_dictionary = "DICTIONARY" in encodings and ("DELTA" in encodings or leaf.path != leaf.name)
    return leaf.physical_type == "BYTE_ARRAY" and ("DELTA_BYTE_ARRAY" in encodings or is_decoded_dictionary)


def _iterate_small_batches(
    file: pa.NativeFile, metadata: parquet.FileMetaData, group_index: int, chunk: parquet.ColumnChunkMetaData
) -> Iterator[pa.RecordBatch]:
    """Decode one column chunk in batches within the limit: no string is longer than the chunk's stored bytes."""
    max_length = max(chunk.total_uncompressed_size, 1)
    min_rows = min(MIN_PROBE_ROWS, get_decompressed_limit(file.size()) // max_length)
    row_count = max(1, min_rows, MAX_BATCH_BYTES // max_length)
    reader = parquet.ParquetFile(file, metadata=metadata, pre_buffer=False)
    yield from reader.iter_batches(row_count, [group_index], [chunk.path_in_schema], use_threads=False)
