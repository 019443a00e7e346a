"""Refusing pictures that come in several forms, as `7.jpg` and `7_mask.png` do.

One form is then a mask or a copy, and only the user can say which to keep.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from lenet_cli.data.discovery import advice
from lenet_cli.data.discovery.grammar import Meanings
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.files import File
from lenet_cli.data.limits import are_few
from lenet_cli.data.samples import Sample
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

# What a picture's name and its mask's do not have in common. The rest of a name is its stem.
_AFFIXES = re.compile(r"(?i)^(mask|gt|seg)[-_ ]|([-_ .](mask|gt|seg|segmentation)([-_]?\d+)?)?\.\w+$")


class _Variants(NamedTuple):
    """The files that seem to be forms of one picture."""

    stem: str
    files: list[File]


def check_same_folder(listing: Listing, samples: list[Sample]) -> LenetError | None:
    """Return an error if more than a few pictures come in several forms in one folder."""
    found = _find_variants(samples, scope=lambda sample: sample.file.parts[:-1], form=lambda file: file.name)
    if len(found) < 2 or are_few(len(found), len(samples) - len(found)):
        return None
    return _several_forms_error(listing, found)


def check_other_folders(listing: Listing, meanings: Meanings, samples: list[Sample]) -> LenetError | None:
    """Return an error if most pictures have another form in another folder. A few may have by chance."""
    labels = {sample.label for sample in samples}
    labels_and_folders = {(sample.label, sample.file.parts[:-1]) for sample in samples}
    if len(labels_and_folders) == len(labels):
        return None  # each class lies in one folder

    def form(file: File) -> Hashable:
        """Give `cat/a/7.png` and `cat/b/7.png` the same form, but not `cat/7.png` and `cat/gt/7.png`."""
        meaning = meanings[file.parts[:-1]]
        return file.name, meaning.label, bool(meaning.groups)

    found = _find_variants(samples, scope=lambda sample: sample.label, form=form)
    if len(found) < 2 or 2 * len(found) <= len(samples) - len(found):
        return None
    return _several_forms_error(listing, found)


def _find_variants(
    samples: list[Sample], *, scope: Callable[[Sample], Hashable], form: Callable[[File], Hashable]
) -> list[_Variants]:
    """Return the stems that come in several forms within one scope, such as a folder or a class."""
    by_stem = defaultdict[tuple[Hashable, str], list[File]](list)
    for sample in samples:
        stem = _AFFIXES.sub("", sample.file.name)
        by_stem[scope(sample), stem].append(sample.file)

    found = []
    for (_, stem), files in by_stem.items():
        if len(files) > 1 and len({form(file) for file in files}) > 1:
            found.append(_Variants(stem, files))
    return found


def _several_forms_error(listing: Listing, found: list[_Variants]) -> LenetError:
    first, second = found[0].files[:2]
    choices = _suggest_suffixes(listing, found) + _suggest_folders(listing, first, second)
    if not choices:
        choices.append(f"leave those out with {flag('exclude')}")
    return LenetError(
        f"{listing.root}: {len(found):,} pictures come in several forms, as {'/'.join(first.parts)} and "
        f"{'/'.join(second.parts)} do, so some are masks or copies; {'; '.join(choices)}"
    )


def _suggest_suffixes(listing: Listing, found: list[_Variants]) -> list[str]:
    """Suggest an `--exclude` for each form that is only a stem and a suffix, which keeps just that form."""
    affixes = set()  # what comes before the stem, and after it
    for stem, files in found:
        for file in files:
            before, _, after = file.name.partition(stem or "/")  # an empty separator is an error
            affixes.add((before, after.lower()))

    choices = []
    for before, after in sorted(affixes):
        others = sorted(affixes - {(before, after)})
        if others and not before and after.startswith("."):
            choices.append(f"{advice.exclude_globs(listing, others)} keeps the {after} files")
    return choices


def _suggest_folders(listing: Listing, first: File, second: File) -> list[str]:
    """Suggest how to keep either of two files, if they lie in different folders."""
    if first.parts[:-1] == second.parts[:-1]:
        return []
    choices = []
    for left_out, kept in ((first, second), (second, first)):
        differing = [name for name in left_out.parts[:-1] if name not in kept.parts]
        if differing:
            choices.append(f"{advice.exclude_names(listing, differing[-1:])} keeps {'/'.join(kept.parts)}")
    choices.append(f"if they are different pictures, give a {flag('label_pattern')} with a / in it")
    return choices
