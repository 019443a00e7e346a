"""What a named folder or archive offers for each split: pictures, or bundles."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from lenet_cli.data.discovery.bundles import bundle_parts, is_bundle
from lenet_cli.data.discovery.readings import Listing
from lenet_cli.data.discovery.usual import files_in, idx_files, idx_set
from lenet_cli.data.files import File
from lenet_cli.data.formats.detection import ARCHIVE_SUFFIXES, ForeignFormat, format_of
from lenet_cli.data.names import SPLITS, Split
from lenet_cli.data.samples import Part, Sample
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError

Offers: TypeAlias = dict[Split, list[Part]]

_MOST_SNIFFED = 50  # files, in search of a format to name


def idx_offers(folder: Path, sources: Sources) -> Offers:
    return _best(bundle_parts(idx_files(folder), files_in(folder), sources))


def survey(
    root: Path,
    files: list[File],
    sources: Sources,
    tables: Mapping[Split, File],
    outputs: frozenset[str],
    prefers_pictures: bool,
) -> Offers:
    """If nothing else can be trained on, the archives among `files` are replaced by what they hold."""
    listing, pictures = Listing(root, files, sources), dict[Split, Part]()
    if listing.pictures:
        from lenet_cli.data.discovery.pictures import picture_parts

        pictures = picture_parts(listing, tables, outputs)
    lists = {table.path for part in pictures.values() for table in part.lists}
    have_classes = "train" in pictures and _is_usable(pictures["train"])
    # Among pictures that have classes, a file further down is a note on them.
    bundles = [each for each in listing.others if not (have_classes and each.parts[1:]) and is_bundle(each)]
    found = [*bundle_parts([each for each in bundles if each.path not in lists], listing.others, sources)]
    is_for_pictures = have_classes and (prefers_pictures or sources.label_pattern or tables)
    offers = _best(
        (split, part)
        for split, part in found
        if not pictures
        or (_is_usable(part) and not is_for_pictures)
        or (split and not have_classes and not lists_pictures(part, sources))
    )
    for split, part in pictures.items():
        if not offers[split] or (have_classes and not is_idx(offers[split][0])):
            offers[split].append(part)

    if not any(map(_is_usable, offers["train"])) and any(packed := [*map(_is_archive, files)]):
        from lenet_cli.data.formats.archives import list_archive

        inside = (
            list_archive(each, sources.encoding, True) if is_packed else [each]
            for each, is_packed in zip(files, packed, strict=True)
        )
        files[:] = [file for each in inside for file in each]
        return survey(root, files, sources, tables, outputs, prefers_pictures)
    if not any(offers.values()):
        offers["train"] = _foreign(listing.others)
    return offers


def is_idx(part: Part) -> bool:
    return not part.are_pictures and idx_set(part.files[0].name) is not None


def lists_pictures(part: Part, sources: Sources) -> bool:
    with suppress(LenetError):
        if part.fault and format_of(part.files[0]) == "table":
            from lenet_cli.data.discovery.lists import listed_name

            return bool(listed_name(part.files[0], sources))
    return False


def _is_usable(part: Part) -> bool:
    return (
        part.labelled
        and not part.fault
        and (not part.are_pictures or len({each.label for each in part.samples}) > 1)
    )


def _best(found: Iterable[tuple[Split | None, Part]]) -> Offers:
    """For each split IDX comes first, then what is named for it, and then what has labels."""
    ranked = [
        (split or "train", (not is_idx(part), not split, not (is_idx(part) or _is_usable(part))), part)
        for split, part in found
    ]
    offers: Offers = defaultdict(list)
    for split in SPLITS:
        best = min((rank for own, rank, _ in ranked if own == split), default=None)
        parts = sorted(
            (part for own, rank, part in ranked if (own, rank) == (split, best)),
            key=lambda part: -len(part.files[0].parts),
        )
        # Kaggle publishes a file twice: by itself, and in a folder of its own name.
        offers[split] = [
            *{(each.files[0].name, each.fault or each.files[0].size): each for each in parts}.values()
        ]
    return offers


def _is_archive(file: File) -> bool:
    return file.suffix in ARCHIVE_SUFFIXES and not file.container and format_of(file) == "archive"


def _foreign(files: list[File]) -> list[Part]:
    """The largest file in a format that is known, and not read."""
    for file in sorted(files[:_MOST_SNIFFED], key=lambda file: -file.size):
        try:
            if format_of(file) == "archive":
                raise ForeignFormat(f"{file} is an archive inside an archive; unpack the outer one")
        except LenetError as fault:
            if isinstance(fault, ForeignFormat):
                return [Part(file.path, [Sample(file)], fault=fault)]
    return []
