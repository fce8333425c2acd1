from pathlib import Path

from nearleaf.runtime import cache
from nearleaf.runtime.build import list_specializations
from nearleaf.runtime.compiler.client import CompilerProcess


def test_warmup_compiles_every_declared_signature(cli):
    assert any(Path(cli("warmup", "--json").json["folder"]).glob("*.kernel"))
    for specialization in list_specializations([cache.select_cpu_level()]):
        assert cache.find_object_code(cache.make_file_name(*specialization), specialization.level)


def test_warmup_reports_an_unwritable_cache_directory(cli, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr(cache, "PREBUILT_DIRECTORY", tmp_path / "prebuilt")
    monkeypatch.setattr(CompilerProcess, "compile_kernel", lambda *_: ("name.kernel", b"code"))
    assert "Set NUMBA_CACHE_DIR to a writable directory" in cli("warmup", status=1).err
