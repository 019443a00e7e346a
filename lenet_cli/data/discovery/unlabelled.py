"""Saying why pictures have no labels, and what would give them some."""

from pathlib import Path

from lenet_cli.data.discovery import advice
from lenet_cli.data.discovery.grammar import Meanings
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.lists import BOXES, explain_mismatch
from lenet_cli.data.files import File
from lenet_cli.data.limits import SkipReason
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_MOST_EXCLUDED = 8  # folders that one suggested `--exclude` names


def no_class_reason(listing: Listing, meanings: Meanings, pictures: list[File]) -> SkipReason:
    """Return the reason for leaving out pictures that lie outside the folders of the classes."""
    fix = f"move them, or leave them out with {flag('exclude')}"
    folders = sorted({picture.parts[:-1] for picture in pictures})
    if all(folder and meanings[folder].split is None for folder in folders):
        exclude = advice.exclude_names(listing, map("/".join, folders[:_MOST_EXCLUDED]))
        as_classes = advice.suggest_classes_at(len(folders[0]) - 1, listing.pictures)
        fix = f"{exclude} leaves them out, and {as_classes}"
    return SkipReason("in no class's folder", f"{fix}. {advice.describe_folders(meanings)}")


def no_labels_error(listing: Listing, meanings: Meanings, origin: Path, pictures: list[File]) -> LenetError:
    """Return the error for a split in which no picture has a label."""
    cause = _explain_label_files(listing, pictures) or _suggest_labels(listing, meanings, pictures)
    return LenetError(f"{origin} has {len(pictures):,} pictures and no labels for them: {cause}")


def _explain_label_files(listing: Listing, pictures: list[File]) -> str:
    """Say what is wrong with the files that may have been meant as labels, if there are any."""
    if boxes := _box_files(listing, pictures):
        return f"files such as {boxes[0]} hold boxes for a detector, not a class for each; {BOXES.advice}"
    workbooks = [each for each in listing.others if each.suffix in ("xlsx", "xls", "ods", "numbers")]
    if workbooks:
        return f"if they are in the workbook {workbooks[0]}, save its sheet beside it as CSV UTF-8"
    if listing.sources.label_column:
        asked = flag("label_column", listing.sources.label_column)
        return f"no table lists them and has the column that {asked} names; check that"
    return explain_mismatch(listing, listing.tables)


def _box_files(listing: Listing, pictures: list[File]) -> list[File]:
    """Return the files that seem to hold a detector's boxes: one for each of most pictures, or COCO's."""
    stems = {picture.path.stem for picture in pictures}
    texts = [each for each in listing.others if each.suffix in ("txt", "xml", "json")]
    per_picture = [each for each in texts if each.path.stem in stems]
    if 2 * len(per_picture) > len(stems):
        return per_picture
    return [each for each in listing.others if "coco" in each.name.lower()]


def _suggest_labels(listing: Listing, meanings: Meanings, pictures: list[File]) -> str:
    """Suggest the ways in which these pictures could get labels."""
    ways = [advice.suggest_labels_from_names(pictures)]
    folders = {picture.parts[:-1] for picture in pictures}
    # The folders that were taken for splits or parts may be classes, unless they are just two splits.
    candidates = folders if len(folders) > 1 else meanings.keys()
    parents = {folder[:-1] for folder in candidates}
    are_siblings = len(candidates) > 1 and all(candidates) and len(parents) == 1
    are_all_splits = len(folders) == 1 and all(meanings[each].split_folder == each for each in meanings)
    if are_siblings and not are_all_splits:
        depth = len(parents.pop())
        ways.append(advice.suggest_classes_at(depth, listing.pictures))
    ways.append("or put each class in a folder, or list file names and labels in a CSV file")
    if len(meanings) == 1:
        return f"they all lie in one folder, so they are of one class; {'; '.join(ways)}"
    return f"{'; '.join(ways)}. {advice.describe_folders(meanings)}"
