"""The spellings that gflags accepts, rewritten as plain `--name=value` words for click.

Where gflags would silently drop something, this refuses and shows the right spelling.
"""

import codecs
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from lenet_cli.system.errors import LenetError
from lenet_cli.system.guessing import likeliest

MAX_FILE_BYTES = 1 << 20
MAX_READS = 100  # the limit on reading flag files and variables; more means that one includes itself
_OWN_FLAGS = dict.fromkeys(("flagfile", "fromenv", "tryfromenv", "undefok"), str)
_TRUTH = {
    **dict.fromkeys(("1", "t", "true", "y", "yes"), True),
    **dict.fromkeys(("0", "f", "false", "n", "no"), False),
}
_INTEGER = re.compile(r"\s*([-+]?\d{1,30})|(0x[\da-f]{1,30})", re.ASCII | re.IGNORECASE)
_DECIMAL = re.compile(r"\s*[-+]?(\d+(?:\.\d*)?|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_HEXADECIMAL = re.compile(r"\s*[-+]?0x([\da-f]+(?:\.[\da-f]*)?)(p[-+]?\d{1,3})?", re.ASCII | re.IGNORECASE)

Value = bool | int | float | str


class FlagParser:
    """Parses a command line as gflags does. The last mention of a flag wins.

    A `where` argument is the start of an error message, such as "flags.txt, line 3: ".
    """

    def __init__(self, kinds: Mapping[str, type], *, takes_words: bool = False) -> None:
        """`kinds` gives each flag's type. `takes_words` allows arguments that are not flags."""
        self.values: dict[str, Value] = {}
        self.words: list[str] = []  # the arguments that are not flags
        self.files: list[Path] = []  # the flag files that were read
        self._kinds = {**kinds, **_OWN_FLAGS}
        self._takes_words = takes_words
        self._unknown: dict[str, str] = {}  # where each unknown flag stood, by its name
        self._tolerated: set[str] = set()  # the names that --undefok gave
        self._reads = 0

    def parse(self, arguments: list[str]) -> None:
        """Fill `values`, `words` and `files` from the arguments."""
        remaining = iter(arguments)
        previous = ""
        for word in remaining:
            if word == "--":
                for operand in remaining:
                    self._take_word(operand, "")
            elif word.startswith("-") and word != "-":
                self._take_flag(word, remaining, "")
            else:
                self._take_word(word, previous)
            previous = word
        self._refuse_unknown_flags()  # only now, since --undefok may follow them

    def _refuse_unknown_flags(self) -> None:
        for name, where in self._unknown.items():
            if not {name, name.removeprefix("no")} & self._tolerated:
                guess = likeliest(name, self._kinds)
                advice = f"did you mean --{guess}?" if guess else "see --help"
                raise LenetError(f"{where}unknown flag {_quoted('--' + name)}; {advice}")

    def _take_word(self, word: str, previous: str) -> None:
        switch = previous.lstrip("-").replace("-", "_")
        if self._kinds.get(switch) is bool and word.lower() in _TRUTH and not Path(word).exists():
            raise LenetError(f"--{switch} takes no separate value; write --{switch}={word}")
        if not self._takes_words:
            raise LenetError(self._stray_word_message(word))
        self.words.append(word)

    def _stray_word_message(self, word: str) -> str:
        bare = word.lstrip("-\N{EN DASH}\N{EM DASH}")
        if bare.partition("=")[0].replace("-", "_") in self._kinds and not word.startswith("-"):
            return f"{_quoted(word)} is not a flag; write {_quoted('--' + bare)}"
        return f"unexpected word {_quoted(word)}; a command comes first, and flags look like --iterations=5"

    def _take_flag(self, word: str, following: Iterator[str], where: str) -> None:
        """Take one flag, and its value from `following` if it needs one and has no `=`."""
        dashes = 2 if word.startswith("--") else 1
        spelled, equals, text = word[dashes:].partition("=")
        name = "help" if spelled == "h" else spelled.replace("-", "_")
        value = text if equals else None
        if name not in self._kinds:
            self._take_negated_or_unknown(name, value, where)
            return
        if value is None:
            value = "true" if self._kinds[name] is bool else next(following, None)
        if value is None:
            raise LenetError(f"{where}--{name} needs a value; write --{name}=VALUE")
        self._set(name, value, where)

    def _take_negated_or_unknown(self, name: str, value: str | None, where: str) -> None:
        """Take `--noflag` as `--flag=false`, or else note the name as unknown."""
        negated = re.sub("^no_?", "", name)
        if self._kinds.get(negated) is not bool:
            self._unknown[name] = where
        elif value is not None and not _TRUTH.get(value.lower()):
            raise LenetError(f"{where}--{name} takes no value; write --{name} or --{negated}")
        else:
            self.values[negated] = False

    def _set(self, name: str, text: str, where: str) -> None:
        if name not in _OWN_FLAGS:
            self.values[name] = _convert(self._kinds[name], text, f"{where}--{name}")
            return
        for item in filter(None, text.split(",")):
            if name == "undefok":
                self._tolerated.add(item.replace("-", "_"))
                continue
            self._reads += 1
            if self._reads > MAX_READS:
                raise LenetError(
                    f"{where}--{name} is followed over {MAX_READS} times; does it include itself?"
                )
            if name == "flagfile":
                self._take_file(item, where)
                self.files.append(Path(item).expanduser())
            else:
                self._take_variable(item, name, where)

    def _take_variable(self, name: str, how: str, where: str) -> None:
        if name not in self._kinds:
            raise LenetError(f"{where}--{how}: {_quoted(name)} is not a flag; spell it as --help does")
        text = os.environ.get(f"FLAGS_{name}")
        if text is not None:
            self._set(name, text, f"FLAGS_{name}: ")
        elif how == "fromenv":
            raise LenetError(f"{where}--fromenv: FLAGS_{name} is not set; set it, or use --tryfromenv")

    def _take_file(self, path: str, where: str) -> None:
        lines = re.split(r"\r\n?|\n", _read_text(path, where))
        for number, raw_line in enumerate(lines, 1):
            line = raw_line.strip()
            where = f"{path}, line {number}: "
            if not line or line.startswith("#"):
                continue
            if not line.startswith("-"):
                raise LenetError(where + self._stray_word_message(line))
            if re.search(r"\s(#|--\w)", line):
                raise LenetError(f"{where}{_quoted(line)} has more than a flag; give each its own line")
            # Nobody means the quotes or the spaces in `--flag = "a b"`.
            flag, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
            unquoted = [re.sub(r"""^(["'])(.*)\1$""", r"\2", text) for text in value]
            self._take_flag("=".join([flag, *unquoted]), iter(()), where)


def _read_text(path: str, where: str) -> str:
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
            f"{where}--flagfile: cannot read {_quoted(path)}: {cause}; name a file with a flag on each line"
        ) from None


