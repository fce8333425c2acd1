import os
import signal
import subprocess
import sys

import pytest

from nearleaf.errors import InputError
from nearleaf.io.atomic import check_output_path, restrict_output_mode, write_atomically


def test_failed_write_keeps_old_file_and_removes_temporary_file(tmp_path):
    (path := tmp_path / "model").write_text("old")

    def write_half():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model", "old")]


def test_sigkill_during_write_keeps_old_file(tmp_path):
    (path := tmp_path / "model").write_text("old")
    program = f"""
import os
from nearleaf.io.atomic import write_atomically
with write_atomically({str(path)!r}) as temporary_path:
    temporary_path.write_text("ne")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert path.read_text() == "old"


def test_permissions_and_symlink_are_preserved(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with write_atomically(link) as temporary_path:
        temporary_path.write_text("new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


def replace_text(path):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    return path.stat()


@pytest.mark.parametrize("mode", [0o664, 0o666, 0o444, 0o750])
def test_replaced_file_keeps_mode_and_gets_new_time(tmp_path, mode):
    (path := tmp_path / "out").touch()
    path.chmod(mode)
    os.utime(path, (0, 0))
    status = replace_text(path)
    assert (path.read_text(), status.st_mode & 0o777, status.st_mtime > 0) == ("new", mode, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
@pytest.mark.parametrize("may_chown", [True, False])
def test_replaced_file_keeps_owner(tmp_path, monkeypatch, may_chown):
    def reject_chown(*_):
        raise PermissionError

    (path := tmp_path / "out").write_text("older")
    os.chown(path, 1234, 5678)
    if not may_chown:
        monkeypatch.setattr(os, "chown", reject_chown)
    status = replace_text(path)
    assert (path.read_text(), status.st_uid, status.st_gid, [*tmp_path.iterdir()]) == ("new", 1234, 5678, [path])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_output_in_another_group_than_its_input_is_not_group_readable(tmp_path):
    (source := tmp_path / "in").touch(0o640)
    os.chown(source, -1, 5678)
    with restrict_output_mode(source):
        assert replace_text(tmp_path / "out").st_mode & 0o777 == 0o600


def test_descriptor_path_is_written_at_its_offset(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        log.write(b"first ")
        (link := tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        replace_text(link)
        log.write(b" last")
    assert (tmp_path / "log").read_text() == "first new last"


def test_output_path_must_not_alias_an_input(tmp_path):
    (data := tmp_path / "data.csv").touch()
    (tmp_path / "soft.csv").symlink_to(data)
    (tmp_path / "hard.csv").hardlink_to(data)
    for name in ("data.csv", "soft.csv", "hard.csv"):
        with pytest.raises(InputError, match="would overwrite"):
            check_output_path(tmp_path / name, data)
    with pytest.raises(InputError, match="no directory"):
        check_output_path(tmp_path / "absent" / "out.csv", data)
