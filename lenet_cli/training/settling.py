"""The options of a run, from its flags, their preset and the checkpoint that it resumes."""

import secrets
from dataclasses import replace
from typing import Any

from lenet_cli.model.layer_list import DEFAULT_MODEL, parse_layers
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path
from lenet_cli.training.options import (
    INT32,
    LENGTHS,
    RECIPE,
    REMEMBERED,
    SOURCES,
    Options,
    checked,
    with_preset,
)
from lenet_cli.training.ranks import Ranks


def starting_point(given: dict[str, Any]) -> StartingPoint:
    """`given` are checked flags."""
    model = with_preset(given).get("model")
    parse_layers(model or DEFAULT_MODEL)  # a typing error need not wait for the data
    if "resume" in given:
        return StartingPoint.from_checkpoint(user_path(given["resume"]), resumes=True)
    if given.get("pretrained"):
        return StartingPoint.from_folder(user_path(given.get("weights_dir", ".")), model)
    return StartingPoint()


def settle_options(given: dict[str, Any], start: StartingPoint, ranks: Ranks) -> Options:
    values = with_preset(given)
    if start.weights and "image_size" not in given:  # a preset's is for new networks
        values.pop("image_size", None)
    if start.checkpoint:
        # A preset's length is only a default, which the run may have replaced.
        values = {name: value for name, value in values.items() if name in given or name not in LENGTHS}
        stored = checked(start.checkpoint.options)
        values = {"checkpoint": given["resume"]} | _continued(stored, values, given["resume"])
    options = Options(**values)
    seed = options.random_seed if options.random_seed >= 0 else secrets.randbelow(INT32 + 1)
    return replace(options, random_seed=int(ranks.from_first(seed)[0]))


def _continued(stored: dict[str, Any], given: dict[str, Any], file: str) -> dict[str, Any]:
    stored = {name: value for name, value in stored.items() if name in (*RECIPE, *REMEMBERED)}
    if given.get("random_seed", 0) < 0:
        given = {name: value for name, value in given.items() if name != "random_seed"}
    for name in RECIPE:
        if name not in given:
            continue
        same = given[name] == stored.get(name, getattr(Options, name))  # a flag may be newer than the run
        if name == "model":
            same = parse_layers(given[name]) == parse_layers(stored.get(name, DEFAULT_MODEL))
        elif name in LENGTHS:
            was = "epochs" if "epochs" in stored else "iterations"
            same, name = same and name == was, was
        if not same:
            raise LenetError(
                f"the flags contradict {file}, "
                f"whose run has --{name}={stored.get(name, getattr(Options, name))}; give --resume "
                "alone, or start a new run from saved weights with --pretrained"
            )
    if any(name in given for name in SOURCES if not name.startswith("test_")):  # the data has moved
        stored = {name: value for name, value in stored.items() if name not in SOURCES}
    elif "test_images" in given:
        stored.pop("test_labels", None)
    return stored | given
