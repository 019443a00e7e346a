"""Names, arrays and strings as C spells them."""

import re

import numpy as np

from lenet_cli.system.arrays import Array


def prefix_of(name: str) -> str:
    """For the identifiers of a file with this stem."""
    return re.sub(r"^(?![a-z])", "net_", re.sub(r"[^a-z0-9]+", "_", name.lower()))


def array(name: str, values: Array) -> str:
    is_float = values.dtype == np.float32
    kind, per_line = ("float", 6) if is_float else (f"{values.dtype}_t", 20)
    items = [f"{value:.8e}f" if is_float else str(value) for value in values.ravel().tolist()]
    lines = (", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line))
    size = " * ".join(map(str, values.shape))
    return f"static const {kind} {name}[{size}] = {{\n    " + ",\n    ".join(lines) + "\n};\n"


def string(text: str) -> str:
    """Octal escapes for whatever could end the string, start a trigraph or depend on an encoding."""
    data = text.encode(errors="replace")
    return (
        '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data) + '"'
    )
