"""The model file: data only, versioned, written atomically, and validated before any kernel reads it.

docs/model-file.md describes the format. To change a released one, increment FORMAT_VERSION, add a step to
migrations.py, and add files of the new version to tests/modelfile/released.
"""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, cast, get_args

import numpy as np

from nearleaf import __version__
from nearleaf.data.schema import Schema
from nearleaf.errors import InputError
from nearleaf.modelfile.archive import JSON_MEMBER, MEMBER_HEADER_BYTES, read_archive, write_archive
from nearleaf.modelfile.dataset import count_rows, slice_rows
from nearleaf.modelfile.metadata import decode_decision, encode_metadata, restore_metadata
from nearleaf.modelfile.migrations import migrate_contents
from nearleaf.modelfile.schema import decode_schema, encode_schema
from nearleaf.modelfile.streams import PathOrFile, get_file_name, open_for_reading
from nearleaf.modelfile.validation import check_field
from nearleaf.models.decision import DecisionRule
from nearleaf.models.protocol import LocalModel, Model, ModelType

if TYPE_CHECKING:
    from nearleaf.modelfile.knn import KnnParts
    from nearleaf.models.knn import KnnModel
    from nearleaf.models.tree import TreeModel

FORMAT = "nearleaf model"
FORMAT_VERSION = 2

_ZIP_MAGIC = b"PK\x03\x04"
# By model_type. Each module has `encode_model` and `decode_model`, and is imported on demand to keep start-up short.
_CODEC_MODULES = {
    "tree": "nearleaf.modelfile.tree",
    "knn": "nearleaf.modelfile.knn",
    "knn_regressor": "nearleaf.modelfile.search",
    "neighbors": "nearleaf.modelfile.search",
}


class SavedModel(NamedTuple):
    model: LocalModel
    parameters: dict[str, Any]  # the estimator's parameters that are not in `model.params`


def write_model(model: Model, path: PathOrFile, parameters: Mapping[str, Any] | None = None) -> None:
    if model.model_type == "tree":
        from nearleaf.models.privacy import drop_private_categories

        model = drop_private_categories(cast("TreeModel", model))
    contents = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model_type": model.model_type,
        "estimator_params": parameters or {},
        "schema": encode_schema(model.schema),
        **encode_metadata(model),
    }
    write_archive(contents | _import_codec(model.model_type).encode_model(model), path)


def read_model(path: str | os.PathLike[str]) -> LocalModel:
    """Return the k-NN classifier or the tree in this file."""
    model, parameters = read_saved_model(path)
    if model.model_type not in get_args(ModelType):
        raise InputError(
            f"{path} holds a {parameters.get('class_name')}, but this needs a k-NN classifier or a tree. "
            "Read it in Python with nearleaf.load."
        )
    return model


def read_saved_model(source: PathOrFile, memory_map: bool = False) -> SavedModel:
    with _open_model_file(source, memory_map) as (contents, schema, archive):
        if memory_map:
            check_field(archive.testzip() is None, "checksums")
        model = _import_codec(contents["model_type"]).decode_model(contents, schema)
        return SavedModel(restore_metadata(model, contents), dict(contents["estimator_params"]))


def read_decision(path: str | os.PathLike[str], class_count: int) -> DecisionRule:
    """Return the model's decision rule, without loading its arrays."""
    with _open_model_file(path, memory_map=True) as (contents, _, _):
        return decode_decision(contents, class_count)


def check_and_count_rows(path: str | os.PathLike[str]) -> int:
    """Verify the checksums and return the number of training rows (0 for a tree), without loading the arrays."""
    with _open_model_file(path, memory_map=True) as (contents, _, archive):
        check_field(archive.testzip() is None, "checksums")
        return count_rows(contents["dataset"]) if "dataset" in contents else 0


def read_row_slice(path: str | os.PathLike[str], rows: slice) -> "KnnParts":
    """Return a dense k-NN model with only these training `rows`. Call `check_and_count_rows` on the file first."""
    with _open_model_file(path, memory_map=True) as (contents, schema, _):
        sliced = contents | {"dataset": slice_rows(contents["dataset"], rows)}
        return cast("KnnParts", _import_codec("knn").decode_parts(sliced, schema))


def _import_codec(model_type: str) -> ModuleType:
    return import_module(_CODEC_MODULES[model_type])


@contextmanager
def _open_model_file(source: PathOrFile, memory_map: bool = False) -> Iterator[tuple[Any, Schema, zipfile.ZipFile]]:
    """Yield (contents, schema, archive). Any exception in the block is reported as a corrupt file."""
    path = get_file_name(source)
    with open_for_reading(source, memory_map) as file:
        prefix = file.read(MEMBER_HEADER_BYTES + len(JSON_MEMBER))
        if not (prefix.startswith(_ZIP_MAGIC) and prefix.endswith(JSON_MEMBER.encode())):
            raise InputError(f"{path} is not a nearleaf model. Make one with `nearleaf train FILE -o MODEL`.")
        try:
            file_size = file.seek(0, os.SEEK_END)
            with zipfile.ZipFile(file) as archive, np.errstate(all="ignore"):
                contents = read_archive(archive, file_size, memory_map)
                check_field(contents["format"] == FORMAT and contents["version"] >= 1, "format fields")
                if contents["version"] <= FORMAT_VERSION:
                    contents = migrate_contents(contents)
                    yield contents, decode_schema(contents["schema"]), archive
                    return
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy each raise their own exception types
            cause = f" {error}" if isinstance(error, InputError) else ""
            raise InputError(f"The model file {path} is corrupt.{cause} Copy it again, or train again.") from error
    raise InputError(
        f"{path} was written by a newer nearleaf, in format {contents['version']}. "
        f"This one ({__version__}) reads up to format {FORMAT_VERSION}: upgrade it."
    )


def make_privacy_warning(model: Model) -> str | None:
    """Return a warning if the model's file contains training rows, or None."""
    if model.model_type == "tree":
        return None
    dataset = cast("KnnModel", model).dataset  # a cluster model has the same attribute
    rows = f"all {len(dataset):,} training rows"
    if (identifiers := dataset.identifiers) is not None:
        rows += f", with their {identifiers.name!r}"
    return f"A k-NN model contains {rows}. Share its file only with those who may see them."
