"""Writer for Parquet."""

from collections.abc import Sequence
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from nearleaf.io.arrow import Batches


def write_parquet(file: BinaryIO, names: Sequence[str], batches: Batches) -> None:
    tables = (pa.Table.from_arrays(list(columns), list(names)) for columns in batches)
    with ParquetWriter(file, (first_table := next(tables)).schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)
