"""Read and write table files.

    file -> TableSource   readers/ has one module for each format; header_detection.py locates the header
    TableSource -> Table  tables.py infers the column types; schema_reader.py takes them from a fitted schema

Libraries decode and split the input. `nearleaf.data.parsing` parses the values.
"""

from nearleaf.io.options import ReadOptions
from nearleaf.io.readers.query import is_query, make_query_source, read_query
from nearleaf.io.schema_reader import SchemaReader, open_for_model, read_for_model
from nearleaf.io.tables import read_file, read_file_with_source, read_table

__all__ = [
    "ReadOptions",
    "SchemaReader",
    "is_query",
    "make_query_source",
    "open_for_model",
    "read_file",
    "read_file_with_source",
    "read_for_model",
    "read_query",
    "read_table",
]
