"""The runner of the guides accepts another machine's output, and notices a page that is wrong."""

import pytest

from tests.manual.outputs import matches
from tests.manual.runner import follow

RESULT = "Classification result: {}% error (used {} images)"


@pytest.mark.parametrize(
    ("shown", "printed"),
    [
        ("Iteration time: 2.5 ms", "Compiling CPU kernels for this model\nIteration time: 31.25 ms"),
        ("Back end: cpu (avx512, mixed precision, 2 threads)", "Back end: cpu (sse, 1 thread)"),
        (RESULT.format(0.75, 10000), RESULT.format(0.82, 10000)),
        (RESULT.format(2.22, 90), RESULT.format(3.33, 90)),
        ("a.jpg: nut (84.8%), unsure", "a.jpg: nut (83.1%), unsure"),
        (".../a.jpg,,gear,nut,0.9957", "/home/a.jpg,,gear,nut,0.9911"),
        ("this one  0.85%  802", "this one   0.91%   795"),
        ("...\nb\n...\nd\n...", "a\nb\nb\nc\nd"),
    ],
)
def test_another_machines_output_matches(shown, printed):
    assert matches(shown, printed)


@pytest.mark.parametrize(
    ("shown", "printed"),
    [
        (RESULT.format(0.75, 10000), RESULT.format(1.05, 10000)),
        (RESULT.format(2.22, 90), RESULT.format(4.44, 90)),
        (RESULT.format(2.22, 90), RESULT.format(2.22, 89)),
        ("a.jpg: 7 (99.0%)", "a.jpg: 8 (99.0%)"),
        ("a.jpg: nut (99.0%)", "a.jpg: nut (90.0%)"),
        ("a.jpg: nut (99.0%)", "a.jpg: nut (99.0%), unsure"),
        (".../a.jpg,,gear,nut,0.9957", "/home/a.jpg,,gear,nut,0.5000"),
        ("this one  0.85%  802", "this one  0.85%  400"),
        ("0.8  93.3%", "0.9  93.3%"),
        ("Back end: cpu (avx2, 2 threads)", "Back end: reference (avx2, 2 threads)"),
        ("a", "a\nwarning: b"),
        ("a\nb", "a"),
        ("...\nb\n...\na", "a\nb"),
    ],
)
def test_a_different_result_does_not_match(shown, printed):
    assert not matches(shown, printed)


def test_scripts_statuses_and_markers():
    follow(
        "```python\n# stop.py\nprint('stopping')\nraise SystemExit(4)\n```\n"
        "```console\n$ python stop.py\nstopping\n$ echo $?\n4\n```\n"
        "<!-- not run: it would fail -->\n```console\n$ false\n```\n"
    )


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```console\n$ echo gear\nnut\n```", "The page shows"),
        ("```console\n$ false\n```", "status 1"),
        ("```console\n$ true\n$ echo $?\n4\n```", "The page shows"),
        ("```console\necho gear\n```", "does not start with a command"),
        ("```sh\necho gear\n```", "marker"),
        ("```python\nprint(1)\n```", "file's name"),
        ("```python\n# unused.py\n```", "No command runs"),
    ],
)
def test_a_wrong_page_fails(markdown, complaint):
    with pytest.raises(AssertionError, match=complaint):
        follow(markdown)
