"""Names, arrays and strings as C spells them."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray


def prefix_of(name: str) -> str:
    """Turn a file's stem into a prefix for C identifiers."""
    prefix = re.sub(r"[^a-z0-9]+", "_", name.lower())
    return prefix if prefix[:1].isalpha() else f"net_{prefix}"


def array(name: str, values: NDArray[Any]) -> str:
    """Return the definition of a flat constant array, of float32 or of any integer type."""
    numbers = values.ravel().tolist()
    if values.dtype == np.float32:
        kind = "float"
        per_line = 6
        items = [f"{number:.8e}f" for number in numbers]
    else:
        kind = f"{values.dtype}_t"
        per_line = 20
        items = [str(number) for number in numbers]
    lines = (", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line))
    size = " * ".join(map(str, values.shape))
    return f"static const {kind} {name}[{size}] = {{\n    " + ",\n    ".join(lines) + "\n};\n"


def string(text: str) -> str:
    """Return a C string literal, in UTF-8."""
    characters = map(_character, text.encode(errors="replace"))
    return '"' + "".join(characters) + '"'


def _character(byte: int) -> str:
    """Escape a byte if it could end the string, start a trigraph or depend on an encoding."""
    is_safe = 32 <= byte < 127 and chr(byte) not in '"\\?'
    return chr(byte) if is_safe else f"\\{byte:03o}"
