"""Paths as users type them, and the user's cache."""

import os
from pathlib import Path

CACHE_VARIABLE = "LENET_CACHE"


def user_path(name: str) -> Path:
    """Return a path that the user typed, with a leading `~` expanded.

    Shells do not expand the tilde in `--flag=~/file`, and those of Windows expand none.
    """
    path = Path(name)
    starts_at_home = path.parts[:1] == ("~",) and str(name)[0] == "~"  # which `./~` does not
    return path.expanduser() if starts_at_home else path


def with_tilde(name: str) -> str:
    """Write the home folder at the start of a path as `~`, so that the path does not name its user."""
    path = Path(name)
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (which never raises)
    for spelling in (home, Path(os.path.realpath(home))):
        if spelling.name and spelling.is_absolute() and path.is_relative_to(spelling):
            return ("~" / path.relative_to(spelling)).as_posix()
    return name


def cache_folder() -> Path:
    """Return the user's cache folder, which may not exist yet."""
    if chosen := os.environ.get(CACHE_VARIABLE):
        return user_path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("lenet-train")
