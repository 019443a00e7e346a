"""Paths as users type them, and the user's cache."""

import os
from pathlib import Path

CACHE_VARIABLE = "LENET_CACHE"


def user_path(name: str) -> Path:
    """Shells leave the tilde of --flag=~/file alone, and those of Windows leave any."""
    return Path(name).expanduser() if Path(name).parts[:1] == ("~",) and str(name)[0] == "~" else Path(name)


def with_tilde(name: str) -> str:
    """Write the home folder at the start of a path as `~`, so that the path does not name its user."""
    path, home = Path(name), Path(os.path.expanduser("~"))  # noqa: PTH111 (which never raises)
    for spelling in (home, Path(os.path.realpath(home))):
        if spelling.name and spelling.is_absolute() and path.is_relative_to(spelling):
            return ("~" / path.relative_to(spelling)).as_posix()
    return name


def cache_folder() -> Path:
    if chosen := os.environ.get(CACHE_VARIABLE):
        return user_path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("lenet-train")
