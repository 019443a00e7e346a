"""The page's port of `lenet_cli.images.handwriting` finds the same digits and doubts as the Python."""

import io
import itertools
from pathlib import Path

import numpy as np
import pytest

from lenet_cli.exports import page as page_package
from lenet_cli.images import handwriting
from lenet_cli.images.decoding import decode
from lenet_cli.images.handwriting.writing import BRACKETED, NO_NUMBER, PARTED, STRAY, TOUCHING
from lenet_cli.images.preparing import BLANK, SEVERAL, network_input
from tests.page.networks import PAGE, small_network, write_page
from tests.page.pictures import PICTURES

PREPARED = """({
    pixels: [...shown.prepared.pixels],
    rows: shown.prepared.rows.map((row) => row.map((digit) => [...digit])),
    doubt: shown.prepared.doubt,
})"""


def open_page(page, shape, **metadata):
    weights, images = small_network("dense4", shape, preparation="strokes", **metadata)
    write_page(weights, images)
    page.open(PAGE)
    return weights.metadata


def compare(page, name, metadata):
    """Require the same rows, doubt and bytes from the page as from `predict`, and return the doubt."""
    file = PICTURES[name].file
    image, note = network_input(decode(io.BytesIO(file), name), metadata)
    by_row = itertools.groupby(note.digits, lambda digit: digit.row)
    rows = [[digit.image.ravel() for digit in row] for _, row in by_row] or [[image.ravel()]]

    page.drop(file)
    assert not page.text("#problem"), name
    found = page.value(PREPARED)
    assert found["doubt"] == note.remark, name
    assert [len(row) for row in found["rows"]] == [len(row) for row in rows], name
    np.testing.assert_array_equal(np.concatenate(found["rows"]), np.concatenate(rows), name)
    np.testing.assert_array_equal(found["pixels"], image.ravel(), name)
    return note.remark


def test_every_picture_gives_the_same_rows_doubt_and_bytes(page):
    metadata = open_page(page, (1, 28, 28))
    doubts = {compare(page, name, metadata) for name in PICTURES}
    assert doubts == {None, BLANK, SEVERAL, NO_NUMBER, TOUCHING, STRAY, BRACKETED, PARTED}


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((3, 16, 21), {"fit": "pad"}),
        ((1, 40, 32), {"fit": "stretch"}),
        ((3, 20, 32), {"class_names": tuple("VWXYZ")}),
    ],
)
def test_so_do_networks_of_other_shapes_and_classes(page, shape, settings):
    metadata = open_page(page, shape, **settings)
    for name in ("mnist", "mnist enlarged", "two digits in 28 pixels", "frame askew", "chalk", "letter"):
        compare(page, name, metadata)


def test_every_module_has_a_port():
    modules = {path.stem for path in Path(handwriting.__file__).parent.glob("[!_]*.py")}
    ports = {path.stem for path in Path(page_package.__file__).parent.glob("handwriting/*.js")}
    assert ports == modules
