"""What a mistyped name was meant to be."""

import difflib
from collections.abc import Collection

# Other trainers' words, which resemble the wrong flag or none.
_SYNONYMS = {"lr": "learning_rate", "seed": "random_seed", "wd": "weight_decay", "steps": "iterations"}


def likeliest(word: str, names: Collection[str], cutoff: float = 0.55) -> str | None:
    word = word.lower()
    if _SYNONYMS.get(word) in names:
        return _SYNONYMS[word]
    return next(iter(difflib.get_close_matches(word, names, 1, cutoff)), None)
