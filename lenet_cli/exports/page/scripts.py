"""The page's scripts, joined into one.

Some are ports of the modules of the same names in `lenet_cli.images`. A port uses its module's constants
without declaring them. As in Python, it has a scope of its own, and names that begin with `_` are private.
"""

import json
import re
from importlib import import_module
from importlib.resources import files

import numpy as np

# They share one scope, in this order. The last one starts the page.
_SCRIPTS = (
    "arrays.js",
    "pillow.js",
    "program.js",
    "answers.js",
    "orientation.js",
    "strokes.js",
    "elements.js",
    "pad.js",
    "answer_panel.js",
    "maps.js",
    "main.js",
)
_PORTS = "decoding.js", "levels.js", "resizing.js", "preparing.js"  # and all in the folder `handwriting`

_CONSTANT = re.compile(r"\b_?[A-Z][A-Z0-9_]+\b")
_PUBLIC_NAME = re.compile(r"^(?:async function|function|class) ([A-Za-z]\w*)", re.MULTILINE)


def page_code() -> str:
    """Return all the page's JavaScript."""
    folder = files(__package__).joinpath("handwriting")
    handwriting = sorted(f"handwriting/{file.name}" for file in folder.iterdir() if file.name.endswith(".js"))
    ports = [_as_module(name) for name in (*_PORTS, *handwriting)]
    return "\n".join([*ports, *map(read_part, _SCRIPTS)])


def read_part(name: str) -> str:
    """Return the text of one of the page's source files."""
    return files(__package__).joinpath(name).read_text("utf-8")


def _as_module(name: str) -> str:
    """Put a port in a function that declares its Python constants, and returns its public names."""
    code = read_part(name)
    module_name = name.removesuffix(".js").replace("/", ".")
    in_python = vars(import_module(f"lenet_cli.images.{module_name}"))
    used = sorted(in_python.keys() & _CONSTANT.findall(code))
    constants = "".join(f"const {constant} = {_as_json(in_python[constant])};\n" for constant in used)
    public_names = "{ " + ", ".join(_PUBLIC_NAME.findall(code)) + " }"
    return f"const {public_names} = (() => {{\n{constants}\n{code}\nreturn {public_names};\n}})();\n"


def _as_json(constant: object) -> str:
    if isinstance(constant, np.ndarray):
        return json.dumps(constant.tolist())
    return json.dumps(sorted(constant) if isinstance(constant, set) else constant)
