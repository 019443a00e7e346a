"""Deciding the value of every setting of a run, such as its base learning rate.

The settings come from these sources, or levels. Later sources override earlier ones:

    default    the table of flags in `flags.py`
    preset     a preset from `presets.py`, if `recipes.py` chose it for the run
    network    the starting network's model, data, precision and `tta`
    preset     a preset that the user named. It never changes a saved network's model or image size.
    implied    what a flag brings along, such as an optimizer's own learning rate (`implied.py`)
    data       what the training images call for, such as a model that fits their size (`adaptation.py`)
    flag       the user's flags

A resumed run has only its checkpoint between the defaults and the flags.
`training/schedule.py` turns the base learning rate into the rate of each step.
"""

from typing import Any

from lenet_cli.config.adaptation import adapt_to_data
from lenet_cli.config.flags import FLAGS, LENGTHS, Config, Origin, Settings
from lenet_cli.config.implied import implied_by_flags, require_ridge_allowed
from lenet_cli.config.original import ORIGINAL
from lenet_cli.config.recipes import Recipe
from lenet_cli.config.resuming import stored_settings
from lenet_cli.data.loading import LoadedData
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


def resolve_config(
    flags: Settings, recipe: Recipe, start: StartingPoint, loaded: LoadedData, seed: int
) -> Config:
    """Return the configuration for checked `flags`. It takes `seed` if no level has one."""
    levels = _Levels()
    levels.add("default", {"random_seed": seed})
    if start.checkpoint:
        levels.add("checkpoint", stored_settings(start.checkpoint, flags))
    else:
        preset = recipe.settings(start)
        levels.add("preset", preset)
        levels.add("network", _network_settings(start, loaded))
        if "preset" in flags:
            levels.add("preset", preset)
        require_ridge_allowed(flags, levels.values)
        levels.add("implied", implied_by_flags(flags, levels.values))
        if levels.values["preset"] != ORIGINAL:
            levels.add("data", adapt_to_data(levels.values | dict(flags), flags, start, loaded))
    levels.add("flag", flags)
    if levels.values["ridge"]:
        levels.add("implied", dict.fromkeys(LENGTHS))  # ridge regression takes no steps
    config = Config(**levels.values, origins=levels.origins)
    _require_compatible(config)
    return config


class _Levels:
    """The settings so far, and the level that each came from."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {name: getattr(Config, name) for name in FLAGS}
        self.origins: dict[str, Origin] = {}

    def add(self, origin: Origin, settings: Settings) -> None:
        """Override the settings so far with these."""
        if settings.keys() & LENGTHS:  # `iterations` and `epochs` are one setting, so either replaces both
            settings = {**dict.fromkeys(LENGTHS), **settings}
        self.values.update(settings)
        self.origins.update(dict.fromkeys(settings, origin))


def _network_settings(start: StartingPoint, loaded: LoadedData) -> dict[str, Any]:
    """Return the settings that the starting network brings, if there is one."""
    if not start.weights:
        return {}
    settings = {name: value for name, value in vars(loaded.sources).items() if value}
    settings["init_from"] = start.init_from
    settings["model"] = start.weights.model.layer_list
    if start.has_trained:
        settings["tta"] = start.weights.metadata.tta
        settings["precision"] = start.weights.metadata.precision
    return settings


def _require_compatible(config: Config) -> None:
    if config.split_dense and config.sync_every > 1:
        raise LenetError(
            f"{flag('split_dense', True)} cannot be combined with {flag('sync_every', config.sync_every)}, "
            f"because ranks that share a layer cannot step alone; leave out {flag('split_dense', True)}, or "
            f"give {flag('sync_every', 1)}"
        )
