"""Names and mirror images as evidence for groups, and the perceptual hash."""

import hashlib

import numpy as np
import pytest
from PIL import Image

from lenet_cli.data.splits.groups import with_groups
from lenet_cli.data.splits.name_groups import related_by_name
from lenet_cli.data.splits.perceptual_hash import NO_MATCH, find_originals, hashes_of
from tests.data.samples import ANSWERS, DIGITS, encoded, load, saved_again, write


def scene(seed, side=64):
    """Smooth blobs, which stand in for a photo."""
    coarse = np.random.default_rng(seed).integers(0, 256, (7, 7), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))


def frame(seed, number):
    """A part of a scene that moves too far from frame to frame for thumbnails to follow."""
    left, top = np.random.default_rng([seed, number]).integers(0, 28, 2)
    return scene(seed, 92)[top : top + 64, left : left + 64]


def groups_of(pictures):
    """The groups that are found among pictures named CLASS/NAME, as sets of those names."""
    for name, image in pictures.items():
        write(f"set/{name}.png", encoded(np.ascontiguousarray(image)))
    dataset = with_groups(load(test=False, data_dir="set")[0])
    names = np.array(["/".join(dataset.files[place].parts[-2:])[:-4] for place in dataset.original_indices])
    return {frozenset(names[dataset.groups == group].tolist()) for group in {*dataset.groups}}


def is_kept_whole(groups, names):
    return any({*names} <= group for group in groups)


@pytest.mark.parametrize("copy", ["img{}_flip", "img{} (1)", "img{}-rot90", "img{}turned", "unrelated{}x"])
def test_an_edited_copy_joins_its_original_by_its_name_or_as_a_mirror_image(copy):
    edit = np.fliplr if copy.startswith("unrelated") else np.rot90
    pictures = {f"{n % 2}/img{n}": scene(n) for n in range(40)}
    pictures |= {f"{n % 2}/{copy.format(n)}": edit(scene(n)) for n in range(40)}
    groups = groups_of(pictures)
    assert all(is_kept_whole(groups, [f"{n % 2}/img{n}", f"{n % 2}/{copy.format(n)}"]) for n in range(40))
    assert len(groups) > 30


@pytest.mark.parametrize(
    ("pattern", "clips", "frames"), [("clip{:02}_{:04}", 40, 5), ("{:05}_{:05}", 10, 15)]
)
def test_frames_with_a_shared_stem_are_one_group(pattern, clips, frames):
    """Road signs are named as the second, and their tracks are numbered afresh in each class."""
    names = [[f"{n % 2}/{pattern.format(n // 2, each)}" for each in range(frames)] for n in range(clips)]
    groups = groups_of({names[n][each]: frame(n, each) for n in range(clips) for each in range(frames)})
    assert all(is_kept_whole(groups, clip) for clip in names) and len(groups) > 0.7 * clips


