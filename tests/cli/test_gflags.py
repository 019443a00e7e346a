"""What gflags 2.2.2 did with each command line, and where we differ on purpose."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lenet_cli.cli.gflags import FlagParser
from lenet_cli.config.flags import FLAGS, Config, check_flags
from lenet_cli.system.errors import LenetError
from tests.support.commands import ROOT

CASES = [json.loads(line) for line in (ROOT / "tests/fixtures/gflags_cases.jsonl").read_text().splitlines()]
DEFAULTS = vars(Config(gpu=0))
REFUSED = None
# By the command line, or by the flag file `f` where there is one.
DIFFERENCES = {
    "--no-pretrained": {},
    "--no_pretrained": {},
    "--nopretrained=junk": REFUSED,
    "--batch_size=0": REFUSED,
    "--batch_size=18446744073709551615": REFUSED,
    **dict.fromkeys(f"--learning_rate={text}" for text in ("-0.1", "inf", "-Infinity", "nan")),
    **dict.fromkeys(("--train_images=", "--train_images ", "--fromenv=train_images")),
    "--iterations=5\n--gpu=1\n--classify=2\r\n": {"iterations": 5, "gpu": 1, "classify": 2},
    "--iterations 5\n--gpu=1\n": {"iterations": 5, "gpu": 1},
    '--train_images="a b"\n--test_images=c \n': {"train_images": "a b", "test_images": "c"},
    "--bogus=1\n--iterations=5\n": REFUSED,
    "--iterations\n5\n--gpu=1\n": REFUSED,
    "iterations=5\n--gpu=1\n": REFUSED,
    "otherprog\n--gpu=1\ntrainlenet\n--iterations=5\n": REFUSED,
    "train*\n--iterations=5\n": REFUSED,
}


def parse(*arguments):
    parser = FlagParser({name: flag.kind for name, flag in FLAGS.items()})
    parser.parse(list(arguments))
    return {name: value for name, value in check_flags(parser.values).items() if value != DEFAULTS[name]}


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_recorded_case(case, monkeypatch):
    for name, text in case.get("files", {}).items():
        Path(name).write_bytes(text.encode())
    for name, value in case.get("env", {}).items():
        monkeypatch.setenv(name, value)
    theirs = REFUSED if "rejected" in case or "ignored_words" in case else case["sets"]
    expected = DIFFERENCES.get(case.get("files", {}).get("f", " ".join(case["argv"])), theirs)
    if expected is REFUSED:
        with pytest.raises(LenetError):
            parse(*case["argv"])
    else:
        assert parse(*case["argv"]) == expected


def test_undefok_covers_every_spelling_in_any_order():
    assert parse("--a", "--noa", "--undefok=a,b", "--b=1", "--iterations=2") == {"iterations": 2}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--pretrained", "false"], "--pretrained=false"),
        (["iterations=5"], "--iterations=5"),
        (["\N{EN DASH}iterations=5"], "--iterations=5"),
        (["--batchsize=3"], "did you mean --batch_size"),
    ],
)
def test_a_refusal_shows_the_right_spelling(arguments, advice):
    with pytest.raises(LenetError, match=advice):
        parse(*arguments)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_flag_file_as_editors_save_it(encoding, newline):
    Path("f").write_bytes(
        newline.join(["--iterations = 5 ", "", "--log='é x.csv'", "\t-shuffle"]).encode(encoding)
    )
    assert parse("--flagfile=f") == {"iterations": 5, "log": "é x.csv", "shuffle": True}


@pytest.mark.parametrize(
    ("content", "words"),
    [("--flagfile=f,f", "include itself"), ("#" * (2 << 20), "limit"), ("\n--log=a # note", "f, line 2")],
    ids=["loop", "huge", "comment"],
)
def test_a_bad_flag_file(content, words):
    Path("f").write_text(content)
    with pytest.raises(LenetError, match=words):
        parse("--flagfile=f")


PIECES = ["--", "-", "=", "\n", " ", "no", "0x", "1", ".", "e9", ",", "f", "flagfile", "fromenv", *FLAGS]


@settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck), max_examples=300
)
@given(st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=2), max_size=10))
def test_any_flag_file_gives_options_or_a_message(pieces):
    Path("f").write_bytes(b"--" + b"".join(pieces))
    try:
        assert set(parse("--flagfile=f")) <= set(FLAGS)
    except LenetError as error:
        assert str(error)
