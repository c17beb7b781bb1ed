"""MkDocs hooks. The pages link to files outside docs/, as suits a git host, so the site takes those files in."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
LINK = re.compile(r"(?<=\]\()[\w./-]*\w(?=[#)])")
SHOWN_AS_THEY_ARE = {".md", ".png", ".webp"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add each linked file: pages and pictures as they are, and any other as a page of code."""
    waiting = list(DOCS.rglob("*.md"))
    while waiting:
        page = waiting.pop()
        for link in LINK.findall(page.read_text(encoding="utf-8")):
            path = (page.parent / link).resolve()
            if not path.is_file() or _place(path) in files.src_uris:
                continue
            if path.suffix in SHOWN_AS_THEY_ARE:
                source = {"abs_src_path": str(path)}
            else:
                code = path.read_text(encoding="utf-8")
                source = {"content": f"# `{path.relative_to(ROOT)}`\n`````{path.suffix[1:]}\n{code}`````"}
            files.append(File.generated(config, _place(path), inclusion=InclusionLevel.NOT_IN_NAV, **source))
            waiting += [path] * (path.suffix == ".md")
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each link at its file's place in the site. A broken one is left for MkDocs to report."""
    if page.file.abs_src_path is None:
        return markdown

    def moved(link: re.Match) -> str:
        path = (Path(page.file.abs_src_path).parent / link[0]).resolve()
        return os.path.relpath(_place(path), Path(page.file.src_uri).parent) if path.is_file() else link[0]

    return LINK.sub(moved, markdown)


def _place(path: Path) -> str:
    place = path.relative_to(DOCS if path.is_relative_to(DOCS) else ROOT).as_posix()
    return place if path.suffix in SHOWN_AS_THEY_ARE else f"{place}.md"
