"""Splitting, on arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lenet_cli.data.order import stratified_sample
from lenet_cli.data.splits.holdout import NO_FOLD, assign_roles, inherit_roles, make_folds
from lenet_cli.model.manifest import SplitManifest, SplitRole

PROPERTY = settings(derandomize=True, max_examples=300, database=None, deadline=None)
KNOWN = st.sampled_from([SplitRole.NEW] * 6 + [SplitRole.TEST, SplitRole.VALIDATION, SplitRole.TRAIN])
IMAGES = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 25), KNOWN), min_size=1, max_size=80)


def as_arrays(images):
    labels, groups, known = np.array(images).T
    return labels.astype(np.int32), groups.astype(np.uint64), known.astype(np.uint8)


@PROPERTY
@given(IMAGES, st.booleans(), st.sampled_from([0, 0.2, 5]))
def test_known_roles_stay_and_new_images_follow_their_groups(images, holds_out_test, validation):
    labels, groups, known = as_arrays(images)
    roles = assign_roles(labels, groups, known, holds_out_test=holds_out_test, validation=validation)
    is_new = known == SplitRole.NEW
    assert np.array_equal(roles[~is_new], known[~is_new])
    assert np.isin(roles, (SplitRole.TEST, SplitRole.VALIDATION, SplitRole.TRAIN)).all()
    for group in np.unique(groups[is_new]):
        (role,) = {*roles[is_new & (groups == group)]}
        assert role == known[groups == group].max() or is_new[groups == group].all()

    is_free = inherit_roles(known, groups) == SplitRole.NEW
    assert {*labels[is_free]} <= {*labels[roles == SplitRole.TRAIN]}
    assert holds_out_test or not (roles[is_free] == SplitRole.TEST).any()
    assert validation or not (roles[is_free] == SplitRole.VALIDATION).any()


@PROPERTY
@given(IMAGES)
def test_folds_keep_groups_whole_and_leave_out_what_was_trained_on(images):
    labels, groups, known = as_arrays(images)
    known = np.where(known == SplitRole.TRAIN, SplitRole.TRAIN, SplitRole.NEW).astype(np.uint8)
    folds = make_folds(labels, groups, known)
    for group in np.unique(groups):
        (fold,) = {*folds[groups == group]}
        assert (fold == NO_FOLD) == (known[groups == group] == SplitRole.TRAIN).any() and fold < 10


@pytest.mark.parametrize(("count", "tested"), [(100, 20), (1500, 200), (5000, 500)])
def test_the_test_set_takes_its_share_of_every_class(count, tested):
    labels, new = np.arange(count, dtype=np.int32) % 4, np.zeros(count, np.uint8)
    roles = assign_roles(labels, np.arange(count, dtype=np.uint64), new, holds_out_test=True, validation=0.1)
    assert np.bincount(labels[roles == SplitRole.TEST]).tolist() == [tested // 4] * 4
    assert (roles == SplitRole.VALIDATION).sum() == (count - tested) // 10


def test_a_manifest_gives_an_image_its_highest_role_and_keeps_its_hash():
    hashes = np.ones((2, 64), np.uint8)
    first = SplitManifest.of(
        np.array([7, 3], np.uint64), np.array([SplitRole.TRAIN, SplitRole.TEST], np.uint8), hashes
    )
    merged = first.merged(SplitManifest.of(np.array([3, 5, 7], np.uint64), SplitRole.VALIDATION))
    assert merged.roles_of(np.array([7, 3, 4], np.uint64)).tolist() == [
        SplitRole.TRAIN,
        SplitRole.VALIDATION,
        SplitRole.NEW,
    ]
    assert merged.hashes[:, 0].tolist() == [1, 0, 1]


@PROPERTY
@given(st.lists(st.integers(0, 9), min_size=1, max_size=60), st.integers(1, 70))
def test_a_sample_has_every_class_and_no_image_twice(labels, count):
    labels = np.array(labels, np.int32)
    sample = stratified_sample(labels, count)
    assert {*labels[sample]} == {*labels}
    assert len({*sample}) == len(sample) == min(len(labels), max(count, len({*labels})))


def test_a_sample_of_classes_that_take_turns_is_even():
    labels = np.arange(30_000, dtype=np.int32) % 4
    assert np.bincount(labels[stratified_sample(labels, 200)]).tolist() == [50] * 4
