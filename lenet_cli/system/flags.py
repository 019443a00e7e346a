"""Flags in messages, spelled as the caller gives them: `--epochs=3` to the command, `epochs=3` to Python."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from lenet_cli.system.shell import command_line, quoted

_for_command = False


@contextmanager
def spelled_for_command() -> Iterator[None]:
    """Inside this block, spell flags as on the command line. Outside it, they are spelled as in Python."""
    global _for_command
    before = _for_command
    _for_command = True
    try:
        yield
    finally:
        _for_command = before


def flag(name: str, value: object = None) -> str:
    """Spell one flag for a message, with its value if one is given."""
    return _spelled(name, value, quoted)


def training_flags(flags: Mapping[str, object]) -> str:
    """Spell several flags so that they can be pasted: after the command's name, or as a call in Python."""
    words = [_spelled(name, value, str) for name, value in flags.items()]
    if _for_command:
        return command_line(words)
    return f"train({', '.join(words)}), adding your arrays if you gave any"


def where_listed() -> str:
    """Return the words that send the user to the list of flags."""
    return "see --help" if _for_command else "see docs/flags.md"


def _spelled(name: str, value: object, quote: Callable[[str], str]) -> str:
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    if not _for_command:
        literal = text if isinstance(value, int | float) else json.dumps(text, ensure_ascii=False)
        return name if value is None else f"{name}={literal}"
    if value is None or isinstance(value, bool):
        return f"--no{name}" if value is False else f"--{name}"
    return f"--{name}={quote(text)}"
