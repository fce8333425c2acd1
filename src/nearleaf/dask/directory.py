"""Read a directory of files as one table, with one partition for each file. `io.file_summaries` has the rules."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dask.delayed import Delayed

from nearleaf.dask.collections import make_task
from nearleaf.dask.files import TableFile, get_directory_diagnostics, list_table_files
from nearleaf.dask.partitions import RawPartition
from nearleaf.dask.scheduling import compute_tasks, persist_tasks
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, NoRowsError
from nearleaf.io import ReadOptions, file_summaries
from nearleaf.io.file_summaries import FileSummary, MergedSummary


class DirectoryTable(NamedTuple):
    partitions: list[Delayed]  # a RawPartition for each file that has rows
    row_counts: list[int]
    diagnostics: list[Diagnostic]


def read_directory(source: str, options: ReadOptions) -> DirectoryTable:
    paths = list_table_files(source)
    partitions, summaries = _read_files(dict.fromkeys(paths, ()), options)
    if not summaries:
        raise InputError(f"No file in {source} has any rows.")
    text_partitions, text_summaries = _read_files(file_summaries.find_mistyped_columns(summaries), options)
    partitions, summaries = partitions | text_partitions, summaries | text_summaries
    merged = file_summaries.merge_file_summaries(list(summaries.values()))
    tasks = [make_task(_conform_partition, partitions[path], merged=merged) for path in summaries]
    row_counts = [summary.row_count for summary in summaries.values()]
    return DirectoryTable(tasks, row_counts, get_directory_diagnostics(paths) + merged.diagnostics)


def _read_files(
    text_names: Mapping[TableFile, Sequence[str]], options: ReadOptions
) -> tuple[dict[TableFile, Delayed], dict[TableFile, FileSummary]]:
    """Read each file with its `text_names` as text. Return the partitions, and the summaries of those with rows."""
    tasks = [make_task(_read_partition, path=path, options=options, names=names) for path, names in text_names.items()]
    partitions = dict(zip(text_names, persist_tasks(tasks), strict=True))
    summaries = compute_tasks([make_task(_summarize_partition, partition) for partition in partitions.values()])
    return partitions, {path: summary for path, summary in zip(partitions, summaries, strict=True) if summary}


def _read_partition(path: TableFile, options: ReadOptions, names: Sequence[str]) -> RawPartition | None:
    try:
        with path.fetch_local_path() as local_path:
            table = file_summaries.read_with_text_columns(local_path, options, names)
        table.source = str(path)
        return RawPartition(table)
    except NoRowsError:
        return None


def _summarize_partition(partition: RawPartition | None) -> FileSummary | None:
    return None if partition is None else file_summaries.summarize_file(partition.table)


def _conform_partition(partition: RawPartition, merged: MergedSummary) -> RawPartition:
    return RawPartition(file_summaries.conform_table(partition.table, merged))
