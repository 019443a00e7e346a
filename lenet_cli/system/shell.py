"""Words as the user's shell takes and gives them."""

import glob
import re
import shlex
import sys
from collections.abc import Iterable

from lenet_cli.system.paths import user_path

ON_WINDOWS = sys.platform == "win32"


def quoted(word: str) -> str:
    """On Windows, in the double quotes that both cmd and PowerShell know."""
    if not ON_WINDOWS:
        return shlex.quote(word)
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|$)', lambda found: 2 * found[1] + '\\"' * bool(found[2]), word) + '"'


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(quoted, words))


def expanded(name: str) -> list[str]:
    """Windows' shells leave * and ? to the program. A pattern that matches nothing stays, as in bash."""
    if not (ON_WINDOWS and re.search(r"[*?]", name)):
        return [name]
    return sorted(glob.glob(str(user_path(name)).replace("[", "[[]"))) or [name]  # noqa: PTH207
