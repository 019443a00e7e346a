import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lenet_cli import LenetError, Network
from lenet_cli.storage.description import Description
from tests.support.commands import ROOT, files_in

FIXTURE = ROOT / "tests" / "fixtures" / "weights_v1"
FIELDS = json.loads((FIXTURE / "model.json").read_text())
LATEST = json.loads(json.dumps(Description.from_json(FIELDS).to_json()))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=4
)


def test_version_1_opens_whole():
    network = Network.load(FIXTURE)
    assert network.class_names == ("cat", "dog", "émeu")
    expected = json.loads((FIXTURE.parent / "weights_v1.json").read_text())["probabilities of a ramp"]
    np.testing.assert_allclose(
        network.probabilities(np.arange(48).reshape(1, 6, 8) * 5)[0], expected, atol=1e-6
    )
    network.save("again")
    assert files_in("again") | {"model.json": b""} == files_in(FIXTURE) | {"model.json": b""}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_an_editor_saves_it(encoding):
    shutil.copytree(FIXTURE, "copy")
    Path("copy/model.json").write_text(
        json.dumps(FIELDS, indent=1, ensure_ascii=False), encoding, newline="\r\n"
    )
    assert Network.load("copy").class_names[2] == "émeu"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (" " * (5 << 20), "limit"),
        ('{"modelTopology": {}}', "not a lenet-train model"),
        (json.dumps(FIELDS | {"version": 4}), "upgrade"),
        (json.dumps(FIELDS | {"classes": 4}), "class_names"),
        (json.dumps(FIELDS | {"layers": "dense40000000"}), "ip1.bin has"),
    ],
    ids=range(7),
)
def test_a_bad_one_is_explained(text, words):
    shutil.copytree(FIXTURE, "copy")
    Path("copy/model.json").write_text(text)
    with pytest.raises(LenetError, match=words):
        Network.load("copy")


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.sampled_from([FIELDS, LATEST]), st.sampled_from(sorted({*FIELDS, *LATEST})), VALUES)
def test_any_value_is_refused_or_survives_a_round_trip(fields, name, value):
    try:
        description = Description.from_json(fields | {name: value})
    except LenetError:
        return
    assert Description.from_json(json.loads(json.dumps(description.to_json()))) == description
