"""What the name of a file, folder or column says, however it is spelled."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

Split: TypeAlias = Literal["train", "validation", "test"]

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
_SYNONYMS = {
    **dict.fromkeys(("training", "trains", "tra"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validating", "dev"), "validation"),
    **dict.fromkeys(("testing", "tests", "eval", "evaluation", "holdout", "tes"), "test"),
    **dict.fromkeys(("x", "image", "img", "imgs"), "images"),
    **dict.fromkeys(("y", "label", "target", "targets"), "labels"),
}
_SPLIT = "(?:train|training|test|testing|val|valid|validation)"
# A split word that is joined to the next word, as in `trainset`, or to the one before it, as in `xtest`.
_JOINED_SPLIT_WORD = re.compile(rf"(?i)({_SPLIT})(?=set|data|images|imgs|labels|[xy]\b)|(\b[xy])(?={_SPLIT})")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_IDX_ENDING = re.compile(r"(?i)idx\d[-_.](ubyte|byte|short|int|float|double)$")
_GENERAL = {"images", "img", "imgs", "pictures", "pics", "data", "dataset", "files", "samples", "examples"}
# With the split words, these names give a folder a role of its own, and so it is not a class.
IMAGES = "images", "imgs", "img"
MASKS = "masks", "mask"
UNSORTED = "unlabeled", "unlabelled", "unsure"  # the last is where `predict --sort_into` puts some pictures
SURE_TEST_WORDS = "test", "testing", "val", "validation"  # `valid` and `dev` are as likely to be classes
SHARD_WORDS = {"part", "batch", "shard", "chunk"}
_OF_A_SPLIT = {"images", "imgs", "set", "data"}
_FILLERS = {"set", "split", "all", "my", "raw", "folder", "jpg", "jpeg", "png", "photos"}


def words(name: str) -> list[str]:
    """Return the words of a name in lower case, without `.gz`. Synonyms are merged: `x` gives `images`."""
    return [_SYNONYMS.get(word, word) for word in _lower_case_words(name)]


def _lower_case_words(name: str) -> list[str]:
    return [word.casefold() for word in _pieces(name)]


@lru_cache(maxsize=4096)
def _pieces(name: str) -> tuple[str, ...]:
    """Split a name into words and numbers, at punctuation, at camel case and in words such as `trainset`."""
    name = _IDX_ENDING.sub("idx", re.sub(r"(?i)\.gz$", "", name))
    name = re.sub("(?i)t10k", " test ", name)
    name = _CAMEL_CASE.sub(" ", name).replace("_", " ")
    return tuple(re.findall(r"\d+|[^\W\d_]+", _JOINED_SPLIT_WORD.sub(r"\1\2 ", name)))


def split_of(name: str) -> Split | None:
    """Return the split that a name mentions, unless it mentions several."""
    said = words(name)
    found = [split for split in SPLITS if split in said]
    return found[0] if len(found) == 1 else None


def own_words(name: str) -> list[str]:
    """Return the words of a name that are not common in any data: `seg` of `seg_train_images_2`."""
    common = {*SPLITS, *_GENERAL, *SHARD_WORDS, *_FILLERS}
    return [word for word in words(name) if word not in common and not word.isdecimal()]


def innermost_split(path: Sequence[str]) -> Split | None:
    """Return the split of the innermost name on a path that mentions one."""
    return next(filter(None, map(split_of, reversed(path))), None)


def without_split(name: str) -> str:
    """Cut the split word and `images` off a name's ends: `Wave` of `WaveTest`, and `A+` of `train_A+`."""

    def is_of_split(piece: str) -> bool:
        return bool(split_of(piece)) or piece.casefold() in _OF_A_SPLIT

    pieces = _pieces(name)
    for piece in itertools.takewhile(is_of_split, reversed(pieces)):
        name = re.sub(rf"( - | ?\(|[-_. ])?{piece}\)?$", "", name)
    for piece in itertools.takewhile(is_of_split, pieces):
        name = re.sub(rf"^{piece}( - |[-_. ])?", "", name)
    return name


def is_called(name: str, *spellings: str) -> bool:
    """Tell whether a name is one of these words, with at most a number or a word such as `train` or `my`."""
    all_words = _lower_case_words(name)
    others = [word for word in all_words if word not in spellings]
    return len(others) < len(all_words) and not own_words(" ".join(others))


def are_shards(names: Collection[str]) -> bool:
    """Tell whether these names number the pieces of one whole, as `part_1` and `part_2` do."""
    stems = {frozenset(word for word in _lower_case_words(name) if not word.isdecimal()) for name in names}
    if len(names) < 2 or len(stems) > 1:
        return False
    (stem,) = stems
    return not stem.isdisjoint(SHARD_WORDS) or stem == {"images"}


def natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key that puts 2 before 10."""
    pieces = re.split(r"(\d{1,99})", name.casefold())
    key = [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]  # text, number, text...
    return [*key, -1, name]  # -1 sorts before any further number, and the name itself breaks ties


def normalised_name(name: str) -> str:
    """Return a name without its letter case, Unicode form and leading zeros."""
    name = unicodedata.normalize("NFKC", name.strip()).casefold()
    return str(int(name)) if is_number(name) else name


def class_key(name: str) -> str:
    """Return one key for the spellings of a class: `CAT` and `cat`, but not the letters `A` and `a`."""
    letter = unicodedata.normalize("NFC", name)
    return letter if len(letter) == 1 else normalised_name(name)


def is_number(name: str) -> bool:
    """Tell whether a name is all digits, and short enough for `int`."""
    return name.isdecimal() and len(name) < 99


def listed(names: list[str], most: int = 8) -> str:
    """Return the first few names, for a message."""
    more = max(0, len(names) - most)
    return ", ".join(names[:most]) + (f" and {more:,} more" if more else "")
