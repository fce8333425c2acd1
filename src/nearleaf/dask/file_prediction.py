"""Prediction for a directory: each task reads and classifies one file, and the client receives the rows in order."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from dask.delayed import Delayed
from distributed import Client

from nearleaf.dask.collections import make_task
from nearleaf.dask.files import TableFile, get_directory_diagnostics, list_table_files
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, NoRowsError
from nearleaf.io import ReadOptions, arrow, open_for_model
from nearleaf.io.file_summaries import check_columns
from nearleaf.io.source import TableSource
from nearleaf.io.writers import OutputFormat
from nearleaf.models.protocol import LocalModel
from nearleaf.runtime.threads import progress_listener

if TYPE_CHECKING:
    from nearleaf.workflows.batch_prediction import BatchPredictor

PredictorFactory: TypeAlias = Callable[[LocalModel, TableSource], "BatchPredictor"]


class _FilePredictions(NamedTuple):
    file: TableFile
    names: list[str]
    batches: list[Sequence[arrow.Array]]
    diagnostics: list[Diagnostic]


class ClusterPredictor:
    """Has the interface of `BatchPredictor`, and runs one on a worker for each file of a directory."""

    def __init__(
        self,
        client: Client,
        model: Delayed,
        directory: str,
        read_options: ReadOptions,
        file_format: OutputFormat,
        make_predictor: PredictorFactory,
    ) -> None:
        files = list_table_files(directory)
        self._file_format, self._diagnostics = file_format, get_directory_diagnostics(files)
        tasks = [
            make_task(_predict_file, model, file=file, options=read_options, factory=make_predictor) for file in files
        ]
        self._results = filter(None, _compute_in_order(client, tasks))
        if (first := next(self._results, None)) is None:
            raise InputError(f"No file in {directory} has any rows.")
        self._first, self.names, self.row_count = first, first.names, 0

    def iterate_batches(self) -> Iterator[Sequence[arrow.Array]]:
        """Yield every file's batches, with their columns in the order of the first file."""
        first = self._first
        for result in chain([first], self._results):
            check_columns(result.file, result.names, first.file, first.names)
            self._diagnostics += [
                replace(item, message=f"{result.file.relative_path.name}: {item}") for item in result.diagnostics
            ]
            order = range(len(self.names)) if result.names == self.names else [*map(result.names.index, self.names)]
            for batch in result.batches:
                columns = [batch[index] for index in order]
                for name, column, expected in zip(self.names, columns, first.batches[0], strict=True):
                    if self._file_format is OutputFormat.PARQUET and column.type != expected.type:
                        raise InputError(
                            f"Column {name!r} holds {expected.type} in {first.file} and {column.type} in "
                            f"{result.file}. One Parquet file cannot hold both: write CSV."
                        )
                self.row_count += len(columns[0])
                yield columns

    def get_diagnostics(self) -> list[Diagnostic]:
        return self._diagnostics


def _compute_in_order(client: Client, tasks: list[Delayed]) -> Iterator[_FilePredictions | None]:
    """Yield each task's result. At most two tasks per worker thread run ahead of the consumer, which bounds memory."""
    pending, listener = iter(tasks), progress_listener.get()
    running = deque(client.compute(list(islice(pending, 2 * max(1, sum(client.nthreads().values()))))))
    for completed_count in range(1, len(tasks) + 1):
        result = running.popleft().result()
        running.extend(client.compute(list(islice(pending, 1))))
        if listener:
            listener("Predicting", completed_count, len(tasks))
        yield result


def _predict_file(
    model: LocalModel, file: TableFile, options: ReadOptions, factory: PredictorFactory
) -> _FilePredictions | None:
    try:
        with (
            file.fetch_local_path() as path,
            open_for_model(path, model.schema, options, model.required_features) as source,
        ):
            predictor = factory(model, source)
            batches = list(predictor.iterate_batches())
            return _FilePredictions(file, predictor.names, batches, predictor.get_diagnostics())
    except NoRowsError:
        return None
