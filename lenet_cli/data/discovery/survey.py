"""Gathering the candidates for each split in one folder or archive: its pictures, or its bundles."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from lenet_cli.data.discovery.bundles import bundle_parts
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.mnist_files import idx_files, idx_prefix
from lenet_cli.data.discovery.spellings import files_in
from lenet_cli.data.files import File
from lenet_cli.data.formats.foreign import ForeignFormat
from lenet_cli.data.formats.registry import ARCHIVE_SUFFIXES, format_of, is_named_as_bundle
from lenet_cli.data.names import SPLITS, Split
from lenet_cli.data.samples import Sample, SplitFiles
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError

Candidates: TypeAlias = dict[Split, list[SplitFiles]]  # the parts that could serve as each split

_MOST_INSPECTED = 50  # files whose first bytes are read, in search of a format to name in an error


def idx_candidates(folder: Path, sources: Sources) -> Candidates:
    """Return the candidates among the files that are named as MNIST's are. The folder is not searched."""
    return _best_of_each_split(bundle_parts(idx_files(folder), files_in(folder), sources))


def survey(
    root: Path,
    files: list[File],
    sources: Sources,
    named_tables: Mapping[Split, File],
    network_classes: frozenset[str],
    *,
    prefers_pictures: bool,
) -> tuple[Candidates, list[File]]:
    """Return the candidates among these files, and all the files that were considered.

    If nothing else can be trained on, each archive among them is replaced by its members.
    """
    listing = Listing(root, files, sources)
    candidates = _find_candidates(listing, named_tables, network_classes, prefers_pictures=prefers_pictures)
    if not any(map(_is_usable, candidates["train"])) and any(map(_is_archive, files)):
        files = [member for file in files for member in _unpacked(file, sources)]
        listing = Listing(root, files, sources)
        candidates = _find_candidates(
            listing, named_tables, network_classes, prefers_pictures=prefers_pictures
        )
    if not any(candidates.values()):
        candidates["train"] = _unsupported_format(listing.others)
    return candidates, files


def is_idx(part: SplitFiles) -> bool:
    """Tell whether a part's files are named as MNIST's are."""
    return not part.are_pictures and idx_prefix(part.samples[0].file.name) is not None


def is_picture_list(part: SplitFiles, sources: Sources) -> bool:
    """Tell whether a file that could not be read as a table of pixels is a list of pictures."""
    with suppress(LenetError):
        if part.fault and format_of(part.files[0]).name == "table":
            from lenet_cli.data.discovery.list_rows import first_picture_name

            return bool(first_picture_name(part.files[0], sources))
    return False


def _find_candidates(
    listing: Listing,
    named_tables: Mapping[Split, File],
    network_classes: frozenset[str],
    *,
    prefers_pictures: bool,
) -> Candidates:
    """Return the best bundles of each split, and its pictures unless the bundles rule them out."""
    pictures: dict[Split, SplitFiles] = {}
    if listing.pictures:
        from lenet_cli.data.discovery.pictures import picture_parts

        pictures = picture_parts(listing, named_tables, network_classes)
    has_classes = "train" in pictures and _is_usable(pictures["train"])
    flags_mean_pictures = bool(prefers_pictures or listing.sources.label_pattern or named_tables)

    candidates = _bundle_candidates(
        listing, pictures, pictures_have_classes=has_classes, flags_mean_pictures=flags_mean_pictures
    )
    for split, part in pictures.items():
        bundles = candidates[split]
        if not bundles or (has_classes and not is_idx(bundles[0])):
            candidates[split].append(part)
    return candidates


def _bundle_candidates(
    listing: Listing,
    pictures: dict[Split, SplitFiles],
    *,
    pictures_have_classes: bool,
    flags_mean_pictures: bool,
) -> Candidates:
    """Return the best bundles of each split, among those that can compete with the `pictures`."""
    lists = {table.path for part in pictures.values() for table in part.lists}
    bundles = [file for file in listing.others if is_named_as_bundle(file) and file.path not in lists]
    if pictures_have_classes:  # a file further down is then a note on them
        bundles = [file for file in bundles if len(file.parts) == 1]

    def is_candidate(split: Split | None, part: SplitFiles) -> bool:
        if not pictures:
            return True
        if pictures_have_classes:
            return _is_usable(part) and not flags_mean_pictures
        # The pictures are of no use, so even a faulty bundle counts if it is named for a split.
        return _is_usable(part) or (split is not None and not is_picture_list(part, listing.sources))

    found = bundle_parts(bundles, listing.others, listing.sources)
    return _best_of_each_split((split, part) for split, part in found if is_candidate(split, part))


def _is_usable(part: SplitFiles) -> bool:
    """Tell whether a part has labels and no fault. Pictures must also be of several classes."""
    if part.fault or not part.labelled:
        return False
    return not part.are_pictures or len({each.label for each in part.samples}) > 1


def _best_of_each_split(found: Iterable[tuple[Split | None, SplitFiles]]) -> Candidates:
    """Keep the parts of each split that have the best rank. A part with no split is for training."""
    ranked = defaultdict(list)
    for split, part in found:
        ranked[split or "train"].append((_rank(split, part), part))

    candidates: Candidates = defaultdict(list)
    for split in SPLITS:
        best = min((rank for rank, _ in ranked[split]), default=None)
        candidates[split] = _without_repeats([part for rank, part in ranked[split] if rank == best])
    return candidates


def _rank(split: Split | None, part: SplitFiles) -> tuple[bool, bool, bool]:
    """Return a sort key that puts IDX first, then what is named for its split, and then what is usable."""
    is_unusable = not is_idx(part) and not _is_usable(part)
    return not is_idx(part), split is None, is_unusable


def _without_repeats(parts: list[SplitFiles]) -> list[SplitFiles]:
    """Keep the outermost of equal files. Kaggle publishes a file twice: alone, and in a folder."""
    distinct = {}
    for part in sorted(parts, key=lambda part: -len(part.files[0].parts)):
        file = part.files[0]
        distinct[file.name, part.fault or file.size] = part
    return list(distinct.values())


def _is_archive(file: File) -> bool:
    """Tell whether a file is an archive that can be opened, which one inside another cannot."""
    return file.suffix in ARCHIVE_SUFFIXES and not file.container and format_of(file).name == "archive"


def _unpacked(file: File, sources: Sources) -> list[File]:
    """Return the members of an archive, or else the file itself."""
    from lenet_cli.data.formats.archives import list_archive

    return list_archive(file, sources.encoding, as_folder=True) if _is_archive(file) else [file]


def _unsupported_format(files: list[File]) -> list[SplitFiles]:
    """Return a faulty part for the largest file in a format that is known but not read, if there is one."""
    regular = [file for file in files[:_MOST_INSPECTED] if file.container or file.path.is_file()]
    for file in sorted(regular, key=lambda file: -file.size):
        try:
            if format_of(file).name == "archive":
                raise ForeignFormat(f"{file} is an archive inside an archive; unpack the outer one")
        except ForeignFormat as fault:
            return [SplitFiles(file.path, [Sample(file)], fault=fault)]
        except LenetError:
            continue
    return []
