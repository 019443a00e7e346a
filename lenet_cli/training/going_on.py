"""The commands with which a user can take a run further."""

from collections.abc import Mapping
from typing import Any

from lenet_cli.config.flags import (
    HARDWARE,
    LENGTHS,
    RECIPE,
    REMEMBERED,
    SOURCES,
    STARTING,
    STEPPING,
    Config,
    asking_for_steps,
)
from lenet_cli.storage.checkpoint import Checkpoint
from lenet_cli.storage.outputs import numbered
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import training_command
from lenet_cli.system.paths import user_path

_UNSTORED = "save_data", "weights_dir", "log", "split_dense"  # a checkpoint has no path, and fits any ranks


def to_resume(config: Config, checkpoint: object, saves: bool = False) -> str:
    unstored = {name: getattr(config, name) for name in _UNSTORED} | {"save_data": config.save_data or saves}
    return training_command(_unusual({"resume": checkpoint} | unstored, Config()), program="")


def cannot_resume(checkpoint: Checkpoint, given: Mapping[str, Any], source: str | None = None) -> LenetError:
    cause = "has no record of how its data was divided;"
    if source:
        cause = f"was trained on different data from {source}; name the same training set, or"
    return LenetError(
        f"{given['resume']} {cause} train on from its weights with: {to_train_on(checkpoint, given)}"
    )


def to_train_on(checkpoint: Checkpoint, given: Mapping[str, Any]) -> str:
    """A new run from the weights of the one that `given` asked to resume, with its flags and the new ones."""
    flags: dict[str, Any] = {name: checkpoint.options.get(name) for name in (*RECIPE, *REMEMBERED)}
    if any(name in given for name in SOURCES if not name.startswith("test_")):
        flags |= dict.fromkeys(SOURCES)
    flags |= {name: given[name] for name in (*flags, *_UNSTORED, *HARDWARE) if name in given}
    unit = "iterations" if checkpoint.options.get("epochs") is None else "epochs"
    asked = next((name for name in LENGTHS if name in given), unit)
    share_done = checkpoint.step / checkpoint.planned_steps if checkpoint.planned_steps else 1
    done = checkpoint.step if unit == "iterations" else round(share_done * checkpoint.options[unit], 3)
    if asked == unit and asked in given and flags[asked] > done:  # that is the length of both runs together
        flags[asked] -= done
    flags |= {name: None for name in LENGTHS if name != asked}
    if flags["ridge"]:
        flags |= dict.fromkeys(["ridge"] if asking_for_steps(given, flags) else STEPPING)
    if checkpoint.data_fingerprint is None and not flags["test_images"]:  # none can be held out
        flags["classify"] = 0
    old, new = user_path(given["resume"]), user_path(given.get("checkpoint", given["resume"]))
    flags["checkpoint"] = next(path for path in numbered(new) if not path.exists())
    if "log" in flags:
        flags["log"] = next(path for path in numbered(user_path(given["log"])) if not path.exists())
    kept = {name: flags[name] for name in flags if name not in STARTING}
    metadata = checkpoint.weights.metadata
    inherited = Config(tta=metadata.tta, precision=metadata.precision)
    return training_command(_unusual({"init_from": old} | kept, inherited))


def _unusual(flags: Mapping[str, Any], usual: Config) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, getattr(usual, name))}
