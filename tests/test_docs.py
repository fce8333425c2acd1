"""Every `python` block of a page runs, in order, and so does every command of its `console` blocks.

A line that a `console` block shows as output must be printed, unless it holds "…".
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


def run_console(block):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    _, *parts = COMMAND.split(block)
    for command, expected in zip(parts[::2], parts[1::2], strict=True):
        result = subprocess.run(["bash", "-ec", command], env=environment, capture_output=True, text=True)
        printed = " ".join((result.stdout + result.stderr).split())
        assert bool(result.returncode) == expected.startswith("Error:"), f"{command}\n{result.stderr}"
        for line in expected.splitlines():
            assert "…" in line or " ".join(line.split()) in printed, f"{command}\n{result.stdout}{result.stderr}"


@pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples_run(page, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        else:
            run_console(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
