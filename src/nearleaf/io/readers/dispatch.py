"""Open a file, or standard input, as a `TableSource`. The format is detected from the content, never the name."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import copyfileobj
from typing import BinaryIO

from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, NoRowsError
from nearleaf.io.limits import check_decompressed_size
from nearleaf.io.options import ReadOptions, SchemaHints
from nearleaf.io.readers.decoding import BLOCK_BYTES, detect_encoding, transcode_to_utf8
from nearleaf.io.source import TableSource, translate_read_errors
from nearleaf.runtime.temporary import make_temporary_directory

InputPath = str | os.PathLike[str]

_GZIP_MAGIC, _ZIP_MAGIC, _XLS_MAGIC, _NPY_MAGIC = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x93NUMPY"
_PARQUET_MAGIC = re.compile(rb"PAR1[\x00-\x08\x15-\x1f]")
_ARFF_MAGIC = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_UNSUPPORTED_FORMATS = {
    "JSON": re.compile(rb'\s*(?:\[\s*)?\{\s*"'),
    "HTML or XML": re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|table)", re.IGNORECASE),
    "a PDF": re.compile(rb"%PDF-"),
    "compressed with bzip2, xz or zstd": re.compile(rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd"),
}


@contextmanager
def open_source(path: InputPath, options: ReadOptions, hints: SchemaHints) -> Iterator[TableSource]:
    with ExitStack() as stack:

        def make_temporary_path() -> Path:
            return stack.enter_context(make_temporary_directory()) / "copy"

        file, name = Path(path), "standard input" if path == "-" else os.fspath(path)
        if path == "-":
            file = _copy_stream(sys.stdin.buffer, make_temporary_path())
        elif file.is_dir():
            raise InputError(f"{name} is a directory. Name a file in it.")
        elif not file.is_file():  # a pipe can be read only once
            file = _copy_stream(stack.enter_context(file.open("rb")), make_temporary_path())
        if _read_prefix(file).startswith(_GZIP_MAGIC):
            file = _decompress_gzip(file, make_temporary_path(), name)

        if not (prefix := _read_prefix(file)):
            raise NoRowsError(f"{name} is empty.")
        is_numpy = prefix.startswith(_NPY_MAGIC) or _is_npz(prefix)
        is_workbook = prefix.startswith((_ZIP_MAGIC, _XLS_MAGIC)) and not is_numpy
        if options.sheet is not None and not is_workbook:
            raise InputError(f"`sheet=` selects a worksheet of a workbook, and {name} is not one.")
        if options.labels is not None and not is_numpy:
            raise InputError(f"`labels=` is for NumPy files. Name a column of {name} with `target=`.")
        # Each format's library is imported only for a file that needs it.
        if is_numpy:
            from nearleaf.io.readers.numpy import open_numpy

            yield open_numpy(file, name, options)
        elif is_workbook:
            from nearleaf.io.readers.workbook import open_workbook

            yield open_workbook(file, name, options, hints)
        elif _PARQUET_MAGIC.match(prefix):
            from nearleaf.io.readers.parquet import open_parquet

            yield stack.enter_context(open_parquet(file, name, hints))
        else:
            for format_name, magic in _UNSUPPORTED_FORMATS.items():
                if magic.match(prefix):
                    raise InputError(f"{name} is {format_name}. Save the table as CSV, xlsx or Parquet.")
            if encoding := options.encoding or detect_encoding(file, name, hints.encoding):
                transcode_to_utf8(file, encoding, file := make_temporary_path(), name)
            yield _open_text(file, name, options, hints, encoding)


def _open_text(path: Path, name: str, options: ReadOptions, hints: SchemaHints, encoding: str | None) -> TableSource:
    if _ARFF_MAGIC.match(_read_prefix(path)):
        from nearleaf.io.readers.arff import open_arff

        source = open_arff(path, name, options, hints)
    else:
        from nearleaf.io.readers.delimited import open_delimited

        source = open_delimited(path, name, options, hints)
    if encoding and not encoding.lower().startswith("utf"):
        source.encoding = encoding
        if not options.encoding:
            message = f"Read {name} as {encoding} text. If letters look wrong, use `encoding=`."
            source.diagnostics.insert(0, Diagnostic("detected_encoding", message))
    return source


def _read_prefix(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(BLOCK_BYTES)


def _is_npz(prefix: bytes) -> bool:
    first_member_name = prefix[30 : 30 + int.from_bytes(prefix[26:28], "little")]
    return prefix.startswith(_ZIP_MAGIC) and first_member_name.endswith(b".npy")


def _copy_stream(stream: BinaryIO, output_path: Path) -> Path:
    with output_path.open("wb") as output:
        copyfileobj(stream, output)
    return output_path


def _decompress_gzip(path: Path, output_path: Path, source_name: str) -> Path:
    error_translation = translate_read_errors(source_name, "gzip", gzip.BadGzipFile, EOFError, zlib.error)
    with error_translation, gzip.open(path) as file, output_path.open("wb") as output:
        while block := file.read(BLOCK_BYTES):
            check_decompressed_size(source_name, output.tell() + len(block), path.stat().st_size)
            output.write(block)
    return output_path
