"""Saying why pictures have no labels, and what would give them some."""

from collections.abc import Mapping
from pathlib import Path

from lenet_cli.data.discovery import advice
from lenet_cli.data.discovery.grammar import Place
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.lists import BOXES, mismatch
from lenet_cli.data.files import File, Parts
from lenet_cli.data.limits import SkipReason
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_MOST_EXCLUDED = 8  # folders that one offered flag names


def in_no_class(listing: Listing, places: Mapping[Parts, Place], strays: list[File]) -> SkipReason:
    """Return the reason for leaving out pictures that lie outside the folders of the classes."""
    cure = f"move them, or leave them out with {flag('exclude')}"
    folders = sorted({picture.parts[:-1] for picture in strays})
    if all(places[folder].split is None and folder for folder in folders):
        without = advice.excluding(listing, map("/".join, folders[:_MOST_EXCLUDED]))
        as_classes = advice.by_folders_at(len(folders[0]) - 1, listing.pictures)
        cure = f"{without} leaves them out, and {as_classes}"
    return SkipReason("in no class's folder", f"{cure}. {advice.outline(places)}")


def no_labels(
    listing: Listing, places: Mapping[Parts, Place], origin: Path, pictures: list[File]
) -> LenetError:
    cause = _labels_beside(listing, pictures) or _ways_to_label(listing, places, pictures)
    return LenetError(f"{origin} has {len(pictures):,} pictures and no labels for them: {cause}")


def _labels_beside(listing: Listing, pictures: list[File]) -> str:
    """Say what is wrong with the files that may have been meant as labels, if there are any."""
    stems = {picture.path.stem for picture in pictures}
    notes = [
        each for each in listing.others if each.suffix in ("txt", "xml", "json") and each.path.stem in stems
    ]
    if 2 * len(notes) <= len(stems):
        notes = [each for each in listing.others if "coco" in each.name.lower()]
    if notes:
        return f"files such as {notes[0]} hold boxes for a detector, not a class for each; {BOXES.cure}"
    books = [each for each in listing.others if each.suffix in ("xlsx", "xls", "ods", "numbers")]
    if books:
        return f"if they are in the workbook {books[0]}, save its sheet beside it as CSV UTF-8"
    if listing.sources.label_column:
        asked = flag("label_column", listing.sources.label_column)
        return f"no table lists them and has the column that {asked} names; check that"
    return mismatch(listing, listing.tables)


def _ways_to_label(listing: Listing, places: Mapping[Parts, Place], pictures: list[File]) -> str:
    ways = [advice.by_names(pictures)]
    own = {picture.parts[:-1] for picture in pictures}
    # The folders that were taken for splits or parts may be classes, unless they are just two splits.
    candidates = own if len(own) > 1 else places.keys()
    are_siblings = len(candidates) > 1 and all(candidates) and len({each[:-1] for each in candidates}) == 1
    are_all_splits = len(own) == 1 and all(place.split_folder == folder for folder, place in places.items())
    if are_siblings and not are_all_splits:
        ways.append(advice.by_folders_at(len(min(candidates)) - 1, listing.pictures))
    ways.append("or put each class in a folder, or list file names and labels in a CSV file")
    if len(places) == 1:
        return f"they all lie in one folder, so they are of one class; {'; '.join(ways)}"
    return f"{'; '.join(ways)}. {advice.outline(places)}"
