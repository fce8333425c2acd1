"""The documented input limits. They exceed realistic tables, and keep a corrupt or hostile file within memory."""

from pathlib import Path
from zipfile import ZipFile

from nearleaf.errors import InputError

MAX_COLUMNS = 100_000
MAX_FIELD_CHARACTERS = 131_072  # also the limit of Python's csv module
MAX_LINE_CHARACTERS = 16 << 20
MAX_WORKSHEET_CELLS = 50_000_000  # a worksheet is loaded as a full rectangle, with its empty cells

# A compressed file is rejected only if it exceeds both.
MAX_DECOMPRESSED_BYTES = 1 << 30
MAX_COMPRESSION_RATIO = 100


def check_column_count(source_name: str, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"{source_name} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}.")


def get_decompressed_limit(compressed_bytes: int) -> int:
    return max(MAX_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes)


def check_decompressed_size(
    source_name: str, decompressed_bytes: int, compressed_bytes: int, hint: str = "Save it as uncompressed CSV."
) -> None:
    if decompressed_bytes > get_decompressed_limit(compressed_bytes):
        raise InputError(
            f"{source_name} decompresses to more than the limit, which is {MAX_DECOMPRESSED_BYTES >> 30} GiB or "
            f"{MAX_COMPRESSION_RATIO} times the file's size, whichever is larger. {hint}"
        )


def check_archive_size(source_name: str, archive: ZipFile, path: Path) -> None:
    check_decompressed_size(source_name, sum(member.file_size for member in archive.infolist()), path.stat().st_size)


def make_long_field_error(location: str) -> InputError:
    return InputError(
        f"{location}: a field is longer than the limit of {MAX_FIELD_CHARACTERS:,} characters. Is a quote unclosed?"
    )
