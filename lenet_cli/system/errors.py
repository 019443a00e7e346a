"""The one exception that users see, and the exit status that goes with it."""

import importlib
import shlex
import sys
from enum import IntEnum
from pathlib import Path
from types import ModuleType


class Exit(IntEnum):
    """Exit statuses. 1 to 4 mean what they mean in lenet.cu."""

    BAD_INPUT = 1
    TRUNCATED = 2
    UNWRITABLE = 2
    BAD_TEST_DATA = 3
    BAD_GPU = 4
    DIVERGED = 5
    CHECK_FAILED = 6
    INTERRUPTED = 130
    TERMINATED = 143


class LenetError(Exception):
    """A problem that the user can fix. The message names the file or flag, the cause and the fix."""

    def __init__(self, message: str, exit_code: int = Exit.BAD_INPUT) -> None:
        super().__init__(message)
        self.exit_code = int(exit_code)


def install_command(extra: str) -> str:
    """The command that adds an extra to the running installation."""
    checkout = Path(__file__).resolve().parents[2]
    editable = (checkout / "pyproject.toml").is_file()
    target = ["-e", f"{checkout}[{extra}]"] if editable else [f"lenet-train[{extra}]"]
    return shlex.join([sys.executable, "-m", "pip", "install", *target])


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LenetError(
            f"{purpose} needs the '{extra}' extra ({error}); install it with: {install_command(extra)}"
        ) from None
