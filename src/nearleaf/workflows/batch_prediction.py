"""Append a model's predictions to the rows of a table source, one batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nearleaf.data.encoding import EncodingWarnings, encode_table
from nearleaf.data.table import Column, ColumnType, Table
from nearleaf.diagnostics import Diagnostic
from nearleaf.io import ReadOptions, SchemaReader, arrow
from nearleaf.io.source import Batch, TableSource, compute_batch_size
from nearleaf.io.writers import OutputFormat, make_prediction_names, select_output_format, write_batches
from nearleaf.models.decision import MOST_PROBABLE_CLASS, DecisionRule, make_decision_rule
from nearleaf.models.protocol import LocalModel
from nearleaf.runtime.threads import make_slices, progress_listener
from nearleaf.workflows.date_ranges import DateRangeCounter
from nearleaf.workflows.options import FilePath
from nearleaf.workflows.overlap import TrainingOverlapCounter

if TYPE_CHECKING:
    from nearleaf.explanation.translator import Translator
    from nearleaf.workflows.reasons.knn import KnnReasons
    from nearleaf.workflows.reasons.tree import TreeReasons

MAX_BATCH_PROBABILITIES = 1 << 22  # bounds memory when there are thousands of classes
MAX_BATCH_REASONS = 1 << 16  # bounds the memory of their text, and of a k-NN model's neighbors


@dataclass(frozen=True)
class OutputOptions:
    probability_classes: list[int]  # the codes of the classes that get a probability column
    rank_code: int | None = None
    threshold: float | None = None  # replaces the model's decision rule
    positive: object = None  # the label that `threshold` applies to
    reasons_translator: "Translator | None" = None  # None for no reason column


class BatchPredictor:
    """Produces the output columns."""

    def __init__(
        self,
        model: LocalModel,
        source: TableSource,
        read_options: ReadOptions,
        options: OutputOptions,
        file_format: OutputFormat,
        thread_count: int = 1,
    ) -> None:
        self._model, self._source = _apply_threshold(model, options), source
        self._probability_classes, self._reasons = options.probability_classes, _make_reasons(self._model, options)
        self._max_slice_length = 1 + MAX_BATCH_PROBABILITIES // len(model.classes)
        if self._reasons:
            self._max_slice_length = min(self._max_slice_length, MAX_BATCH_REASONS)
        self._file_format, self._thread_count = file_format, thread_count
        # A Parquet column has one type in all batches, so every feature must parse, even one that the model ignores.
        self._strict = file_format is OutputFormat.PARQUET
        self._reader = SchemaReader(source, model.schema, read_options, model.required_features, strict=self._strict)
        self._encoding_warnings, self._overlap = EncodingWarnings(), TrainingOverlapCounter(model)
        self._dates = DateRangeCounter(model, source, read_options)
        labels = model.classes[options.probability_classes].tolist()
        self._added_names = make_prediction_names(labels, source.column_names, has_reason=self._reasons is not None)
        self.names, self.row_count = [*_get_input_names(source, file_format), *self._added_names], 0

    def iterate_batches(self) -> Iterator[Sequence[arrow.Array]]:
        """Yield each batch's input columns, followed by the prediction, the probabilities and the reason."""
        listener = progress_listener.get()
        for batch in self._source.iterate_batches(False):
            yield from self._predict_batch(batch)
            self.row_count += len(batch)
            if listener:
                estimated_count = self._source.estimated_row_count
                listener("Predicting", self.row_count, estimated_count and max(estimated_count, self.row_count + 1))
        if not self.row_count:
            raise self._source.make_no_rows_error()

    def get_diagnostics(self) -> list[Diagnostic]:
        collectors = self._reader, self._encoding_warnings, self._overlap, self._dates
        diagnostics = [diagnostic for collector in collectors for diagnostic in collector.get_diagnostics()]
        if (name := self._added_names[0]) != "prediction":
            message = f"The file has answers already, so the new ones are in {name!r}."
            diagnostics.append(Diagnostic("renamed_prediction", message))
        return diagnostics

    def _predict_batch(self, batch: Batch) -> Iterator[Sequence[arrow.Array]]:
        model, thread_count, input_columns = self._model, self._thread_count, batch.columns
        table = self._reader.read_batch(batch, thread_count)
        matrix = encode_table(
            model.schema,
            table,
            required_mask=model.required_features,
            encoding_warnings=self._encoding_warnings,
            thread_count=thread_count,
        )
        self._overlap.count_matches(matrix)
        self._dates.count_features(matrix)
        self._dates.count_batch(batch)
        if self._file_format.is_typed:
            indices = dict(zip(model.schema.names, self._reader.source_indices, strict=True))
            # Unless strict, a column that failed to parse is all missing, and keeps its text.
            parsed = [column for column in table.columns if self._strict or not column.missing_mask.all()]
            parsed = [column for column in parsed if indices[column.name] not in self._reader.vector_indices]
            input_columns = _convert_numeric_columns(batch, ((indices[column.name], column) for column in parsed))
        for rows in make_slices(len(batch), self._max_slice_length):
            yield [*(column[rows] for column in input_columns), *self._predict_rows(matrix[rows])]

    def _predict_rows(self, matrix: np.ndarray) -> list[arrow.Array]:
        model, reasons = self._model, list[arrow.Array]()
        if self._reasons is not None:
            probabilities, *reasons = self._reasons.predict_with_reasons(matrix, self._thread_count)
        elif self._probability_classes:
            probabilities = model.predict_proba(matrix, self._thread_count)
        else:
            return _make_prediction_columns(model.classes, model.predict_codes(matrix, self._thread_count), [])
        codes, by_class = model.decision.select_classes(probabilities), probabilities.T[self._probability_classes]
        return [*_make_prediction_columns(model.classes, codes, by_class), *reasons]


