import numpy as np
import pytest

from lenet_cli.model.edits import GREY, Augmentation, Edit, edited, views
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.randomness import image_keys

IMAGE = np.random.default_rng(0).random((1, 2, 5, 7), np.float32)
KEYS = image_keys(1, np.arange(40), np.arange(100))


def after(edit):
    return edited(np, IMAGE, edit.rows()[None])


def test_the_default_edit_changes_nothing():
    assert np.array_equal(after(Edit()), IMAGE) and not Augmentation()
    assert np.array_equal(edited(np, IMAGE, Augmentation().draw(KEYS[0, :1], KEYS[0, :1], 5, 7)), IMAGE)


@pytest.mark.parametrize(("down", "right"), [(2, -1), (-4, 3), (0, 0)])
def test_a_shift_is_a_crop_of_the_reflected_image(down, right):
    padded = np.pad(IMAGE, ((0, 0), (0, 0), (4, 4), (4, 4)), "reflect")
    crop = padded[..., 4 + down : 9 + down, 4 + right : 11 + right]
    assert np.array_equal(after(Edit(0, down, right)), crop)
    assert np.array_equal(after(Edit(1, down, right)), crop[..., ::-1])


def test_light_is_clipped_and_a_hole_may_overhang():
    expected = (3 * IMAGE - 1).clip(0, 1)
    expected[..., :2, 5:] = GREY
    np.testing.assert_allclose(
        after(Edit(hole_top=-1, hole_left=5, hole_side=3, gain=3, offset=-1)), expected
    )


def test_draws_cover_their_ranges_evenly():
    drawn = Edit(*Augmentation(True, 2, 4, 0.25).draw(KEYS, KEYS, 8, 10).reshape(KEYS.size, -1).T)
    ranges = (0, 1), (-2, 2), (-2, 2), (-2, 5), (-2, 7), (4, 4)
    for values, (least, most) in zip(drawn, ranges, strict=False):
        found, counts = np.unique(values, return_counts=True)
        assert found.tolist() == list(range(least, most + 1)) and counts.min() > 0.75 * counts.max()
    contrast = 1 - drawn.offset / GREY
    for factors in (contrast, drawn.gain / contrast):
        np.testing.assert_allclose(np.percentile(factors, [0, 50, 100]), [0.75, 1, 1.25], atol=0.02)
    assert abs(np.corrcoef(drawn.down, drawn.right)[0, 1]) < 0.05


def test_views_of_a_single_row_stay_inside_it():
    row = IMAGE[:, :, :1]
    assert all(
        np.isin(edited(np, row, view.rows()[None]), row).all()
        for view in views(ModelMetadata(mirrors=True, tta=True))
    )
