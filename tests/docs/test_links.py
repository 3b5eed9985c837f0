"""Every link between the pages leads somewhere, and the README leads to every page."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

from pages import MARKDOWN, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@cache
def tokens(page):
    return MARKDOWN.parse(page.read_text("utf-8"))


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    seen = Counter()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            slug = re.sub(r"[^\w -]", "", "".join(part.content for part in heading.children).lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def links(page):
    """The file and the anchor of each relative link and image."""
    for part in (part for token in tokens(page) for part in token.children or ()):
        address = urlsplit(part.attrs.get("href") or part.attrs.get("src") or "")
        if not address.scheme and (address.path or address.fragment):
            yield (page.parent / unquote(address.path or page.name)).resolve(), unquote(address.fragment)


def broken_links(page):
    return [
        f"{page.name}: {path.name}#{anchor}".rstrip("#")
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]


def test_every_link_leads_to_a_file_and_a_heading():
    assert [link for page in PAGES for link in broken_links(page)] == []


def test_a_missing_file_and_a_missing_heading_are_found(tmp_path):
    (page := tmp_path / "a.md").write_text("# A `b.c`\n\n| [1](#a-bc) | [2](a.md#b) | [3](b.md) |\n|---|---|---|\n")
    assert broken_links(page) == ["a.md: a.md#b", "a.md: b.md"]


def test_the_readme_links_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} - {path for path, _ in links(readme)} == set()