def _apply_threshold(model: LocalModel, options: OutputOptions) -> LocalModel:
    if options.threshold is None:
        return model
    candidates = model.decision.positive, options.rank_code, find_positive_class(model)
    default_positive = next((code for code in candidates if code is not None), None)
    rule = make_decision_rule(
        model.classes, threshold=options.threshold, positive=options.positive, default_positive=default_positive
    )
    return replace(model, decision=rule)


def find_positive_class(model: LocalModel) -> int | None:
    """Return the code of the class that has the model's threshold, else of the rarer of two classes, else None."""
    if model.decision.positive is not None or len(model.classes) != 2:
        return model.decision.positive
    counts = model.tree.get_class_counts(0) if model.model_type == "tree" else model.dataset.target.sum_class_weights()
    return int(counts[1] <= counts[0])


def _make_reasons(model: LocalModel, options: OutputOptions) -> "KnnReasons | TreeReasons | None":
    if options.reasons_translator is None:
        return None
    if model.model_type == "tree":
        from nearleaf.workflows.reasons.tree import TreeReasons

        return TreeReasons(model, options.rank_code, options.reasons_translator)
    from nearleaf.workflows.reasons.knn import KnnReasons

    return KnnReasons(model, options.rank_code, options.reasons_translator)


def write_probabilities(
    path: FilePath,
    table: Table,
    raw_rows: tuple[TableSource, Batch] | None,
    classes: np.ndarray,
    probabilities: np.ndarray,
    decision: DecisionRule = MOST_PROBABLE_CLASS,
) -> list[Diagnostic]:
    """Write `table` with `probabilities` in the layout of `predict_file`. A file's `raw_rows` keep their text."""
    file_format = select_output_format(path)
    names: Sequence[str] = table.names
    if raw_rows is None:
        input_names = names
        columns: Sequence[arrow.Array] = [arrow.from_values(np.asarray(column)) for column in table.columns]
    else:
        source, batch = raw_rows
        names, input_names, columns = source.column_names, _get_input_names(source, file_format), batch.columns
        if file_format.is_typed:
            indices = {name: index for index, name in enumerate(names)}
            columns = _convert_numeric_columns(batch, ((indices.get(column.name), column) for column in table.columns))
    columns = [*columns, *_make_prediction_columns(classes, decision.select_classes(probabilities), probabilities.T)]
    batches = ([c[rows] for c in columns] for rows in make_slices(len(table), compute_batch_size(len(columns))))
    return write_batches(path, file_format, [*input_names, *make_prediction_names(classes.tolist(), names)], batches)


def _get_input_names(source: TableSource, file_format: OutputFormat) -> Sequence[str]:
    """Return the unique column names for a typed format, and the header as it was written for a text format."""
    return source.column_names if file_format.is_typed else source.header or source.column_names


def _make_prediction_columns(
    classes: np.ndarray, codes: np.ndarray, probabilities_by_class: Iterable[np.ndarray]
) -> list[arrow.Array]:
    return [arrow.from_values(classes).take(arrow.from_numpy(codes)), *map(arrow.from_numpy, probabilities_by_class)]


def _convert_numeric_columns(batch: Batch, parsed: Iterable[tuple[int | None, Column]]) -> list[arrow.Array]:
    """Return the batch's columns with numeric text replaced by its values. `parsed` pairs each with its batch index."""
    columns = list(batch.columns)
    for index, column in parsed:
        if column.type is ColumnType.NUMBER and index is not None and arrow.is_string(columns[index]):
            columns[index] = arrow.from_values(column.values.astype(np.float64))
    return columns
