"""Making sure, before any work, that an output can be written and replaces nothing that matters."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lenet_cli.storage.checkpoint import is_checkpoint
from lenet_cli.storage.weight_files import is_weight_file
from lenet_cli.system.atomic import require_writable
from lenet_cli.system.errors import LenetError


def require_free(path: Path, inputs: Iterable[Path], may_be_checkpoint: bool = False) -> None:
    if is_weight_file(path) or is_weight_file(Path(os.path.realpath(path))):
        raise LenetError(f"{path} may be part of a saved network; choose another name")
    if not may_be_checkpoint and is_checkpoint(path):
        raise LenetError(f"{path} is a checkpoint, which would be replaced; choose another name")
    require_no_input(path, inputs)
    require_writable(path)


def require_distinct(paths: list[Path]) -> None:
    for place, path in enumerate(paths):
        if path.resolve() in [earlier.resolve() for earlier in paths[:place]]:
            raise LenetError(f"{path} is named for two outputs; choose another name for one")


def require_no_input(path: Path, inputs: Iterable[Path]) -> None:
    """Links and other spellings of one file count too."""
    for each in inputs if path.is_file() else ():
        with suppress(OSError):
            if path.samefile(each):
                raise LenetError(f"{path} is also a file to read, and would be replaced; choose another name")
