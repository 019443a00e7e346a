"""The spellings that gflags accepts, rewritten as plain `--name=value` words for click.

Where gflags would silently drop something, this refuses and shows the right spelling.
"""

import codecs
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lenet_cli.system.errors import LenetError
from lenet_cli.system.guessing import likeliest

MAX_FILE_BYTES = 1 << 20
MAX_READS = 100  # of flag files and variables; more means that one includes itself
_OWN_FLAGS = dict.fromkeys(("flagfile", "fromenv", "tryfromenv", "undefok"), str)
_TRUTH = dict.fromkeys(("1", "t", "true", "y", "yes"), True) | dict.fromkeys(
    ("0", "f", "false", "n", "no"), False
)
_INTEGER = re.compile(r"\s*([-+]?\d{1,30})|(0x[\da-f]{1,30})", re.ASCII | re.IGNORECASE)
_DECIMAL = re.compile(r"\s*[-+]?(\d+(?:\.\d*)?|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_HEXADECIMAL = re.compile(r"\s*[-+]?0x([\da-f]+(?:\.[\da-f]*)?)(p[-+]?\d{1,3})?", re.ASCII | re.IGNORECASE)

Value = bool | int | float | str


class FlagParser:
    """`kinds` gives each flag's type. The last mention of a flag wins, and `words` keeps what is no flag."""

    def __init__(self, kinds: Mapping[str, type], takes_words: bool = False) -> None:
        self.values: dict[str, Value] = {}
        self.words: list[str] = []
        self.files: list[Path] = []  # that were read
        self._kinds, self._takes_words = {**kinds, **_OWN_FLAGS}, takes_words
        self._unknown: dict[str, str] = {}  # name: where it stood
        self._tolerated: set[str] = set()
        self._reads = 0

    def parse(self, arguments: list[str]) -> None:
        remaining, previous = iter(arguments), ""
        for word in remaining:
            if word == "--":
                for operand in remaining:
                    self._take_word(operand, "")
            elif word.startswith("-") and word != "-":
                self._take_flag(word, remaining, "")
            else:
                self._take_word(word, previous)
            previous = word
        for name, place in self._unknown.items():
            if not {name, name.removeprefix("no")} & self._tolerated:
                guess = likeliest(name, self._kinds)
                advice = f"did you mean --{guess}?" if guess else "see --help"
                raise LenetError(f"{place}unknown flag {_quoted('--' + name)}; {advice}")

    def _take_word(self, word: str, previous: str) -> None:
        switch = previous.lstrip("-").replace("-", "_")
        if self._kinds.get(switch) is bool and word.lower() in _TRUTH and not Path(word).exists():
            raise LenetError(f"--{switch} takes no separate value; write --{switch}={word}")
        if not self._takes_words:
            raise LenetError(self._stray(word))
        self.words.append(word)

    def _stray(self, word: str) -> str:
        bare = word.lstrip("-\N{EN DASH}\N{EM DASH}")
        if bare.partition("=")[0].replace("-", "_") in self._kinds and not word.startswith("-"):
            return f"{_quoted(word)} is not a flag; write {_quoted('--' + bare)}"
        return f"unexpected word {_quoted(word)}; a command comes first, and flags look like --iterations=5"

    def _take_flag(self, word: str, following: Iterator[str], place: str) -> None:
        spelled, equals, text = word[2 if word.startswith("--") else 1 :].partition("=")
        name = "help" if spelled == "h" else spelled.replace("-", "_")
        negated = re.sub("^no_?", "", name)
        if name not in self._kinds:
            if self._kinds.get(negated) is not bool:
                self._unknown[name] = place
            elif equals and not _TRUTH.get(text.lower()):
                raise LenetError(f"{place}--{name} takes no value; write --{name} or --{negated}")
            else:
                self.values[negated] = False
        elif equals or self._kinds[name] is bool:
            self._set(name, text if equals else "true", place)
        elif (separate := next(following, None)) is None:
            raise LenetError(f"{place}--{name} needs a value; write --{name}=VALUE")
        else:
            self._set(name, separate, place)

    def _set(self, name: str, text: str, place: str) -> None:
        if name not in _OWN_FLAGS:
            self.values[name] = _convert(self._kinds[name], text, f"{place}--{name}")
            return
        for item in filter(None, text.split(",")):
            if name == "undefok":
                self._tolerated.add(item.replace("-", "_"))
                continue
            self._reads += 1
            if self._reads > MAX_READS:
                raise LenetError(
                    f"{place}--{name} is followed over {MAX_READS} times; does it include itself?"
                )
            if name == "flagfile":
                self._take_file(item, place)
                self.files.append(Path(item).expanduser())
            else:
                self._take_variable(item, name, place)

    def _take_variable(self, name: str, how: str, place: str) -> None:
        if name not in self._kinds:
            raise LenetError(f"{place}--{how}: {_quoted(name)} is not a flag; spell it as --help does")
        if (text := os.environ.get(f"FLAGS_{name}")) is not None:
            self._set(name, text, f"FLAGS_{name}: ")
        elif how == "fromenv":
            raise LenetError(f"{place}--fromenv: FLAGS_{name} is not set; set it, or use --tryfromenv")

    def _take_file(self, path: str, place: str) -> None:
        for number, raw_line in enumerate(re.split(r"\r\n?|\n", _read_text(path, place)), 1):
            line, place = raw_line.strip(), f"{path}, line {number}: "
            if not line or line.startswith("#"):
                continue
            if not line.startswith("-"):
                raise LenetError(place + self._stray(line))
            if re.search(r"\s(#|--\w)", line):
                raise LenetError(f"{place}{_quoted(line)} has more than a flag; give each its own line")
            # Nobody means the quotes or the spaces in `--flag = "a b"`.
            flag, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
            unquoted = [re.sub(r"""^(["'])(.*)\1$""", r"\2", text) for text in value]
            self._take_flag("=".join([flag, *unquoted]), iter(()), place)


def _read_text(path: str, place: str) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MB")
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        # Bytes that are not UTF-8 stay as they are, as on the command line.
        return data.decode("utf-16") if wide else data.decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LenetError(
            f"{place}--flagfile: cannot read {_quoted(path)}: {cause}; name a file with a flag on each line"
        ) from None


def _convert(kind: type, text: str, flag: str) -> Value:
    if kind is str:
        return text
    if kind is bool and text.lower() in _TRUTH:
        return _TRUTH[text.lower()]
    if kind is int and (match := _INTEGER.fullmatch(text)):
        return int(text, 10 if match[1] else 16)
    if (
        kind is float
        and len(text) < 100
        and (match := _DECIMAL.fullmatch(text) or _HEXADECIMAL.fullmatch(text))
    ):
        with suppress(OverflowError):
            number = float.fromhex(text) if "x" in text.lower() else float(text)
            if sys.float_info.min <= abs(number) < math.inf or not match[1].strip("0."):
                return number
    wanted = {bool: "true or false", int: "a whole number such as 100", float: "a finite number such as 0.01"}
    raise LenetError(f"{flag}: {_quoted(text)} will not do; give {wanted[kind]}")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")
