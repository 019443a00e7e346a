"""What a named folder or archive offers for each split: pictures, or bundles."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from lenet_cli.data.discovery.bundles import bundle_parts
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.usual import files_in, idx_files, idx_set
from lenet_cli.data.files import File
from lenet_cli.data.formats.foreign import ForeignFormat
from lenet_cli.data.formats.registry import ARCHIVE_SUFFIXES, format_of, is_named_as_bundle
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
    *,
    prefers_pictures: bool,
) -> tuple[Offers, list[File]]:
    """Return the offers and the files. Archives are looked into, if nothing else can be trained on.

    `tables` are the lists that flags have named, and `outputs` are the classes of the network.
    """
    listing = Listing(root, files, sources)
    offers = _offers(listing, tables, outputs, prefers_pictures=prefers_pictures)
    if not any(map(_is_usable, offers["train"])) and any(map(_is_archive, files)):
        files = [member for file in files for member in _unpacked(file, sources)]
        listing = Listing(root, files, sources)
        offers = _offers(listing, tables, outputs, prefers_pictures=prefers_pictures)
    if not any(offers.values()):
        offers["train"] = _foreign(listing.others)
    return offers, files


def is_idx(part: Part) -> bool:
    """Tell whether a part's files are named as MNIST's are."""
    return not part.are_pictures and idx_set(part.samples[0].file.name) is not None


def lists_pictures(part: Part, sources: Sources) -> bool:
    """Tell whether a file that is no table of pixels is a list of pictures."""
    with suppress(LenetError):
        if part.fault and format_of(part.files[0]).name == "table":
            from lenet_cli.data.discovery.list_rows import listed_name

            return bool(listed_name(part.files[0], sources))
    return False


def _offers(
    listing: Listing, tables: Mapping[Split, File], outputs: frozenset[str], *, prefers_pictures: bool
) -> Offers:
    sources, pictures = listing.sources, dict[Split, Part]()
    if listing.pictures:
        from lenet_cli.data.discovery.pictures import picture_parts

        pictures = picture_parts(listing, tables, outputs)
    pictures_have_classes = "train" in pictures and _is_usable(pictures["train"])
    are_pictures_meant = pictures_have_classes and bool(prefers_pictures or sources.label_pattern or tables)

    lists = {table.path for part in pictures.values() for table in part.lists}
    bundles = [file for file in listing.others if is_named_as_bundle(file) and file.path not in lists]
    if pictures_have_classes:  # a file further down is then a note on them
        bundles = [file for file in bundles if len(file.parts) == 1]

    def is_offered(split: Split | None, part: Part) -> bool:
        """Beside pictures, offer a faulty bundle only if it is named for a split and they are no use."""
        if not pictures or (_is_usable(part) and not are_pictures_meant):
            return True
        return bool(split) and not pictures_have_classes and not lists_pictures(part, sources)

    offers = _best(found for found in bundle_parts(bundles, listing.others, sources) if is_offered(*found))
    for split, part in pictures.items():
        if not offers[split] or (pictures_have_classes and not is_idx(offers[split][0])):
            offers[split].append(part)
    return offers


def _is_usable(part: Part) -> bool:
    if part.fault or not part.labelled:
        return False
    return not part.are_pictures or len({each.label for each in part.samples}) > 1


def _best(found: Iterable[tuple[Split | None, Part]]) -> Offers:
    """Keep the best parts of each split: IDX first, then what is named for it, and then what has labels."""
    ranked = [
        (split or "train", (not is_idx(part), not split, not (is_idx(part) or _is_usable(part))), part)
        for split, part in found
    ]
    offers: Offers = defaultdict(list)
    for split in SPLITS:
        best = min((rank for own, rank, _ in ranked if own == split), default=None)
        parts = [part for own, rank, part in ranked if (own, rank) == (split, best)]
        # Kaggle publishes a file twice: by itself, and in a folder of its own name. The outer one is kept.
        parts.sort(key=lambda part: -len(part.files[0].parts))
        distinct = {(part.files[0].name, part.fault or part.files[0].size): part for part in parts}
        offers[split] = [*distinct.values()]
    return offers


def _is_archive(file: File) -> bool:
    return file.suffix in ARCHIVE_SUFFIXES and not file.container and format_of(file).name == "archive"


def _unpacked(file: File, sources: Sources) -> list[File]:
    from lenet_cli.data.formats.archives import list_archive

    return list_archive(file, sources.encoding, as_folder=True) if _is_archive(file) else [file]


def _foreign(files: list[File]) -> list[Part]:
    """Return a part that refuses the largest file in a format that is known and not read, if there is one."""
    regular = [file for file in files[:_MOST_SNIFFED] if file.container or file.path.is_file()]
    for file in sorted(regular, key=lambda file: -file.size):
        try:
            if format_of(file).name == "archive":
                raise ForeignFormat(f"{file} is an archive inside an archive; unpack the outer one")
        except ForeignFormat as fault:
            return [Part(file.path, [Sample(file)], fault=fault)]
        except LenetError:
            continue
    return []
