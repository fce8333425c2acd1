"""Write a table as CSV, JSON, Parquet or xlsx, in batches and atomically."""

from nearleaf.io.writers.column_names import make_prediction_names
from nearleaf.io.writers.dispatch import OutputFormat, select_output_format, write_batches
from nearleaf.io.writers.sorting import sort_batches

__all__ = ["OutputFormat", "make_prediction_names", "select_output_format", "sort_batches", "write_batches"]
