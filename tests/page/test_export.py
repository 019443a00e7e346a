"""The file itself: what it holds, what it may ask for, and the command that writes it."""

import re
import time
from pathlib import Path

import pytest

from tests.page.driving import STROKES
from tests.page.networks import PAGE, small_network, write_page
from tests.support.commands import SMALL

REQUEST = "fetch('data:,text').catch(() => {})"
HOSTILE_NAMES = (
    "</script><script>alert(1)</script>",
    "<!--<script>",
    "<img src=x>",
    "$code &amp;",
    "猫\u2028'\"",
)


def test_names_stay_text(page):
    title = HOSTILE_NAMES[0]
    write_page(*small_network("dense4", (1, 28, 28), class_names=HOSTILE_NAMES), title)
    page.open(PAGE).draw(STROKES["7"])
    assert tuple(page.texts(".name")) == HOSTILE_NAMES
    assert page.final_answer() in HOSTILE_NAMES
    assert page.driver.title == page.text("h1") == title
    page.drop(b"text", name="<img src=x>")
    assert page.text("#problem").startswith("<img src=x> is no picture")


@pytest.mark.parametrize(
    ("script", "has_policy"),
    [("console.log(1)", True), ("missing()", True), (REQUEST, True), (REQUEST, False)],
)
def test_these_tests_would_notice_a_log_or_a_request(page, script, has_policy):
    write_page(*small_network("dense4", (1, 8, 8)))
    text = Path(PAGE).read_text("utf-8")
    if not has_policy:
        text = text.replace("Content-Security-Policy", "Nothing")
    Path(PAGE).write_text(text.replace("</body>", f"<script>{script}</script></body>"), "utf-8")
    page.open(PAGE)
    deadline = time.monotonic() + 10
    while not page.complaints:
        assert time.monotonic() < deadline
        page.next_frame()
    time.sleep(0.2)  # for any second complaint about the same thing
    page.complaints.clear()


def test_it_holds_no_address_and_little_but_the_weights(digits):
    text = digits.read_text("utf-8")
    without_numbers = re.sub(r'"[A-Za-z0-9+/]{100,}=*"', "", text)
    assert not re.search(r"https?:|//\w|\b(src|href)=|url\(", without_numbers)
    weights, class_means = 431_080, 10 * 500
    assert len(text) < (weights + class_means) * 4 / 3 + 160_000


def test_the_command_replaces_only_its_own_page_and_refuses_by_name(cli):
    for model in ("dense8", "dense8,ln"):
        cli(*SMALL, f"--model={model}", "--save_data", f"--weights_dir={model}")
    for _ in range(2):
        assert "In integers" in cli("export", "a.html", "--weights_dir=dense8").out
    Path("index.html").write_text("<p>Mine")
    assert cli("export", "index.html", "--weights_dir=dense8", status=1).refused("not written by")
    assert cli("export", "b.html", "--weights_dir=dense8,ln", status=1).refused(
        "ln1 (ln) has no integer form"
    )
    assert sorted(path.name for path in Path().glob("*.html")) == ["a.html", "index.html"]
