"""The settings of a resumed run, which are those that its checkpoint stores."""

from typing import Any

from lenet_cli.config.flags import (
    CHECKPOINT_FLAGS,
    LENGTHS,
    SOURCES,
    TRAINING_FLAGS,
    Config,
    Settings,
    check_flags,
)
from lenet_cli.model.layer_list import DEFAULT_MODEL, parse_layers
from lenet_cli.storage.checkpoint import Checkpoint
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path

_DECIDE_FIRST_WEIGHTS = "model", "init", "pretrained", "init_from"


def stored_settings(checkpoint: Checkpoint, flags: Settings) -> dict[str, Any]:
    """Return the checkpoint's settings, less the paths that the flags replace. Refuse contradictions."""
    stored = check_flags({name: checkpoint.options.get(name) for name in CHECKPOINT_FLAGS})
    for name in TRAINING_FLAGS:
        if name in flags and not _agrees(name, flags[name], stored):
            raise _contradiction(name, flags, stored)
    has_moved = any(name in flags for name in SOURCES if not name.startswith("test_"))
    if has_moved:
        stored = {name: value for name, value in stored.items() if name not in SOURCES}
    elif "test_images" in flags:
        stored.pop("test_labels", None)
    return stored | {"checkpoint": flags["resume"]}


def _agrees(name: str, value: Any, stored: Settings) -> bool:
    """Tell whether a flag's value is the same as the checkpoint's."""
    if name == "model":
        return parse_layers(value) == parse_layers(stored.get(name, DEFAULT_MODEL))
    if name == "init_from" and name in stored:  # one of the paths may have ~ for the home folder
        return user_path(value) == user_path(stored[name])
    if name == "preset":  # a checkpoint may hold only the preset's values, and not its name
        return bool(value == stored.get(name, value))
    if name in LENGTHS:
        return bool(value == stored.get(name))
    return bool(value == stored.get(name, getattr(Config, name)))


def _contradiction(name: str, flags: Settings, stored: Settings) -> LenetError:
    """Return the error for a flag that differs from the checkpoint's setting."""
    advice = f"give {flag('resume')} alone to finish it"
    if name not in _DECIDE_FIRST_WEIGHTS:
        new_run = f"{flag('init_from', flags['resume'])} {flag(name, flags[name])}"
        advice += f", or start a new run from its weights with {new_run}"
    if name in LENGTHS:  # show the length in the checkpoint's own unit. Only ridge regression has none.
        name = next((each for each in LENGTHS if each in stored), "ridge")
    value = stored.get(name, getattr(Config, name))
    setting = f"no {flag(name)}" if value is None else flag(name, value)
    return LenetError(f"the settings contradict {flags['resume']}, whose run has {setting}; {advice}")
