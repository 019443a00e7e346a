"""How flags depend on each other: the settings that a flag brings along, and the flags without effect."""

from typing import Any

from lenet_cli.config.flags import FLAGS, LENGTHS, MODEL, TRAINING_FLAGS, Config, Settings
from lenet_cli.config.original import ORIGINAL, suits_original_init
from lenet_cli.config.presets import LENGTH_IN_STEPS, OPTIMIZER_SETTINGS
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_FOR_BOTH_SOLVERS = (
    "ridge",
    "cross_validate",
    "random_seed",
    "precision",
    "balance",
    "validation",
    "train_size",
)
# The flags that ridge regression cannot follow.
FOR_GRADIENT_DESCENT = [
    name for name in TRAINING_FLAGS if FLAGS[name].group != MODEL and name not in _FOR_BOTH_SOLVERS
]


def implied_by_flags(flags: Settings, lower: Settings) -> dict[str, Any]:
    """Return the settings that follow from the flags. `lower` holds what the earlier levels have set."""
    wanted = {**lower, **flags}
    implied: dict[str, Any] = {}
    if wanted["optimizer"] != lower["optimizer"]:
        # The preset's learning rate would not suit another optimizer.
        implied |= OPTIMIZER_SETTINGS[wanted["optimizer"]]
    if wanted["batch_size"] != lower["batch_size"] and lower["preset"] not in LENGTH_IN_STEPS:
        # The run sees as many images as it would with the preset's batch size.
        images_seen = lower["iterations"] * lower["batch_size"]
        implied["iterations"] = max(1, round(images_seen / wanted["batch_size"]))
        implied["epochs"] = lower["epochs"]
    if lower["init"] == ORIGINAL and not suits_original_init(wanted):
        implied["init"] = Config.init
    if wanted["patience"]:
        implied["keep_best"] = True
    if lower["ridge"] and (wanted["freeze"] != "all" or _asking_for_steps(flags, lower)):
        implied["ridge"] = False
    return implied


def require_ridge_allowed(flags: Settings, lower: Settings) -> None:
    """Refuse `--ridge` beside settings that only gradient descent can follow."""
    if not flags.get("ridge"):
        return
    problem = f"{flag('ridge', True)} takes no steps, and changes only the last layer"
    if flags.get("freeze", lower["freeze"]) != "all":
        raise LenetError(f"{problem}; give {flag('freeze', 'all')}")
    # Turning off what a preset's steps would do changes nothing for ridge regression.
    for name in _asking_for_steps(flags, lower):
        if flags[name] or name in LENGTHS:
            raise LenetError(f"{problem}; leave out {flag(name)}")


def _asking_for_steps(flags: Settings, lower: Settings) -> list[str]:
    """List the flags that give a length, or that change a setting of gradient descent."""
    given = [name for name in FOR_GRADIENT_DESCENT if name in flags]
    return [name for name in given if name in LENGTHS or flags[name] != lower[name]]


def idle_flags(config: Config, *, validates: bool, is_new: bool) -> list[str]:
    """Return a warning for each flag that the user gave, and that has no effect with the other settings."""
    is_sgd = config.optimizer == "sgd"
    # Each row has some flags, what they need in words, and whether they have it.
    requirements = [
        (("init",), "a new network", is_new or config.resume),
        (("lr_gamma", "lr_power"), flag("lr_policy", "inv"), config.lr_policy == "inv"),
        (("lr_stages", "lr_factor"), flag("lr_policy", "step"), config.lr_policy == "step"),
        (("momentum",), flag("optimizer", "sgd"), is_sgd),
        (("nesterov",), f"{flag('optimizer', 'sgd')} and {flag('momentum')}", is_sgd and config.momentum),
        (("beta1", "beta2"), f"{flag('optimizer', 'adam')} or adamw", not is_sgd),
        (("augment_strength",), flag("augment"), config.augment),
        (("validate_every",), flag("validation"), validates),
        (("log", "validate_every", "checkpoint_every"), flag("ridge", False), not config.ridge),
        (("cross_validate",), flag("ridge", True), config.ridge),
        (("checkpoint_every",), flag("checkpoint"), config.checkpoint),
    ]
    turned_on = {name for name in FLAGS if config.origin(name) == "flag" and getattr(config, name)}
    warnings = []
    for names, requirement, is_met in requirements:
        if not is_met:
            idle = [name for name in names if name in turned_on]
            warnings += [f"{flag(name)} has no effect without {requirement}" for name in idle]
    return warnings
