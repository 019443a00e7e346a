"""What the name of a file, folder or column says, however it is spelled."""

import re
import unicodedata
from collections.abc import Collection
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
_GLUED = re.compile(rf"({_SPLIT})(?=set|data|images|imgs|labels|[xy]\b)|(\b[xy])(?={_SPLIT})")
_IDX_ENDING = re.compile(r"(?i)idx\d[-_.](ubyte|byte|short|int|float|double)$")
_GENERAL = {"images", "img", "imgs", "pictures", "pics", "data", "dataset", "files", "samples", "examples"}
SHARD_WORDS = {"part", "batch", "shard", "chunk"}
_FILLERS = {"set", "split", "all", "my", "raw", "folder", "jpg", "jpeg", "png", "photos"}


def words(name: str) -> list[str]:
    """A name without its letter case, punctuation and `.gz`, and with one word for each meaning."""
    return [_SYNONYMS.get(word, word) for word in _spelled(name)]


def _spelled(name: str) -> list[str]:
    name = _IDX_ENDING.sub("idx", re.sub(r"(?i)\.gz$", "", name))
    name = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", re.sub("(?i)t10k", " test ", name)
    ).casefold()
    return re.findall(r"\d+|[^\W\d_]+", _GLUED.sub(r"\1\2 ", name.replace("_", " ")))


def split_of(name: str) -> Split | None:
    """The one split that a name mentions."""
    said = words(name)
    found = [split for split in SPLITS if split in said]
    return found[0] if len(found) == 1 else None


def own_words(name: str) -> list[str]:
    """What is left without the words that any split or folder may have: `seg` of `seg_train_images_2`."""
    common = {*SPLITS, *_GENERAL, *SHARD_WORDS, *_FILLERS}
    return [word for word in words(name) if word not in common and not word.isdecimal()]


def is_general(name: str) -> bool:
    """Whether any set could have it. As spelled, since `x`, `image` and `valid` may well be classes."""
    general = {*_GENERAL, "test", "testing", "val", "validation"}
    return not own_words(name) and not general.isdisjoint(_spelled(name))


def are_shards(names: Collection[str]) -> bool:
    """Whether they number the pieces of one heap, as `images_part_1` and `images_part_2` do."""
    stems = {frozenset(word for word in _spelled(name) if not word.isdecimal()) for name in names}
    is_heap = all(stem & {"train", *SHARD_WORDS, *_GENERAL} and "class" not in stem for stem in stems)
    return len(names) > 1 == len(stems) and is_heap


def natural(name: str) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    pieces = re.split(r"(\d{1,99})", name.casefold())
    return [*(int(piece) if place % 2 else piece for place, piece in enumerate(pieces)), -1, name]


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, Unicode form or leading zeros."""
    name = unicodedata.normalize("NFKC", name.strip()).casefold()
    return str(int(name)) if is_number(name) else name


def class_key(name: str) -> str:
    """Equal for the spellings of one class: `CAT` and `cat`, but not the letters `A` and `a`."""
    letter = unicodedata.normalize("NFC", name)
    return letter if len(letter) == 1 else folded(name)


def is_number(name: str) -> bool:
    return name.isdecimal() and len(name) < 99


def listed(names: list[str], most: int = 8) -> str:
    """The first few, for a message."""
    more = max(0, len(names) - most)
    return ", ".join(names[:most]) + (f" and {more:,} more" if more else "")
