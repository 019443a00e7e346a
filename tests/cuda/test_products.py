"""The product kernel with every tile, and the libraries that take the shapes which it leaves."""

import pytest

from lenet_cli.backends.cuda import linear, products
from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.backends.cuda.branches import SCRATCH_FLOATS
from tests.support.conformance import Case, assert_conforms

# Each kind of product has an edge that fills no tile, and most have several tiles and several steps.
RAGGED = Case("conv9x3,conv67x3same,relu,pool2,conv5x3s2,dense70,relu", (2, 13, 17), batch=7)


@pytest.mark.usefixtures("machine")
@pytest.mark.parametrize("cut", [False, True], ids=["whole sums", "parts"])
@pytest.mark.parametrize("tile", products.TILES, ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_every_tile_conforms(monkeypatch, tile, cut):
    def forced(height, width, depth):
        tilings = products.tilings_for(tile, height, width, depth)
        return tilings[-1] if cut else tilings[0]

    monkeypatch.setattr(products, "choose_tiling", forced)
    assert_conforms(CudaBackend(), RAGGED)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (20, 25, 36_864), (512, 4608, 256), (3000, 3000, 10**6)])
def test_a_tiling_covers_its_product_and_fits_the_scratch_memory(sizes):
    height, width, depth = sizes
    tiling = products.choose_tiling(*sizes)
    assert tiling.tiles_down * tiling.tile.rows >= height
    assert tiling.tiles_across * tiling.tile.columns >= width
    assert (
        tiling.parts * tiling.part_steps * tiling.tile.depth
        >= depth
        > (tiling.parts - 1) * tiling.part_steps * tiling.tile.depth
    )
    assert tiling.parts == 1 or tiling.parts * height * width <= SCRATCH_FLOATS


def test_a_long_sum_with_few_outputs_fills_a_large_card():
    """This is the gradient of LeNet's first weights. An H100 has 132 multiprocessors."""
    assert products.choose_tiling(20, 25, 64 * 24 * 24).blocks > 100


def test_large_dense_layers_conform_through_cublas(machine, monkeypatch):
    monkeypatch.setattr(linear, "_LARGE_PRODUCT", 1)
    assert_conforms(CudaBackend(), Case("conv2x3,dense21,relu,dense9", (1, 6, 7)))
    assert machine is None or "cublasSgemm_v2" in machine.launched
