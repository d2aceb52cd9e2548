"""The code in the README, the manual and the docstrings runs."""

import doctest
import importlib
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import pullback as pb

ROOT = Path(__file__).parents[2]


def script_of(markdown):
    """A page's Python blocks as one script, in which each line keeps its number."""
    lines = []
    for token in MarkdownIt().disable("code").parse(markdown):
        if token.type == "fence" and token.info.split()[:1] in (["python"], ["py"]):
            lines += [""] * (token.map[0] + 1 - len(lines)) + token.content.splitlines()
    return "\n".join(lines)


SCRIPTS = {
    page.relative_to(ROOT).as_posix(): script
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (script := script_of(page.read_text(encoding="utf-8")))
}


def test_blocks_are_found_wherever_they_stand():
    page = "# T\n```python\na = 1\n```\n```sh\nls\n```\n- item\n\n  ```python\n  b = 2\n  ```\n"
    assert script_of(page).split("\n") == ["", "", "a = 1", *[""] * 7, "b = 2"]


@pytest.mark.slow
@pytest.mark.parametrize("page", SCRIPTS)
def test_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)  # for `import benchmarks`
    script = tmp_path / f"page_{Path(page).stem}.py"
    script.write_text(SCRIPTS[page], encoding="utf-8")
    command = [sys.executable, script]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, f"The line numbers are those of {page}.\n{run.stderr}"


@pytest.mark.slow
def test_docstring_examples_give_what_they_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "pb": pb, "nn": pb.nn, "optim": pb.optim, "graph": pb.graph}
    names["__name__"] = "__main__"  # what an example defines is the user's, not the library's
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    modules = [info.name for info in pkgutil.walk_packages(pb.__path__, "pullback.")]
    results = {
        name: doctest.testmod(importlib.import_module(name), extraglobs=names, optionflags=flags)
        for name in modules
    }
    assert [name for name, result in results.items() if result.failed] == []
    assert sum(result.attempted for result in results.values()) > 0
