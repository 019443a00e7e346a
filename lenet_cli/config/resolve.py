"""The options of a run, from its flags, their preset and the checkpoint that it resumes."""

import secrets
from dataclasses import replace
from typing import Any

from lenet_cli.config.adaptation import ADAPTED
from lenet_cli.config.flags import (
    INT32,
    LENGTHS,
    RECIPE,
    REMEMBERED,
    SIZING,
    SOURCES,
    STARTING,
    Config,
    asking_for_steps,
    check_flags,
    with_preset,
)
from lenet_cli.data.sources import Sources, requested_metadata
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.layer_list import DEFAULT_MODEL, parse_layers
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Checkpoint, load_checkpoint
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path
from lenet_cli.training.going_on import cannot_resume, to_train_on


def starting_point(given: dict[str, Any], network: Weights | None = None) -> StartingPoint:
    """`given` are checked flags."""
    values = with_preset(given)
    model = values.get("model")
    parse_layers(model or DEFAULT_MODEL)  # a typing error need not wait for the data
    if network:
        if rivals := [name for name in ("resume", "pretrained", "init_from") if given.get(name)]:
            raise LenetError(f"network and {rivals[0]} both give the weights to start from; leave one out")
        return StartingPoint.from_network(network, given.get("model"))
    if "resume" in given:
        checkpoint = load_checkpoint(user_path(given["resume"]))
        if checkpoint.data_fingerprint is None:
            raise cannot_resume(checkpoint, given)
        return StartingPoint(checkpoint.weights, checkpoint)
    if given.get("pretrained"):
        if "init_from" in given:
            raise LenetError(
                f"{flag('pretrained', True)} and {flag('init_from')} both name the weights to start from; "
                "leave one out"
            )
        return StartingPoint.at(user_path(given.get("weights_dir", ".")), model)
    if "init_from" in values:
        asked = requested_metadata(
            Sources(image_size=values.get("image_size"), fit=given.get("fit", "stretch")), None
        )
        return StartingPoint.to_adapt(values["init_from"], model, asked)
    return StartingPoint()


def settle_options(given: dict[str, Any], start: StartingPoint, ranks: Ranks) -> Config:
    values = with_preset(given)
    if start.weights:  # a preset's size and fit are for new networks
        values = {name: value for name, value in values.items() if name in given or name not in SIZING}
    if start.weights and not start.checkpoint:
        values.setdefault("tta", start.weights.metadata.tta)
        values.setdefault("precision", start.weights.metadata.precision)
    if not start.adapts and "init_from" not in given:
        values.pop("init_from", None)
    if start.checkpoint:
        values = {name: value for name, value in values.items() if name in given or name not in ADAPTED}
        values = {"checkpoint": given["resume"]} | _continued(start.checkpoint, values)
    elif values.get("patience"):
        values.setdefault("keep_best", True)
    config = Config(**values)
    if config.split_dense and config.sync_every > 1:
        raise LenetError(
            f"{flag('split_dense', True)} cannot be combined with {flag('sync_every', config.sync_every)}, "
            f"because ranks that share a layer cannot step alone; leave out {flag('split_dense', True)}, or "
            f"give {flag('sync_every', 1)}"
        )
    seed = config.random_seed if config.random_seed >= 0 else secrets.randbelow(INT32 + 1)
    return replace(config, random_seed=int(ranks.from_first(seed)[0]))


def check_ridge(config: Config, given: dict[str, Any]) -> None:
    if config.ridge and (rival := asking_for_steps(given, vars(config))):
        cure = f"give {flag('freeze', 'all')}" if rival == "freeze" else f"leave out {flag(rival)}"
        raise LenetError(f"{flag('ridge', True)} takes no steps, and changes only the last layer; {cure}")


def _continued(checkpoint: Checkpoint, given: dict[str, Any]) -> dict[str, Any]:
    stored = {
        name: value
        for name, value in check_flags(checkpoint.options).items()
        if name in (*RECIPE, *REMEMBERED)
    }
    if given.get("random_seed", 0) < 0:
        given = {name: value for name, value in given.items() if name != "random_seed"}
    if stored.get("ridge") and given.keys() & LENGTHS:
        raise LenetError(
            f"{given['resume']} is a finished run that took no steps; "
            f"train on from its weights with: {to_train_on(checkpoint, given)}"
        )
    for name in RECIPE:
        if name not in given:
            continue
        same = given[name] == stored.get(name, getattr(Config, name))  # a flag may be newer than the run
        if name == "model":
            same = parse_layers(given[name]) == parse_layers(stored.get(name, DEFAULT_MODEL))
        elif name in LENGTHS:
            was = "epochs" if "epochs" in stored else "iterations"
            same, name = same and name == was, was
        if not same:
            cure = f"give {flag('resume')} alone"
            if name not in STARTING:
                cure += f" to finish it, or train on from its weights with: {to_train_on(checkpoint, given)}"
            raise LenetError(
                f"the settings contradict {given['resume']}, "
                f"whose run has {flag(name, stored.get(name, getattr(Config, name)))}; {cure}"
            )
    if any(name in given for name in SOURCES if not name.startswith("test_")):  # the data has moved
        stored = {name: value for name, value in stored.items() if name not in SOURCES}
    elif "test_images" in given:
        stored.pop("test_labels", None)
    return stored | given
