"""Every example runs, and every printed output in the docs is real."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
FIGURE = re.compile(r"[0-9a-f]{16}|-?\d[\d,.]*(e[-+]\d+)?")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_code_in_the_docs_prints_what_they_show(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code, shown in BLOCK.findall(page.read_text("utf-8")):
        exec(code, namespace)
        printed = capsys.readouterr().out
        if shown.startswith("Verdict"):  # an audit's times and versions differ from run to run
            printed, shown = (FIGURE.sub("#", each).split() for each in (printed, shown))
        assert not shown or printed == shown


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_examples_run_to_a_summary(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert "ess_bulk" in capsys.readouterr().out
