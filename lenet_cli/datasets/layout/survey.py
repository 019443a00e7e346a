"""Everything that a named folder or archive offers for each split."""

import itertools
from collections.abc import Mapping

from lenet_cli.datasets.entries import Entry, Member
from lenet_cli.datasets.formats.detection import ARCHIVE_SUFFIXES, ForeignFormat, format_of, is_picture
from lenet_cli.datasets.layout.files import arrange_files, idx_files, is_data_file
from lenet_cli.datasets.layout.parts import Candidates, Part, Rank
from lenet_cli.datasets.layout.patterns import Hints
from lenet_cli.datasets.names import SPLITS, Split
from lenet_cli.system.errors import LenetError

_MOST_SNIFFED = 50  # files, in search of a format to name


def survey(root: Entry, tables: Mapping[Split, Entry], hints: Hints) -> Candidates:
    """For each split, the best readings. `tables` are those that the flags name."""
    usual = idx_files(root)
    found = arrange_files(usual, usual)
    if found["train"] and found["test"]:  # the rest of the folder may be huge
        return found
    found = _search(root, usual, tables, hints)
    is_usable = any(
        part.labelled and not part.fault and part.rank[1] < Rank.UNUSABLE for part in found["train"]
    )
    if not is_usable and _open_archives(root):
        found = _search(root, usual, tables, hints)
    if not any(found.values()) and (foreign := _foreign(root)):
        found["train"] = [foreign]
    return found


def _search(root: Entry, usual: list[Entry], tables: Mapping[Split, Entry], hints: Hints) -> Candidates:
    files = list(root.files())
    pictures: dict[Split, Part] = {}
    if found_pictures := [file for file in files if is_picture(file)]:
        from lenet_cli.datasets.layout.pictures import arrange_pictures

        texts = [file for file in files if file.suffix in ("csv", "tsv", "txt", "jsonl")]
        pictures = arrange_pictures(root, found_pictures, texts, tables, hints)
    lists = {table for part in pictures.values() for table in part.lists}
    has_classes = "train" in pictures and pictures["train"].rank[1] < Rank.UNUSABLE
    # Among pictures that have classes, a file further down is a note on them.
    data = [
        f
        for f in files
        if f not in lists and (f in usual or (is_data_file(f) and (not has_classes or f.parent is root)))
    ]
    found = arrange_files(data, usual)
    for split in SPLITS:
        sound = [part for part in found[split] if not part.fault]
        if has_classes:
            found[split] = sound
        elif sound:  # a table with no split in its name, and no pixels, is about something else
            found[split] = [part for part in found[split] if not part.fault or part.rank[1] < Rank.OTHER_FILE]
        if split in pictures and not (found[split] and pictures[split].rank[1] == Rank.UNUSABLE):
            found[split].append(pictures[split])
    for split in SPLITS:
        found[split] = [part for part in found[split] if part.labelled] or found[split]
        best = min((part.rank for part in found[split]), default=None)
        found[split] = [part for part in found[split] if part.rank == best]
        # Kaggle publishes a file twice: by itself, and in a folder of its own name.
        found[split] = [
            part for part in found[split] if not any(_is_copy(part, other) for other in found[split])
        ]
    # What lies deeper than the training set belongs to some other set.
    for split, training in itertools.product(SPLITS[1:], found["train"][:1]):
        found[split] = [part for part in found[split] if part.rank[0] <= training.rank[0]]
    return found


def _is_copy(part: Part, other: Part) -> bool:
    return part.origin.name == other.origin.name and len(part.origin.path.parts) > len(
        other.origin.path.parts
    )


def _open_archives(root: Entry) -> bool:
    """Put each archive on disk in the place of its file."""
    from lenet_cli.datasets.formats.archives import open_archive

    files = (
        file for file in root.files() if file.suffix in ARCHIVE_SUFFIXES and not isinstance(file, Member)
    )
    packed = [file for file in files if format_of(file) == "archive"]
    for file in packed:
        assert file.parent
        file.parent.children[file.parent.children.index(file)] = open_archive(file)
    return bool(packed)


def _foreign(root: Entry) -> Part | None:
    """The largest file in a format that is known, and not read."""
    files = sorted(itertools.islice(root.files(), _MOST_SNIFFED), key=lambda file: -file.size)
    for file in files:
        try:
            if format_of(file) == "archive":
                raise ForeignFormat(f"{file} is an archive inside an archive; unpack the outer one")
        except LenetError as fault:
            if isinstance(fault, ForeignFormat):
                return Part(file, (file,), fault=fault)
    return None
