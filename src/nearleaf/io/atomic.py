"""Atomic file output that preserves the owner and mode of a replaced file."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from nearleaf.errors import InputError
from nearleaf.runtime.temporary import make_temporary_directory, remove_on_exit

_restricting_inputs: ContextVar[tuple[os.stat_result, ...]] = ContextVar("restricting_inputs", default=())


def check_output_path(path: str | os.PathLike[str] | None, *inputs: str | os.PathLike[str] | None) -> None:
    """Raise InputError, before any work is done, if `path` cannot be written or would replace one of `inputs`."""
    if path is None:
        return
    output = Path(path)
    if output.is_dir():
        raise InputError(f"{output} is a directory. Name a file to write.")
    if not output.parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no directory {output.parent}.")
    for other in (Path(other) for other in inputs if other is not None):
        if output.resolve() == other.resolve() or (output.is_file() and other.is_file() and output.samefile(other)):
            raise InputError(f"Writing {output} would overwrite {other}. Choose another name.")


@contextmanager
def restrict_output_mode(*inputs: object) -> Iterator[None]:
    """Make each file written in the block no more readable than the paths among `inputs`. "-" is standard input."""
    statuses = [*_restricting_inputs.get()]
    for path in (path for path in inputs if isinstance(path, str | os.PathLike)):
        with suppress(OSError, ValueError):  # the reader reports an input that cannot be opened
            status = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
            if stat.S_ISDIR(status.st_mode):
                statuses += [status, *(file.stat() for file in Path(path).rglob("[!._]*") if file.is_file())]
            elif stat.S_ISREG(status.st_mode):
                statuses.append(status)
    token = _restricting_inputs.set(tuple(statuses))
    try:
        yield
    finally:
        _restricting_inputs.reset(token)


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, whose contents reach `path` only if the block succeeds."""
    if Path(path).is_char_device() or Path(path).is_fifo():  # such as /dev/null, which must not be replaced
        yield Path(path)
        return
    if (descriptor := _find_descriptor(Path(path))) is not None:
        # Reopening the descriptor's file would truncate it, and would lose its offset and its append flag.
        with make_temporary_directory() as directory:
            yield directory / "output"
            sys.stdout.flush()
            with (directory / "output").open("rb") as source, open(descriptor, "wb", closefd=False) as output:
                shutil.copyfileobj(source, output)
        return
    final_path = Path(path).resolve()
    temporary_path = final_path.with_name(f".{final_path.stem[:40]}-{os.urandom(4).hex()}.part{final_path.suffix}")
    try:
        with remove_on_exit(temporary_path):
            temporary_path.touch(0o600 if final_path.exists() else 0o666 & _get_mode_mask(None), exist_ok=False)
            _apply_mode_mask(temporary_path)
            yield temporary_path
            _move_file(temporary_path, final_path)
    except OSError as error:
        if error.filename in (None, str(temporary_path)):
            error.filename, error.filename2 = os.fspath(path), None
        raise


def _find_descriptor(path: Path) -> int | None:
    """Return the open file descriptor that `path` names, as /dev/stdout and /dev/fd/3 do, or None."""
    while path.exists():
        if path.name.isdigit() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _move_file(temporary_path: Path, final_path: Path) -> None:
    with temporary_path.open("r+b") as file:
        os.fsync(file.fileno())
    if final_path.exists():
        if not _copy_owner(final_path, temporary_path):
            # A rename would transfer ownership to this user, so the complete output is copied into the existing file.
            _apply_mode_mask(final_path)
            shutil.copyfile(temporary_path, final_path)
            return
        with suppress(PermissionError):  # a file system without modes
            shutil.copystat(final_path, temporary_path)  # includes any access control list
            os.utime(temporary_path)
        _apply_mode_mask(temporary_path)
    temporary_path.replace(final_path)


def _copy_owner(source: Path, destination: Path) -> bool:
    """Give `destination` the owner and group of `source`. Return False if that is not permitted."""
    expected, actual = source.stat(), destination.stat()
    try:
        if (expected.st_uid, expected.st_gid) != (actual.st_uid, actual.st_gid):
            os.chown(destination, expected.st_uid, expected.st_gid)
    except OSError:
        return False
    return True


def _apply_mode_mask(path: Path) -> None:
    status = path.stat()
    if (mode := stat.S_IMODE(status.st_mode)) != (restricted_mode := mode & _get_mode_mask(status.st_gid)):
        path.chmod(restricted_mode)


def _get_mode_mask(group_id: int | None) -> int:
    """Return the mode bits that `restrict_output_mode` allows for a file of this group, or of any group if None."""
    mask = 0o7777
    for status in _restricting_inputs.get():
        if not status.st_mode & stat.S_IROTH:
            is_group_allowed = status.st_mode & stat.S_IRGRP and group_id in (None, status.st_gid)
            mask &= ~stat.S_IRWXO if is_group_allowed else ~(stat.S_IRWXG | stat.S_IRWXO)
    return mask
