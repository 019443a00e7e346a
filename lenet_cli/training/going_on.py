"""The commands with which a user can take a run further."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lenet_cli.storage.checkpoint import Checkpoint
from lenet_cli.system.paths import user_path
from lenet_cli.system.shell import command_line
from lenet_cli.training.options import HARDWARE, LENGTHS, RECIPE, REMEMBERED, SOURCES, STARTING, Options

_UNSTORED = "save_data", "weights_dir", "log", "split_dense"  # a checkpoint has no path, and fits any ranks


def to_resume(options: Options, checkpoint: object) -> str:
    return _as_flags({"resume": checkpoint} | {name: getattr(options, name) for name in _UNSTORED})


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
    old, new = user_path(given["resume"]), user_path(given.get("checkpoint", given["resume"]))
    flags["checkpoint"] = next(path for path in numbered(new) if not path.exists())
    if "log" in flags:
        flags["log"] = next(path for path in numbered(user_path(given["log"])) if not path.exists())
    kept = {name: flags[name] for name in flags if name not in STARTING}
    return f"lenet-train {_as_flags({'init_from': old} | kept)}"


def numbered(path: Path) -> Iterator[Path]:
    """run.csv, run-2.csv, run-3.csv, ..."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))


def _as_flags(flags: Mapping[str, Any]) -> str:
    words = []
    for name, value in flags.items():
        if isinstance(value, bool) and value != getattr(Options, name):
            words.append(f"--{name}" if value else f"--no{name}")
        elif value not in (None, getattr(Options, name)):
            words.append(f"--{name}={value:.12g}" if isinstance(value, float) else f"--{name}={value}")
    return command_line(words)
