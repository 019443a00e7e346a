"""The description of one flag, and the checks of a value that is given for it."""

import math
import numbers
import os
import re
import reprlib
from dataclasses import dataclass
from typing import Any

from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

INT32 = 2**31 - 1
MAX_IMAGE_SIDE = 512
_MAX_FLOAT = 1.7e308


@dataclass(frozen=True)
class Flag:
    """A flag's place in the help, and the values that it accepts."""

    group: str  # its heading in the help
    kind: type
    help: str
    least: float = -math.inf  # the lowest value that is allowed
    most: float = INT32  # the highest value that is allowed, for an integer
    below: float = math.inf  # an upper limit that is itself not allowed
    choices: tuple[str, ...] = ()
    metavar: str | None = None  # what the help calls its value

    def check(self, name: str, value: Any) -> Any:
        """Return the value as this flag's own type, or refuse it."""
        if name == "image_size":
            return _image_size(value)
        if name == "encoding":
            _require_encoding(value)
        value = _as_plain_value(name, value)
        self._require_type(name, value)
        if self.choices and value not in self.choices:
            raise LenetError(f"{flag(name)}: {value!r} is not known; choose from {', '.join(self.choices)}")
        if self.kind is str and (not value or "\0" in value):
            raise LenetError(f"{flag(name)}: {value!r} names nothing; correct it, or leave it out")
        if self.kind in (int, float):
            self._require_range(name, value)
        if name == "validation":
            return _count_or_share(value)
        return self.kind(value)

    def _require_type(self, name: str, value: Any) -> None:
        accepted: Any = {int: numbers.Integral, float: numbers.Real}.get(self.kind, self.kind)
        if not isinstance(value, accepted) or (isinstance(value, bool) and self.kind is not bool):
            given, kind = reprlib.repr(value), self.kind.__name__
            raise LenetError(f"{flag(name)}: {given} has the wrong type; give a value of type {kind}")

    def _require_range(self, name: str, value: float) -> None:
        most = self.most if self.kind is int else _MAX_FLOAT
        if not -most - 1 <= value <= most:
            limit = f"at most {most:,}" if self.kind is int else "a finite number"
            raise LenetError(f"{flag(name)}: {value} is out of range; give {limit}")
        if not self.least <= value < self.below:
            upper = f" and below {self.below}" if self.below < math.inf else ""
            raise LenetError(f"{flag(name)}: {value} is out of range; give at least {self.least}{upper}")


def _as_plain_value(name: str, value: Any) -> Any:
    """Convert what only the Python API can give: paths, lists of names, columns by number, NumPy scalars."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if name == "class_names" and isinstance(value, list | tuple):
        return "".join(f"{each}\n" for each in value).rstrip()
    if name in ("label_column", "group_by") and isinstance(value, int):
        return str(value)
    if getattr(value, "shape", None) == ():
        return value.item()
    return value


def _count_or_share(value: float) -> float:
    """Return the value of `--validation`: a share below 1, or a whole number of images."""
    if 0 < value < 1:
        return float(value)
    if value % 1:
        raise LenetError(
            f"{flag('validation')}: {value} will not do; give a whole number, or a share below 1"
        )
    return int(value)


def _require_encoding(name: Any) -> None:
    try:
        b"ab".decode(name, "replace")
    except (LookupError, TypeError, ValueError):
        raise LenetError(
            f"{flag('encoding')}: {name!r} is not known; give one such as cp1252 or gbk"
        ) from None


def _image_size(value: Any) -> str:
    """Return a size as text, from a number, a pair or text."""
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip().lower()
    if not re.fullmatch(r"\d{1,9}(x\d{1,9})?", text, re.ASCII):
        raise LenetError(
            f"{flag('image_size')}: {value!r} is no size; give a side such as 64, or height by width: 48x64"
        )
    if not all(1 <= int(side) <= MAX_IMAGE_SIDE for side in text.split("x")):
        raise LenetError(
            f"{flag('image_size')}: {text} is out of range; give sides from 1 to {MAX_IMAGE_SIDE}"
        )
    return text
