"""Whatever the bytes, a reader gives the right set or a LenetError."""

import gzip
import json
import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lenet_cli.system.errors import LenetError
from tests.data.samples import (
    IMAGES,
    LABELS,
    assert_holds,
    csv_text,
    idx,
    load,
    table,
    write,
)
from tests.support.commands import ROOT

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
SMALL = IMAGES[:4, 12:16, 12:16]
VALID = [idx(SMALL), idx(SMALL / 255, "f4"), gzip.compress(idx(SMALL), mtime=0)]
VALID += [csv_text(table(SMALL, LABELS[:4]), mark).encode() for mark in ",;"]
PIECES = st.binary(max_size=4) | st.sampled_from([b'"', b",", b"\n", b"\r", b"e9", b"-", b"\xff" * 4])


def read_set(images, labels):
    return load(test=False, train_images=str(images), train_labels=labels and str(labels))[0]


@seeded
@given(st.integers(0, 2**32 - 1), st.tuples(*[st.integers(1, 6)] * 3), st.sampled_from(["u1", "i2", "f8"]))
def test_idx_round_trip(seed, shape, kind):
    images = np.random.default_rng(seed).integers(2, 256, shape)
    labels = images[:, 0, 0]
    assert_holds(read_set(write("x.gz", idx(images, kind)), write("y", idx(labels))), images, labels)


@seeded
@given(st.integers(0, 2**32 - 1), st.integers(2, 6), st.sampled_from(",;\t"), st.booleans(), st.booleans())
def test_csv_round_trip(seed, side, delimiter, header, windows):
    random = np.random.default_rng(seed)
    images, labels = random.integers(0, 256, (30, side, side)), random.integers(0, 10, 30)
    text = csv_text(table(images, labels)[not header :], delimiter, "\r\n" if windows else "\n")
    assert_holds(read_set(write("x", "\ufeff" * windows + text), None), images, labels)


@settings(seeded, max_examples=400)
@given(
    st.sampled_from(VALID), st.lists(st.tuples(st.integers(0, 330), st.integers(0, 4), PIECES), max_size=4)
)
def test_damage_never_escapes_as_another_error(content, edits):
    labels = None if content.startswith(b"label") else write("y", idx(LABELS[:4]))
    for place, length, piece in edits:
        place %= len(content)
        content = content[:place] + piece + content[place + length :]
    with suppress(LenetError):
        dataset = read_set(write("x", content), labels)
        assert len(dataset.images) == len(dataset.labels) > 0 and dataset.images.dtype == np.uint8


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_every_reader_survives_damage_under_a_cap_on_memory():
    command = [sys.executable, "-m", "tests.data.fuzz", "0", os.environ.get("LENET_TEST_DAMAGE", "15")]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout).keys() == {"read", "refused"}
