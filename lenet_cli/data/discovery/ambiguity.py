"""Checks on a split of pictures. Each refusal shows what else could be meant, and the flag for it."""

from collections import Counter, defaultdict
from pathlib import Path

from lenet_cli.data.discovery.folders import FORM, rival_classes
from lenet_cli.data.discovery.lists import BOXES, Lists, mismatch
from lenet_cli.data.discovery.readings import Listing, by_folders_like, by_names, giving
from lenet_cli.data.files import File, Parts
from lenet_cli.data.limits import SkipReason, are_few
from lenet_cli.data.names import folded, is_general, listed, own_words, split_of
from lenet_cli.data.samples import Part, Sample
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


def several_sets(listing: Listing, rows: list[Sample]) -> LenetError | None:
    """Folders of one split that each hold several classes, and are not its numbered pieces."""
    sizes = Counter(home for home, _ in {(each.home, each.file.parts[:-1]) for each in rows if each.home})
    homes = sorted(home for home, folders in sizes.items() if folders > 1)
    if len({(*home[:-1], *own_words(home[-1])) for home in homes}) < 2:
        return None
    names = listed([str(listing.root.joinpath(*each)) for each in homes])
    return LenetError(
        f"{listing.root} holds several sets ({names}); "
        f"choose one with {flag('train_images' if rows[0].split == 'train' else 'test_images')}"
    )


def masks(listing: Listing, rows: list[Sample]) -> LenetError | None:
    """Pictures that come in two forms, as a photo and its mask do."""
    forms = defaultdict[tuple[Parts, str], list[str]](list)
    for file in (each.file for each in rows if each.label):
        forms[file.parts[:-1], FORM.sub("", file.name)].append(file.name)
    twins = [(stem, names) for (_, stem), names in forms.items() if len(names) > 1]
    if len(twins) < 2 or are_few(len(twins), len(forms)):
        return None
    kinds = {
        (before, after.lower())
        for stem, names in twins
        for before, _, after in (each.partition(stem or "/") for each in names)
    }
    choices = [
        f"{listing.excluding_around(sorted(kinds - {kept}))} keeps the {kept[1]} files"
        for kept in sorted(kinds)
        if not kept[0] and kept[1].startswith(".")
    ]
    return LenetError(
        f"{listing.root}: {len(twins):,} pictures come in several forms, as {' and '.join(twins[0][1][:2])} "
        f"do, so some are masks or copies; {'; '.join(choices) or 'leave those out with ' + flag('exclude')}"
    )


def other_readings(
    listing: Listing, rows: list[Sample], lists: Lists, known: set[str], training: Part | None
) -> LenetError | None:
    """Of folders that were taken for classes."""
    named = [(each, each.label) for each in rows if isinstance(each.label, str)]
    sizes, pictures = Counter(name for _, name in named), [each.file for each in rows]
    examples = {name: each.file.parts for each, name in named}
    folders = {name: path[: path.index(name) + 1] for name, path in examples.items() if name in path}
    pairs = {(name, label) for each, name in named if isinstance(label := lists.labels.get(each.file), str)}
    paths, first = [each.folders[each.folders.index(name) :] for each, name in named], named[0][1]
    if general := [name for name in folders if is_general(name) and folded(name) not in known]:
        without, rest = listing.excluding("/".join(folders[name]) for name in general), sizes.keys() - general
        others = [giving(without, rest) if len(rest) > 1 else f"{without} leaves that out"]
        if any(path[0] == general[0] and path[1:] for path in paths):
            others.append(f"{flag('data_dir', listing.root.joinpath(*folders[general[0]]))} reads only that")
    elif len(pairs) > len({name for name, _ in pairs}):
        others = [giving(flag("train_labels", lists.tables[0]), (label for _, label in pairs))]
    elif inner := rival_classes(paths):
        others = [by_folders_like(inner[0], pictures)]
        two = sorted(
            (name for name, _ in sizes.most_common(2)), key=lambda name: folded(name)[:3] in ("tes", "val")
        )
        largest = [listing.root.joinpath(*folders[name]) for name in two if name in folders]
        if len(largest) == 2 and all(path[1:] for path in paths):
            flags = f"{flag('train_images', largest[0])} {flag('test_images', largest[1])}"
            others.append(f"{flags} trains on one folder and tests on the other")
        elif large := next(
            (path[0] for path in paths if path[1:2] == (inner[0],) and path[0] in folders), None
        ):
            others.append(f"{flag('data_dir', listing.root.joinpath(*folders[large]))} reads only that")
        others.append(f"{flag('label_pattern', '([^/]+/[^/]+)/[^/]+$')} makes a class of each inner folder")
    elif (
        training
        and rows[0].home
        and not training.samples[0].home
        and sizes.keys().isdisjoint(training.classes)
    ):
        first, pictures = rows[0].home[-1], listing.pictures  # control/ and test/, each with folders inside
        others = [f"{listing.excluding(['/'.join(rows[0].home)])} leaves {first} out"]
    else:
        return None
    readings = "; ".join([by_folders_like(first, pictures), *others])
    return LenetError(f"{listing.root} can be read in more than one way, so give one of these: {readings}")


def stray(listing: Listing, strays: list[Sample]) -> SkipReason:
    cure = f"move them, or leave them out with {flag('exclude')}"
    if all(each.folders for each in strays):
        folders = sorted({"/".join(each.file.parts[:-1]) for each in strays})
        as_classes = by_folders_like(strays[0].folders[0], listing.pictures)
        cure = f"{listing.excluding(folders[:8])} leaves them out, and {as_classes}"
    return SkipReason("in no class's folder", cure)


def no_labels(listing: Listing, origin: Path, pictures: list[File]) -> LenetError:
    stems, folders = (
        {each.name.rpartition(".")[0] for each in pictures},
        sorted({each.parts[:-1] for each in listing.pictures}),
    )
    notes = [
        each for each in listing.others if each.suffix in ("txt", "xml", "json") and each.path.stem in stems
    ]
    boxes = (
        notes
        if 2 * len(notes) > len(stems)
        else [each for each in listing.others if "coco" in each.name.lower()]
    )
    if boxes:
        cause = f"files such as {boxes[0]} hold boxes for a detector, not a class for each; {BOXES.cure}"
    elif books := [each for each in listing.others if each.suffix in ("xlsx", "xls", "ods", "numbers")]:
        cause = f"if they are in the workbook {books[0]}, save its sheet beside it as CSV UTF-8"
    elif column := listing.sources.label_column:
        cause = (
            f"no table lists them and has the column that {flag('label_column', column)} names; check that"
        )
    elif not (cause := mismatch(listing, listing.tables)):
        are_siblings = len(folders) > 1 == len({folder[:-1] for folder in folders}) and folders[0]
        ways = [
            by_names(pictures),
            *(
                [by_folders_like(folders[0][-1], listing.pictures)]
                if are_siblings
                and (origin == listing.root or not all(split_of(each[-1]) for each in folders))
                else ()
            ),
        ]
        cause = (
            f"{'; '.join(ways)}; or put each class in a folder, or list file names and labels in a CSV file"
        )
    return LenetError(f"{origin} has {len(pictures):,} pictures and no labels for them: {cause}")
