"""The manual's examples run: Python blocks top to bottom, and `sh` blocks of itrshift commands."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from itrshift.cli.main import cli

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each Python block and each itrshift command. `console` blocks need a reader's own files."""
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield language, text
        else:
            lines = text.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("itrshift "))


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if any(examples(page))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "example"}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, str(page), "exec"), namespace)
        else:
            done = CliRunner().invoke(
                cli, shlex.split(text, comments=True)[1:], catch_exceptions=False
            )
            assert done.exit_code == 0, f"{text}\n{done.output}"
