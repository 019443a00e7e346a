"""Phrases for error messages: how the folders were read, and the flags that would read them another way."""

import glob
import math
from collections.abc import Iterable, Iterator, Sequence

from lenet_cli.data.discovery.grammar import Meaning, Meanings
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.patterns import labels_by
from lenet_cli.data.files import File, Parts
from lenet_cli.data.names import SPLITS, Split, listed, natural_sort_key
from lenet_cli.system.flags import flag

_SAMPLE_SIZE = 2000  # about how many pictures a pattern is tried on
_MOST_NUMBERS = 4  # a label is looked for only up to this many numbers into a name


def describe_folders(meanings: Meanings) -> str:
    """Describe the folders as they were understood, a split at a time."""
    clauses = []
    for split in SPLITS:
        in_split = [each for each in meanings.values() if each.split == split and not each.is_set_aside]
        if in_split:
            clauses.append(_describe_split(split, in_split))
    unused = _list_folders(folder for folder, meaning in meanings.items() if meaning.is_set_aside)
    if unused:
        clauses.append(f"{unused} would be left unused")
    return f"It was read like this: {'; '.join(clauses)}"


def _describe_split(split: Split, meanings: list[Meaning]) -> str:
    folders = _list_folders(each.split_folder for each in meanings)
    classes = _list_names(each.label for each in meanings)
    groups = _list_names(each.groups[0] for each in meanings if each.groups)
    text = f"{folders or 'the top folder'} is the {split} split, with "
    text += f"the classes {classes}" if classes else "no class folders"
    if groups:
        text += f", and the groups {groups} inside them"
    return text


def gives_classes(flags: str, labels: Iterable[object]) -> str:
    """Say that these flags would give these classes."""
    return f"{flags} gives the classes {_list_names(labels, most=10)}"


def suggest_classes_at(depth: int, pictures: Sequence[File]) -> str:
    """Suggest the `--label_pattern` that makes classes of the folders at a depth, counted from 0."""
    return _suggest_pattern("^" + "[^/]+/" * depth + "([^/]+)/", pictures)


def suggest_labels_from_names(pictures: Sequence[File]) -> str:
    """Suggest a `--label_pattern` that sorts nearly all pictures into a few classes by their file names."""
    stride = (len(pictures) // _SAMPLE_SIZE) | 1  # odd, in case two classes alternate
    sample = pictures[::stride]
    most_classes = min(len(sample) / 3, 1.5 * math.sqrt(len(pictures)))
    for pattern in _name_patterns():
        labels = labels_by(pattern, sample)
        classes = set(labels) - {None}
        if labels.count(None) < len(labels) / 10 and 2 <= len(classes) <= most_classes:
            return _suggest_pattern(pattern, pictures)
    return f"{flag('label_pattern', 'REGEX')} takes each label from a name such as {pictures[0].name}"


def _name_patterns() -> Iterator[str]:
    """Yield patterns that each capture one text or one number of a file name, from left to right."""
    for skipped in range(_MOST_NUMBERS):
        before_text = r"^\D*" + r"\d+\D+" * (skipped - 1) + r"\d+[-_ (]+" if skipped else "^"
        yield before_text + r"([^\d.]*[^\W\d_])"  # the text must end with a letter
        number = r"^\D*" + r"\d+\D+" * skipped + r"(\d+)"
        yield number + "[-_ ]"
        yield number


def _suggest_pattern(pattern: str, pictures: Sequence[File]) -> str:
    return gives_classes(flag("label_pattern", pattern), labels_by(pattern, pictures))


def exclude_names(listing: Listing, names: Iterable[str]) -> str:
    """Return the `--exclude` flag that leaves out these files or folders too."""
    return exclude_globs(listing, ([name] for name in names))


def exclude_globs(listing: Listing, names: Iterable[Sequence[str]]) -> str:
    """Return the `--exclude` flag for names that are each given in pieces, with `*` between the pieces."""
    globs = [listing.sources.exclude]
    for pieces in names:
        pattern = "*".join(map(glob.escape, pieces))
        globs.append(pattern.replace(",", "?"))  # in the flag, a comma would start the next name
    return flag("exclude", ",".join(filter(None, globs)))


def _list_folders(folders: Iterable[Parts]) -> str:
    return _list_names("/".join(folder) + "/" for folder in folders if folder)


def _list_names(names: Iterable[object], most: int = 6) -> str:
    """List the first few distinct names in natural order. Whatever is not a string is skipped."""
    distinct = {name for name in names if isinstance(name, str)}
    return listed(sorted(distinct, key=natural_sort_key), most)
