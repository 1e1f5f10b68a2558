"""Every link in the project's Markdown leads to a file, and to a heading of that file."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

REPOSITORY = Path(__file__).resolve().parents[2]
MANUAL = sorted((REPOSITORY / "docs").rglob("*.md"))
PAGES = [*sorted(REPOSITORY.glob("*.md")), *MANUAL]


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def links_of(page):
    """Yields the file and the anchor of each link that stays within the project."""
    for token in tokens_of(page):
        for child in token.children or ():
            target = child.attrGet("href") or child.attrGet("src")
            if target and not re.match(r"\w+:", target):
                path, _, anchor = target.partition("#")
                yield ((page.parent / path).resolve() if path else page), anchor


def anchors_of(page):
    """The anchors that GitHub gives to headings."""
    tokens = tokens_of(page)
    titles = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_links_to_every_page():
    index = REPOSITORY / "docs" / "README.md"
    assert set(MANUAL) - {file for file, _ in links_of(index)} == {index}
