"""Refusing pictures that can be read in more than one way. Each refusal gives the flag for every reading."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from lenet_cli.data.discovery import advice
from lenet_cli.data.discovery.grammar import Place
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.lists import Lists
from lenet_cli.data.files import File, Parts
from lenet_cli.data.limits import are_few
from lenet_cli.data.names import (
    IMAGES,
    SURE_TEST_WORDS,
    folded,
    is_called,
    listed,
    own_words,
    split_of,
    without_split,
)
from lenet_cli.data.samples import Sample
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

# What a picture's name and its mask's do not have in common.
_FORM = re.compile(r"(?i)^(mask|gt|seg)[-_ ]|([-_ .](mask|gt|seg|segmentation)([-_]?\d+)?)?\.\w+$")
_NEARLY_ALL = 0.9


class _Class(NamedTuple):
    folder: Parts
    size: int  # in pictures
    groups: set[str]  # the folders directly inside it
    is_in_split: bool


class _Doubt(NamedTuple):
    cause: str
    readings: list[str]  # but for the one that the grammar gives


def several_sets(listing: Listing, places: Mapping[Parts, Place], samples: list[Sample]) -> LenetError | None:
    """Refuse folders of one split that each hold several folders, unless they are its numbered parts."""
    own = {sample.file.parts[:-1] for sample in samples}
    sizes = Counter(places[folder].split_folder for folder in own)
    sets = sorted(folder for folder, size in sizes.items() if folder and size > 1)
    if len({(*folder[:-1], *own_words(folder[-1])) for folder in sets}) < 2:
        return None
    names = listed([str(listing.root.joinpath(*folder)) for folder in sets])
    images = flag("train_images" if samples[0].split == "train" else "test_images")
    return LenetError(f"{listing.root} holds several sets ({names}); choose one with {images}")


def masks_beside(listing: Listing, samples: list[Sample]) -> LenetError | None:
    """Refuse pictures that come in two forms in one folder, as a photo and its mask do."""
    twins = _twins(samples, place=lambda sample: sample.file.parts[:-1], form=lambda file: file.name)
    if len(twins) < 2 or are_few(len(twins), len(samples) - len(twins)):
        return None
    return _several_forms(listing, twins)


def masks_elsewhere(
    listing: Listing, places: Mapping[Parts, Place], samples: list[Sample]
) -> LenetError | None:
    """Refuse a set in which most pictures have another form in another folder. A few may be by chance."""
    if len({(sample.label, sample.file.parts[:-1]) for sample in samples}) == len(
        {each.label for each in samples}
    ):
        return None  # each class lies in one folder

    def form(file: File) -> tuple[str, str | None, bool]:
        """Pictures of one name are alike in two groups of a class, and not in a class and in its group."""
        place = places[file.parts[:-1]]
        return file.name, place.label, bool(place.groups)

    twins = _twins(samples, place=lambda sample: sample.label, form=form)
    if len(twins) < 2 or 2 * len(twins) <= len(samples) - len(twins):
        return None
    return _several_forms(listing, twins)


def _twins(
    samples: list[Sample], *, place: Callable[[Sample], object], form: Callable[[File], object]
) -> list[tuple[str, list[File]]]:
    """Return the stems that come in several forms in one place, with their pictures."""
    alike = defaultdict[tuple[object, str], list[File]](list)
    for sample in samples:
        alike[place(sample), _FORM.sub("", sample.file.name)].append(sample.file)
    return [(stem, files) for (_, stem), files in alike.items() if files[1:] and len({*map(form, files)}) > 1]


def _several_forms(listing: Listing, twins: list[tuple[str, list[File]]]) -> LenetError:
    forms = set()  # what comes before the stem, and after it
    for stem, files in twins:
        for before, _, after in (file.name.partition(stem or "/") for file in files):
            forms.add((before, after.lower()))
    first, second = twins[0][1][:2]
    choices = [
        f"{advice.excluding_around(listing, sorted(forms - {(before, after)}))} keeps the {after} files"
        for before, after in sorted(forms)
        if len(forms) > 1 and not before and after.startswith(".")
    ]
    if first.parts[:-1] != second.parts[:-1]:
        for left_out, kept in ((first, second), (second, first)):
            own = [name for name in left_out.parts[:-1] if name not in kept.parts]
            if own:
                choices.append(f"{advice.excluding(listing, own[-1:])} keeps {'/'.join(kept.parts)}")
        choices.append(f"if they are different pictures, give a {flag('label_pattern')} with a / in it")
    if not choices:
        choices.append(f"leave those out with {flag('exclude')}")
    return LenetError(
        f"{listing.root}: {len(twins):,} pictures come in several forms, as {'/'.join(first.parts)} and "
        f"{'/'.join(second.parts)} do, so some are masks or copies; {'; '.join(choices)}"
    )


def doubtful_classes(
    listing: Listing, places: Mapping[Parts, Place], samples: list[Sample], lists: Lists
) -> LenetError | None:
    """Refuse the class folders of one split, if something shows that they may be no classes."""
    classes = _classes(places, samples)
    pictures = [sample.file for sample in samples]
    doubts = (
        *_reserved_names(listing, places, classes),
        *_other_labels_in_list(samples, lists),
        *_classes_further_down(listing, places, classes, pictures),
    )
    if not doubts:
        return None
    cause = doubts[0].cause
    others = dict.fromkeys(reading for doubt in doubts for reading in doubt.readings)
    depth = len(next(iter(classes.values())).folder) - 1
    readings = "; ".join([advice.by_folders_at(depth, pictures), *others])
    return LenetError(
        f"{listing.root} can be read in more than one way, since {cause}. {advice.outline(places)}. "
        f"Give one of these: {readings}"
    )


def _classes(places: Mapping[Parts, Place], samples: list[Sample]) -> dict[str, _Class]:
    classes: dict[str, _Class] = {}
    for folder, count in Counter(sample.file.parts[:-1] for sample in samples).items():
        place = places[folder]
        if place.label:
            own = classes.get(place.label) or _Class(place.class_folder, 0, set(), bool(place.split_folder))
            own.groups.update(place.groups[:1])
            classes[place.label] = own._replace(size=own.size + count)
    return classes


def _reserved_names(
    listing: Listing, places: Mapping[Parts, Place], classes: dict[str, _Class]
) -> Iterator[_Doubt]:
    """Doubt `images/` among the classes, and outside a split also `test/`, or `cat_test/` beside `cat/`."""
    namesakes = Counter(folded(without_split(name)) for name in classes)

    def may_be_split(name: str) -> bool:
        is_paired = (
            bool(split_of(name)) and bool(own_words(name)) and namesakes[folded(without_split(name))] > 1
        )
        return not classes[name].is_in_split and (is_paired or is_called(name, *SURE_TEST_WORDS))

    doubtful = [name for name in classes if is_called(name, *IMAGES) or may_be_split(name)]
    if doubtful:
        readings = [_leaving_out(listing, places, doubtful), *_reading_only(listing, classes[doubtful[0]])]
        yield _Doubt(f"{doubtful[0]}/ may be no class", readings)


def _other_labels_in_list(samples: list[Sample], lists: Lists) -> Iterator[_Doubt]:
    """Doubt folders whose pictures a list gives several labels."""
    pairs = {(sample.label, lists.labels.get(sample.file)) for sample in samples if sample.label}
    pairs = {(folder, label) for folder, label in pairs if isinstance(label, str)}
    if len(pairs) > len({folder for folder, _ in pairs}):
        reading = advice.giving(flag("train_labels", lists.tables[0]), (label for _, label in pairs))
        yield _Doubt(f"{lists.tables[0]} labels the pictures otherwise than their folders do", [reading])


def _classes_further_down(
    listing: Listing, places: Mapping[Parts, Place], classes: dict[str, _Class], pictures: list[File]
) -> Iterator[_Doubt]:
    """Doubt classes if the folders inside them are as likely to be the classes."""
    owners = Counter(group for own in classes.values() for group in own.groups)
    shared = sorted(group for group, count in owners.items() if 2 * count > len(classes))
    are_shared = len(classes) > 1 and len(shared) > max(1, len(owners) / 2)
    wrappers = [name for name in classes if _may_be_wrapper(name, classes, len(pictures))]
    if not (are_shared or wrappers):
        return

    by_size = sorted(classes.values(), key=lambda own: -own.size)
    outer = classes[wrappers[0]] if wrappers else by_size[0]
    readings = [advice.by_folders_at(len(outer.folder), pictures)]
    if are_shared:
        cause = f"the classes hold the same folders, such as {shared[0]}/"
        # In many languages, the word for the test set starts as the English one does.
        sides = sorted(by_size[:2], key=lambda own: folded(own.folder[-1])[:3] in ("tes", "val"))
        training, test = (listing.root.joinpath(*own.folder) for own in sides)
        flags = f"{flag('train_images', training)} {flag('test_images', test)}"
        readings.append(f"{flags} trains on one folder and tests on the other")
        if len(shared) == 2:  # such as pictures and their masks
            readings += [f"{advice.excluding(listing, [name])} leaves those folders out" for name in shared]
    else:
        cause = f"{wrappers[0]}/ may hold classes of its own"
        readings += [_leaving_out(listing, places, wrappers), *_reading_only(listing, outer)]
    readings.append(f"{flag('label_pattern', '([^/]+/[^/]+)/[^/]+$')} makes a class of each inner folder")
    yield _Doubt(cause, readings)


def _may_be_wrapper(name: str, classes: dict[str, _Class], total: int) -> bool:
    """Tell whether a class with several folders repeats the classes, holds nearly all, or is like `data/`."""
    own = classes[name]
    if len(own.groups) < 2 or len(classes) < 2:
        return False
    if len(own.groups & classes.keys()) > 1:
        return True
    if own.is_in_split:  # where no stray folder is to be expected beside a wrapper
        return False
    is_nameless = len(name) > 1 and not own_words(name) and not any(map(str.isdecimal, name))
    has_the_only_groups = is_nameless and not any(each.groups for each in classes.values() if each is not own)
    return has_the_only_groups or own.size > _NEARLY_ALL * total


def _leaving_out(listing: Listing, places: Mapping[Parts, Place], names: list[str]) -> str:
    """Offer to leave these classes out of every split. If that leaves no choice, offer to keep only them."""

    def excluding(labels: Collection[str | None]) -> str:
        folders = {"/".join(place.class_folder) for place in places.values() if place.label in labels}
        return advice.excluding(listing, sorted(folders))

    rest = {place.label for place in places.values() if place.label} - {*names}
    if len(rest) == 1 and is_called(names[0], *IMAGES):
        return f"{excluding(rest)} keeps only {names[0]}/"
    return advice.giving(excluding(names), rest) if len(rest) > 1 else f"{excluding(names)} leaves that out"


def _reading_only(listing: Listing, own: _Class) -> list[str]:
    return [f"{flag('data_dir', listing.root.joinpath(*own.folder))} reads only that"] if own.groups else []
