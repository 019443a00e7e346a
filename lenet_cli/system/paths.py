"""Paths as users type them, and the user's cache."""

from pathlib import Path


def user_path(name: str) -> Path:
    """Shells leave the tilde of --flag=~/file alone."""
    return Path.home() / str(name)[2:] if str(name).startswith("~/") else Path(name)


def cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("lenet-train")
