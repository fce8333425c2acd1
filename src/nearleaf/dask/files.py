"""List the table files of a directory, which is a path or an fsspec URL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_list

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")


@dataclass(frozen=True)
class TableFile:
    path: str  # absolute within `filesystem`, since the workers have other working directories
    relative_path: PurePosixPath  # within the listed directory
    filesystem: AbstractFileSystem = field(compare=False)

    def __str__(self) -> str:
        return (
            self.path if isinstance(self.filesystem, LocalFileSystem) else self.filesystem.unstrip_protocol(self.path)
        )

    @contextmanager
    def fetch_local_path(self) -> Iterator[Path]:
        """Yield the file's own path if it is local, and otherwise that of a temporary copy."""
        if isinstance(self.filesystem, LocalFileSystem):
            yield Path(self.path)
            return
        with TemporaryDirectory(prefix="nearleaf-") as directory:
            self.filesystem.get_file(self.path, str(copy_path := Path(directory, self.relative_path.name)))
            try:
                yield copy_path
            except InputError as error:
                error.args = (str(error).replace(str(copy_path), str(self)),)
                raise


def list_table_files(source: str) -> list[TableFile]:
    """Return the sorted table files under `source`, except hidden files and markers such as _SUCCESS, or that file."""
    filesystem, root = _open_filesystem(source)
    if filesystem.isfile(root):
        return [TableFile(root, PurePosixPath(PurePosixPath(root).name), filesystem)]
    if not filesystem.isdir(root):
        raise InputError(f"`cluster=` reads a directory of CSV or Parquet files, and there is no directory {source}.")
    paths = {PurePosixPath(path.removeprefix(root).lstrip("/")): path for path in filesystem.find(root)}
    files = [
        TableFile(path, relative, filesystem)
        for relative, path in sorted(paths.items())
        if path.lower().endswith(TABLE_SUFFIXES) and not any(name.startswith((".", "_")) for name in relative.parts)
    ]
    if not files:
        raise InputError(f"{source} holds no file that ends in {format_list(TABLE_SUFFIXES)}.")
    return files


def contains_path(source: str, path: Path) -> bool:
    """Return True if the local `path` is `source` or is under it."""
    filesystem, root = _open_filesystem(source)
    return isinstance(filesystem, LocalFileSystem) and path.resolve().is_relative_to(Path(root).resolve())


def get_directory_diagnostics(files: Sequence[TableFile]) -> list[Diagnostic]:
    """Report the Hive partition keys (directories named key=value), which are not read."""
    directories = {name for file in files for name in file.relative_path.parts[:-1]}
    keys = sorted({name.partition("=")[0] for name in directories if "=" in name})
    message = f"Did not read {format_list(keys)} from the names of directories: only the files' own columns count."
    return [Diagnostic("ignored_partition_keys", message)] if keys else []


def _open_filesystem(source: str) -> tuple[AbstractFileSystem, str]:
    """Return the file system of `source`, and the path within it."""
    if "://" not in source:  # fsspec would parse "::" in a path as a chain of URLs
        return LocalFileSystem(), Path(source).absolute().as_posix()
    try:
        return url_to_fs(source)
    except (ImportError, ValueError) as error:  # the protocol is unknown, or its package is not installed
        raise InputError(f"Cannot open {source}: {error}") from None
