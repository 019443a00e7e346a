"""The manual's pages, and the blocks of code in them."""

import re
from typing import NamedTuple

from tests.support.commands import ROOT

GUIDES = [ROOT / "docs" / "tutorial.md", *sorted((ROOT / "docs" / "guides").glob("*.md"))]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str
    is_run: bool  # False if the line before it is `<!-- not run: the reason -->`


def read_blocks(markdown):
    return [Block(language, text, not marker) for marker, language, text in _BLOCK.findall(markdown)]


def blocks(page, language):
    """Return the text of each block in that language. The page's path starts at the project's root."""
    return [block.text for block in read_blocks((ROOT / page).read_text()) if block.language == language]


def page_name(page):
    return page.relative_to(ROOT).as_posix()
