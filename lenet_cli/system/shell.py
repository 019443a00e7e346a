"""Quoting and expanding words as the user's shell does."""

import glob
import re
import shlex
import sys
from collections.abc import Iterable

from lenet_cli.system.paths import user_path

ON_WINDOWS = sys.platform == "win32"


def quoted(word: str) -> str:
    """Quote a word for the shell, if it needs that. Double quotes suit both cmd and PowerShell."""
    if not ON_WINDOWS:
        return shlex.quote(word)
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # Backslashes are doubled before a quote, and before the end, where the closing quote will follow.
    escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", word)
    escaped = escaped.replace('"', '\\"')
    return f'"{escaped}"'


def command_line(words: Iterable[str]) -> str:
    """Join words into a command that can be pasted into the shell."""
    return " ".join(map(quoted, words))


def expanded(name: str) -> list[str]:
    """Expand * and ? on Windows, whose shells do not. A pattern that matches nothing stays, as in bash."""
    if not (ON_WINDOWS and re.search(r"[*?]", name)):
        return [name]
    pattern = str(user_path(name)).replace("[", "[[]")  # a bracket stands for itself
    return sorted(glob.glob(pattern)) or [name]  # noqa: PTH207