def _convert(kind: type, text: str, flag: str) -> Value:
    """Parse a flag's value. `flag` names it in the message if that fails."""
    if kind is str:
        return text
    value: Value | None
    if kind is bool:
        value = _TRUTH.get(text.lower())
        wanted = "true or false"
    elif kind is int:
        value = _parse_int(text)
        wanted = "a whole number such as 100"
    else:
        value = _parse_float(text)
        wanted = "a finite number such as 0.01"
    if value is None:
        raise LenetError(f"{flag}: {_quoted(text)} will not do; give {wanted}")
    return value


def _parse_int(text: str) -> int | None:
    match = _INTEGER.fullmatch(text)
    if not match:
        return None
    return int(text, 10 if match[1] else 16)


def _parse_float(text: str) -> float | None:
    """Parse a decimal or hexadecimal number. Return None if it is malformed, overflows or underflows."""
    if len(text) >= 100:
        return None
    match = _DECIMAL.fullmatch(text) or _HEXADECIMAL.fullmatch(text)
    if not match:
        return None
    try:
        number = float.fromhex(text) if "x" in text.lower() else float(text)
    except OverflowError:
        return None
    is_zero = not match[1].strip("0.")
    is_in_range = sys.float_info.min <= abs(number) < math.inf
    return number if is_zero or is_in_range else None


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")
