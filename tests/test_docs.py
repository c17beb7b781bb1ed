import pkgutil
import re
from pathlib import Path

import pytest

from theory.claims import CLAIMS, ERRATA

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MAP = [
    line[2:-2].split(" | ")
    for line in (ROOT / "docs/map.md").read_text(encoding="utf-8").splitlines()
    if line.startswith("|")
][2:]

# The thesis's contents: for each chapter, how many subsections each section has; and how many figures and tables.
SECTIONS = {1: [4], 2: [3, 7, 2, 0], 3: [0, 0, 1], 4: [1, 0, 3], 5: [2, 3], 6: [4, 1, 0, 2, 0], 7: [0, 4]}
FIGURES, TABLES = {1: 2, 2: 8, 3: 3, 5: 2, 6: 5, 7: 9}, {2: 1, 6: 5}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_code_runs_and_the_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": "docs"})
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([\w./-]+)(?:#[\w-]+)?\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_each_row_of_the_map_names_real_code_a_real_test_and_a_lesson():
    for item, code, test, lesson in MAP:
        assert [pkgutil.resolve_name(name) for name in re.findall("`(.*?)`", code)], item
        claims, tests = re.findall("`(.*?)`", test), re.findall(r"\[(.*?)\]\((.*?)\)", test)
        assert claims or tests, item
        assert set(claims) <= {*CLAIMS, *ERRATA}, item
        for name, file in tests:
            assert f"def test_{name.replace(' ', '_')}(" in (ROOT / "docs" / file).read_text(encoding="utf-8"), item
        assert "](../examples/" in lesson, item


def test_the_map_has_every_part_of_the_thesis_and_every_claim():
    parts = {"Table 1", *(f"Algorithm {number}" for number in range(1, 6))}
    for chapter, sections in SECTIONS.items():
        parts |= {f"§{chapter}"}
        for section, count in enumerate(sections, 1):
            parts |= {f"§{chapter}.{section}", *(f"§{chapter}.{section}.{i + 1}" for i in range(count))}
        parts |= {f"Figure {chapter}.{i + 1}" for i in range(FIGURES.get(chapter, 0))}
        parts |= {f"Table {chapter}.{i + 1}" for i in range(TABLES.get(chapter, 0))}
    items, _, tests, _ = map(" ".join, zip(*MAP, strict=True))
    assert set(re.findall(r"(?:§|Figure |Table |Algorithm )\d(?:\.\d)*", items)) == parts
    assert set(CLAIMS) <= set(re.findall("`(.*?)`", tests))
