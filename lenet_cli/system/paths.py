"""Paths as users type them, and the user's cache."""

import os
from pathlib import Path

CACHE_VARIABLE = "LENET_CACHE"


def user_path(name: str) -> Path:
    """Shells leave the tilde of --flag=~/file alone, and those of Windows leave any."""
    return Path(name).expanduser() if Path(name).parts[:1] == ("~",) and str(name)[0] == "~" else Path(name)


def cache_folder() -> Path:
    if chosen := os.environ.get(CACHE_VARIABLE):
        return user_path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("lenet-train")
