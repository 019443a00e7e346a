"""Trees that follow the grammar of docs/data.md give back their classes and splits, whatever the names."""

import itertools
import re
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.pictures import picture_parts
from lenet_cli.data.files import Member
from lenet_cli.data.names import normalised_name, split_of
from lenet_cli.data.sources import Sources

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

SPELLINGS = {
    "train": ["train", "Training", "train_set", "TrainImages"],
    "validation": ["val", "VALID", "dev", "validation set"],
    "test": ["test", "Testing", "holdout", "test_images"],
}
SUSPICIOUS = (
    "labels pred prediction masks mask gt depth annotations thumbnails photos pictures x y image 0 17"
)
SPLIT_LIKE = "train", "test", "valid", "Dev", "test tube", "bullet train", "cat_test"
RESERVED = re.compile(r"(?i)images|img|unlabell?ed|unsure|part|batch|shard|chunk")

any_name = st.text(st.characters(exclude_categories=["C"], exclude_characters="/"), min_size=1, max_size=8)
free_name = (st.sampled_from(SUSPICIOUS.split()) | any_name).filter(
    lambda name: not (RESERVED.search(name) or split_of(name) or name.startswith("."))
)


@st.composite
def trees(draw):
    """Draw a tree as its pictures' paths, each with its split and its class."""
    splits = draw(st.sampled_from([(), ("train", "test"), ("train", "validation"), tuple(SPELLINGS)]))
    # Inside a split, even a split word is a class.
    names = free_name | st.sampled_from(SPLIT_LIKE) if splits else free_name
    classes = draw(st.lists(names, min_size=2, max_size=4, unique_by=normalised_name))
    wrappers = draw(st.lists(free_name, max_size=2))
    has_groups = draw(st.booleans())
    numbers, pictures = itertools.count(), {}
    for split in splits or ["train"]:
        folder = [*wrappers, draw(st.sampled_from(SPELLINGS[split]))] if splits else wrappers
        present = classes if split == "train" else draw(st.lists(st.sampled_from(classes), min_size=1))
        for name in present:
            groups = (
                [[f"clip {next(numbers)}"] for _ in range(draw(st.integers(1, 3)))] if has_groups else [[]]
            )
            for group, _ in itertools.product(groups, range(2)):
                pictures[*folder, name, *group, f"{next(numbers)}.png"] = split, name
    return pictures


@settings(seeded, max_examples=300)
@given(trees())
def test_a_tree_gives_back_its_classes_and_splits(pictures):
    files = [Member(Path("set"), parts, 1, opener=None) for parts in pictures]
    parts = picture_parts(Listing(Path("set"), files, Sources()), {}, frozenset())
    assert [part.fault for part in parts.values() if part.fault] == []
    found = {each.file.parts: (split, each.label) for split, part in parts.items() for each in part.samples}
    assert found == pictures
