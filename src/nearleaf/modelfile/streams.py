"""Open the source or the destination of a model file: a path, or a binary file object."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

from nearleaf.errors import InputError
from nearleaf.io.atomic import write_atomically

PathOrFile: TypeAlias = str | os.PathLike[str] | IO[bytes]

_DISK_FILE_TYPES = io.BufferedReader, io.BufferedRandom, io.FileIO


def get_file_name(file: PathOrFile) -> str:
    return os.fspath(file) if isinstance(file, str | os.PathLike) else str(getattr(file, "name", "<file object>"))


@contextmanager
def open_for_reading(source: PathOrFile, memory_map: bool) -> Iterator[IO[bytes]]:
    """Yield a seekable file whose offset 0 is the start of the model. A caller's file object stays open."""
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            yield file
        return
    _check_binary_file(source, "read")
    is_whole_file = isinstance(source, (*_DISK_FILE_TYPES, io.BytesIO)) and source.seekable() and source.tell() == 0
    if memory_map and not (is_whole_file and isinstance(source, _DISK_FILE_TYPES)):
        raise InputError(f"mmap=True needs a path, or a file on disk at offset 0, not this {type(source).__name__}.")
    yield source if is_whole_file else io.BytesIO(source.read())


@contextmanager
def open_for_writing(destination: PathOrFile) -> Iterator[Any]:
    """Yield the first argument of ZipFile. A file object is never sought, so it may be a pipe or a compressor."""
    if isinstance(destination, str | os.PathLike):
        with write_atomically(destination) as temporary_path:
            yield temporary_path
        return
    _check_binary_file(destination, "write")

    def write_bytes(data: bytes) -> int:
        destination.write(data)
        return memoryview(data).nbytes

    yield SimpleNamespace(write=write_bytes, flush=getattr(destination, "flush", lambda: None))


def _check_binary_file(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise InputError(f"Expected a path, or a file opened in mode '{method[0]}b', not a {type(file).__name__}.")
