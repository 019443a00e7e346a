"""Pages of small networks with random weights."""

from dataclasses import replace
from pathlib import Path

from lenet_cli.exports.integer.rounding import quantise
from lenet_cli.exports.page.source import to_page
from tests.exports.test_integer import network

PAGE = "net.html"


def small_network(layers, shape, **metadata):
    """Return a network with five classes, and some images for it."""
    weights, images = network(layers, shape)
    return replace(weights, metadata=replace(weights.metadata, shape=shape, **metadata)), images


def write_page(weights, images, title="net"):
    """Write `PAGE`, and return its integer program."""
    program = quantise(weights, images)
    Path(PAGE).write_bytes(to_page(program, weights, title))
    return program
