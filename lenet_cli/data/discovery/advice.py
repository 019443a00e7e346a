"""The parts of a refusal: how the folders were read, and the flags that would read them another way."""

import glob
import math
from collections.abc import Iterable, Mapping, Sequence

from lenet_cli.data.discovery.grammar import Place
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.patterns import labels_by
from lenet_cli.data.files import File, Parts
from lenet_cli.data.names import SPLITS, listed, natural
from lenet_cli.system.flags import flag

_SAMPLE = 2000  # pictures that a pattern is tried on
_MOST_NUMBERS = 4  # in a name, that a label may come after


def outline(places: Mapping[Parts, Place]) -> str:
    """Describe the tree as it was understood, a split at a time."""
    lines = []
    for split in SPLITS:
        own = [place for place in places.values() if place.split == split and not place.is_set_aside]
        if not own:
            continue
        folders = _names("/".join(place.split_folder) + "/" for place in own if place.split_folder)
        classes = _names(place.label for place in own)
        groups = _names(name for place in own for name in place.groups[:1])
        line = f"{folders or 'the top folder'} is the {split} split, with "
        line += f"the classes {classes}" if classes else "no class folders"
        lines.append(f"{line}, and the groups {groups} inside them" if groups else line)
    aside = _names(
        "/".join(folder) + "/" for folder, place in places.items() if place.is_set_aside and folder
    )
    if aside:
        lines.append(f"{aside} would be left unused")
    return f"It was read like this: {'; '.join(lines)}"


def giving(flags: str, labels: Iterable[object]) -> str:
    return f"{flags} gives the classes {_names(labels, most=10)}"


def by_pattern(pattern: str, pictures: Sequence[File]) -> str:
    return giving(flag("label_pattern", pattern), labels_by(pattern, pictures))


def by_folders_at(depth: int, pictures: Sequence[File]) -> str:
    """Offer the pattern that makes classes of the folders at a depth, counted from 0."""
    return by_pattern("^" + "[^/]+/" * depth + "([^/]+)/", pictures)


def by_names(pictures: Sequence[File]) -> str:
    """Offer the first piece of the names, cut at their numbers, that sorts nearly all into a few classes."""
    sample = pictures[:: (len(pictures) // _SAMPLE) | 1]
    most_classes = min(len(sample) / 3, 1.5 * math.sqrt(len(pictures)))
    for numbers in range(_MOST_NUMBERS):
        number = r"^\D*" + r"\d+\D+" * numbers + r"(\d+)"
        before_text = r"^\D*" + r"\d+\D+" * (numbers - 1) + r"\d+[-_ (]+" if numbers else "^"
        text = before_text + r"([^\d.]*[^\W\d_])"  # which ends with a letter
        for pattern in (text, number + "[-_ ]", number):
            labels = labels_by(pattern, sample)
            if labels.count(None) < len(labels) / 10 and 2 <= len({*labels} - {None}) <= most_classes:
                return by_pattern(pattern, pictures)
    return f"{flag('label_pattern', 'REGEX')} takes each label from a name such as {pictures[0].name}"


def excluding(listing: Listing, names: Iterable[str]) -> str:
    """Offer the `--exclude` that leaves out these files or folders too."""
    return excluding_around(listing, ([name] for name in names))


def excluding_around(listing: Listing, names: Iterable[Sequence[str]]) -> str:
    """Offer the `--exclude` for names that are each given in pieces, with anything between the pieces."""
    globs = ["*".join(map(glob.escape, pieces)).replace(",", "?") for pieces in names]
    return flag("exclude", ",".join(filter(None, [listing.sources.exclude, *globs])))


def _names(names: Iterable[object], most: int = 6) -> str:
    return listed(sorted({name for name in names if isinstance(name, str)}, key=natural), most)