@pytest.mark.parametrize(
    "name", ["cat_{0}", "IMG_{0:04}", "image ({0})", "batch{1}_{0}", "2024-05-01_{0}", "{0}"]
)
def test_images_that_are_only_numbered_are_no_group(name):
    paths = [(name.format(n, n // 25) + ".jpg",) for n in range(100)]
    paths[0] = ("image.jpg",)
    images = np.array([scene(n) for n in range(100)])[:, None]
    assert np.array_equal(related_by_name(paths, np.zeros(100, np.int32), images), np.arange(100))


@pytest.mark.parametrize("exposures", [6, 12])
def test_a_stem_that_names_the_exposure_and_not_the_object_is_no_evidence(exposures):
    shots = [(exposure, tile) for exposure in range(exposures) for tile in range(15)]
    paths = [(f"exp{exposure}_num_{100 * tile + exposure}.jpg",) for exposure, tile in shots]
    images = np.array([scene(tile) // (1 + exposure / 6) for exposure, tile in shots], np.uint8)[:, None]
    assert np.array_equal(
        related_by_name(paths, np.zeros(len(shots), np.int32), images), np.arange(len(shots))
    )


def named_groups(scenes_by_name):
    """How many groups the names give, in one class. Pictures of one scene are frames of it."""
    paths = [(f"{name}.jpg",) for name in scenes_by_name]
    images = np.array([frame(seed, index) for index, seed in enumerate(scenes_by_name.values())])[:, None]
    return len({*related_by_name(paths, np.zeros(len(paths), np.int32), images)})


@pytest.mark.parametrize(
    "names",
    [
        ("cat ({})", "cat ({}) - Copy"),
        ("cat_{}", "cat_{}_flip"),
        ("pic{}_jpg.rf.a1b2", "pic{}_jpg.rf.c3d4"),
        ("IMG_{}", "IMG_{} (1)"),
    ],
)
def test_pairs_are_found_whatever_else_shares_their_stem(names):
    assert named_groups({"cat": 99} | {name.format(n): n for n in range(30) for name in names}) == 31


def test_the_prefixes_of_cameras_stay_no_groups_beside_real_ones():
    stills = {
        f"{camera}_{n}": 100 * k + n for k, camera in enumerate(["IMG", "DSC", "PXL"]) for n in range(20)
    }
    copies = {f"{name} - Copy": seed for name, seed in stills.items() if seed % 3 == 0}
    clips = {f"clip{n:02}_{each:04}": 1000 + n for n in range(15) for each in range(5)}
    assert named_groups(stills | copies) == 60
    assert named_groups(stills | clips) == 75


def test_two_videos_of_unequal_length_are_two_groups():
    assert named_groups({f"clip{n}_{each:04}": n for n in (0, 1) for each in range(30 - 10 * n)}) == 2


def test_a_class_of_one_picture_and_its_copy_gives_no_test_set(cli):
    for number in range(8):
        write(f"set/{number}/a.png", encoded(scene(number)))
        write(f"set/{number}/b.png", encoded(saved_again(scene(number), 0.7)))
    assert cli("--data_dir=set", status=1).refused("no class has an image or a group to spare")


def test_a_run_counts_the_groups_and_says_what_very_few_mean(cli):
    flags = "--data_dir=set", "--model=dense4", "--iterations=1", "--backend=reference"
    noise = np.random.default_rng(0).integers(0, 9, (8, 64, 64), np.uint8)
    for film in range(6):
        for number in range(8):
            write(f"set/{film // 2}/{'ab'[film % 2]}_{number}.png", encoded(scene(film) // 2 + noise[number]))
    remarks = cli(*flags).err
    assert "The 48 images form 6 groups" in remarks and "only about 2 groups" in remarks
    np.savez("set.npz", x=DIGITS, y=ANSWERS)
    assert "only about" not in cli(*flags, "--data_dir=set.npz").err


def test_a_class_of_nearly_equal_images_still_has_a_part_to_hold_out():
    noise = np.random.default_rng(0).integers(0, 3, (60, 64, 64), np.uint8)
    np.savez("set.npz", x=[scene(n % 2) // 2 + noise[n] for n in range(60)], y=np.arange(60) % 2)
    training, test = load(data_dir="set.npz")
    assert {*training.labels} == {*test.labels} == {0, 1}


@pytest.mark.parametrize(
    ("images", "edit"),
    [
        (np.array([scene(n) for n in range(400)]), lambda image: saved_again(image, 0.5)),
        (np.array([scene(n) for n in range(400)]), np.fliplr),
        (DIGITS[:400], lambda image: saved_again(image, 2)),
    ],
    ids=["halved", "mirrored", "digits"],
)
def test_the_hash_finds_copies_and_very_few_strangers(images, edit):
    known = hashes_of(images[:200, None])
    copies = hashes_of(np.array([edit(image) for image in images[:200]])[:, None])
    assert np.array_equal(find_originals(copies, known), np.arange(200))
    assert (find_originals(hashes_of(images[200:, None]), known) != NO_MATCH).sum() <= 1


def test_a_blank_image_has_no_hash_and_matches_nothing():
    blank = hashes_of(np.full((2, 3, 30, 20), 200, np.uint8))
    assert not blank.any() and (find_originals(blank, blank) == NO_MATCH).all()


def test_hashes_never_change():
    assert hashlib.sha256(hashes_of(DIGITS[:3, None])).hexdigest()[:16] == "0557ecd04f82918d"
