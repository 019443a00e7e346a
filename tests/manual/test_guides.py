"""The tutorial and each guide work on their own, in an empty folder, and print what they show."""

import pytest

from tests.manual.pages import GUIDES, page_name
from tests.manual.runner import follow


@pytest.mark.parametrize("page", GUIDES, ids=page_name)
def test_a_reader_gets_the_output_shown(page):
    markdown = page.read_text()
    assert "```console\n$ " in markdown
    follow(markdown)
