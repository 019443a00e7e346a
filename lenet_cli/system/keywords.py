"""Messages are written for the command. This rewords them for a caller in Python."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from lenet_cli.system.errors import LenetError
from lenet_cli.system.shell import words_of

_FLAG = re.compile(r"(?<![^\s(])--(no)?([a-z][a-z_0-9]*)(?![\w/-]|\.\w)(?:=(\S*[^\s,;.:)]))?(?=(:)?)")
_COMMAND = re.compile(r"(?:(?<=: )lenet-train |(?<=continue with )(?=['\"]?--))(.*)")
_WORDS = {
    "see --help": "see docs/flags.md",
    "the flags": "the keywords",
    "data flags": "data keywords",
    "the flag ": "it ",
}
_SWITCHES = "shuffle", "balance", "pretrained", "save_data"  # that messages tell the user to turn on


def in_keywords(message: str) -> str:
    """A message may end in a whole command. One that trains becomes a call, and any other stays."""
    text, command = message, ""
    if found := _COMMAND.search(message):
        text, command = message[: found.start()], found[0]
        if found[1].lstrip("'\"").startswith("--"):
            keywords = ", ".join(map(_argument, words_of(found[1])))
            command = f"train({keywords}), adding your arrays if you gave any"
    for old, new in _WORDS.items():
        text = text.replace(old, new)
    return _FLAG.sub(_keyword, text) + command


def _keyword(flag: re.Match[str]) -> str:
    negated, name, value, is_subject = flag.groups()
    return _argument(flag[0]) if negated or value or (name in _SWITCHES and not is_subject) else name


def _argument(flag: str) -> str:
    name, _, value = flag[2:].partition("=")
    if not value:
        return f"{name[2:]}=False" if name.startswith("no") else f"{name}=True"
    is_literal = re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?|True|False|None", value)
    return f"{name}={value if is_literal else json.dumps(value, ensure_ascii=False)}"


class _Rewording(logging.Handler):
    """It changes each record on its way to the caller's handlers, and stands in for Python's last resort."""

    def emit(self, record: logging.LogRecord) -> None:
        record.msg, record.args = in_keywords(record.getMessage()), None
        logger, last = logging.getLogger("lenet_cli"), logging.lastResort
        is_heard = len(logger.handlers) > 1 or (logger.propagate and logging.root.handlers)
        if last and not is_heard and record.levelno >= last.level:
            last.handle(record)


_REWORDING = _Rewording()


@contextmanager
def naming_keywords() -> Iterator[None]:
    """For errors and remarks. It is also a decorator."""
    logger = logging.getLogger("lenet_cli")
    if is_outermost := _REWORDING not in logger.handlers:
        logger.handlers = [_REWORDING, *logger.handlers]
    try:
        yield
    except LenetError as error:
        error.args = (in_keywords(str(error)),)
        raise
    finally:
        if is_outermost:
            logger.removeHandler(_REWORDING)
