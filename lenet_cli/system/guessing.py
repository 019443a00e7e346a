"""Guessing which name the user meant by a mistyped one."""

import difflib
from collections.abc import Collection

# Other trainers' words, which resemble the wrong flag or none.
_SYNONYMS = {"lr": "learning_rate", "seed": "random_seed", "wd": "weight_decay", "steps": "iterations"}


def likeliest(word: str, names: Collection[str], cutoff: float = 0.55) -> str | None:
    """Return the name that is most like `word`, or None if no similarity reaches `cutoff`."""
    word = word.lower()
    if _SYNONYMS.get(word) in names:
        return _SYNONYMS[word]
    matches = difflib.get_close_matches(word, names, n=1, cutoff=cutoff)
    return matches[0] if matches else None
