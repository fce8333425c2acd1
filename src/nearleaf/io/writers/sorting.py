"""External merge sort: each batch is sorted and written to disk as a run, and then the runs are merged."""

from collections.abc import Generator, Sequence

import numpy as np
import pyarrow as pa

from nearleaf.io import arrow
from nearleaf.runtime.temporary import make_temporary_directory


def sort_batches(
    batches: arrow.Batches, key_index: int, max_rows: int | None = None
) -> Generator[Sequence[arrow.Array], None, None]:
    """Yield the first `max_rows` rows in descending order of the column `key_index`. The sort is stable."""
    with make_temporary_directory() as directory:
        path, keys, sizes = directory / "rows", [], []
        with pa.OSFile(bytes(path), "wb") as file:
            for columns in batches:
                table = _sort_table(pa.table({str(j): column for j, column in enumerate(columns)}), key_index, max_rows)
                sizes.append(file.write(table.combine_chunks().to_batches()[0].serialize()))
                keys.append(-arrow.to_numpy(table.column(key_index)))
        # Both sorts are stable, so a range of the final order takes one contiguous slice from each run.
        run_indices = np.repeat(np.arange(len(keys), dtype=np.int32), list(map(len, keys)))
        run_indices = run_indices[np.argsort(np.concatenate(keys), kind="stable")[:max_rows]]
        with pa.memory_map(bytes(path)) as file:
            runs = [pa.ipc.read_record_batch(file.read_buffer(size), table.schema) for size in sizes]
            offsets, batch_size = np.zeros(len(runs), np.int64), max(map(len, keys))
            for start in range(0, len(run_indices), batch_size):
                counts = np.bincount(run_indices[start : start + batch_size], minlength=len(runs))
                slices = [runs[i].slice(offsets[i], counts[i]) for i in np.flatnonzero(counts)]
                offsets += counts
                yield _sort_table(pa.Table.from_batches(slices), key_index).columns


def _sort_table(table: pa.Table, key_index: int, max_rows: int | None = None) -> pa.Table:
    order = np.argsort(-arrow.to_numpy(table.column(key_index)), kind="stable")
    return table.take(arrow.from_numpy(order[:max_rows]))
