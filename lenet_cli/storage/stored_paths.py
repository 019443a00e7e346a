"""The paths among stored flags. A file has the home folder as `~`, and memory has it in full."""

from collections.abc import Mapping
from typing import Any

from lenet_cli.data.sources import PATH_FLAGS
from lenet_cli.system.paths import user_path, with_tilde

STORED_PATHS = *PATH_FLAGS, "class_names", "init_from"


def for_storing(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flags with the home folder in each path written as `~`."""
    return {name: with_tilde(value) if _is_path(name, value) else value for name, value in flags.items()}


def as_loaded(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return stored flags with the `~` in each path expanded."""
    return {
        name: str(user_path(value)) if _is_path(name, value) and value.startswith("~") else value
        for name, value in flags.items()
    }


def _is_path(name: str, value: object) -> bool:
    return name in STORED_PATHS and isinstance(value, str)
