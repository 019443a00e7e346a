"""Every flag of a run, once: its name, default, range and help. The API takes the same names as keywords.

This imports nothing heavy, so that `--help` is quick.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeAlias

from lenet_cli.config.presets import PRESETS
from lenet_cli.config.validation import Flag
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag, where_listed
from lenet_cli.system.guessing import likeliest
from lenet_cli.system.paths import user_path

DATA, MODEL, SOLVER, OUTPUT, DEVICE = "Data", "Model", "Training", "Results", "Hardware"
AUGMENTING, OPTIMIZER = "Augmentation", "Optimizer and schedule"

Settings: TypeAlias = Mapping[str, Any]  # values by the names of their flags
# The layer that a setting came from. `config/resolve.py` describes them.
Origin: TypeAlias = Literal["default", "preset", "network", "checkpoint", "implied", "data", "flag"]


def _flag(default: Any, group: str, help: str, kind: type | None = None, **limits: Any) -> Any:
    """Return a field of `Config` that is a flag. `kind` is needed only if the default has another type."""
    return field(default=default, metadata={"flag": Flag(group, kind or type(default), help, **limits)})


def _text(group: str, help: str, metavar: str = "PATH") -> Any:
    """Return a field for a flag that takes text and has no default."""
    return _flag(None, group, help, str, metavar=metavar)


@dataclass(frozen=True)
class Config:
    """The settings of one run. `resolve_config` makes it, and nothing changes it afterwards."""

    train_images: str | None = _text(DATA, "Training images: IDX, CSV, NumPy, a folder or an archive.")
    train_labels: str | None = _text(DATA, "Training labels, if they do not come with the images.")
    test_images: str | None = _text(DATA, "Test images, in the same formats.")
    test_labels: str | None = _text(DATA, "Test labels, if they do not come with the images.")
    data_dir: str | None = _text(
        DATA, "Your images: a folder or archive with a folder for each class, or data files.", "DIR"
    )
    dataset: str | None = _flag(
        None, DATA, "A known set, fetched once.", str, choices=("mnist", "fashion", "kmnist", "cifar10")
    )
    label_pattern: str | None = _text(DATA, "Finds each picture's label in its file's name.", "REGEX")
    label_column: str | None = _text(DATA, "A table's label, by its name or its number from 1.", "COLUMN")
    group_by: str | None = _text(
        DATA, "A column, or a pattern in the path, that names each patient or video.", "WHAT"
    )
    exclude: str | None = _text(DATA, "Files and folders to leave out: docs,*_mask.png.", "NAMES")
    encoding: str | None = _text(DATA, "The code page of lists and of names in a zip, if not UTF-8.", "NAME")
    class_names: str | None = _text(DATA, "Names for the classes 0, 1, ...: cat,dog or a file.", "NAMES")
    pixel_max: int | None = _flag(None, DATA, "The stored value that means white, such as 16.", int, least=1)
    image_size: str | None = _text(DATA, "Resize the images: 64, or height by width as in 48x64.", "SIZE")
    fit: str | None = _flag(
        None, DATA, "How to resize an image of other proportions.", str, choices=("stretch", "crop", "pad")
    )

    preset: str | None = _flag(
        None, MODEL, "A recipe, whose flags any flag overrides.", str, choices=(*PRESETS,)
    )
    model: str | None = _flag(
        None,
        MODEL,
        "lenet (the default), lenet5, mlp, lstm, best, resnet18, convnext_tiny, mobilenetv4_small, "
        "or a list: conv8x5,pool2",
        str,
    )
    init: str = _flag(
        "he",
        MODEL,
        "Initial weights; on IDX files, lenet gets original.",
        choices=("original", "fan_in", "xavier", "he", "identity"),
    )
    pretrained: bool = _flag(False, MODEL, "Start from the weights in --weights_dir.")
    init_from: str | None = _text(
        MODEL,
        "Start from a saved network, or from resnet18, convnext_tiny, convnext_symbols or mobilenetv4_small; "
        "classes may differ.",
    )
    freeze: str | None = _text(
        MODEL, "Leave this layer and all before it as they are; or all, or none.", "LAYER"
    )

    ridge: bool = _flag(
        False, SOLVER, "After --freeze=all, solve for the last layer instead of taking steps."
    )
    cross_validate: bool = _flag(True, SOLVER, "With --ridge and no test set, score every image by folds.")
    # A preset may set both lengths. The run then takes the longer.
    iterations: int | None = _flag(1000, SOLVER, "Training steps; 0 only evaluates.", least=0)
    epochs: float | None = _flag(None, SOLVER, "Passes over the data, instead of steps.", float, least=0)
    batch_size: int = _flag(64, SOLVER, "Images in a step.", least=1)
    random_seed: int = _flag(-1, SOLVER, "Negative: choose one, and say which.")
    shuffle: bool = _flag(False, SOLVER, "Take the images in a new order each epoch.")
    augment: bool = _flag(False, AUGMENTING, "Distort each training image, affinely and elastically.")
    augment_strength: float = _flag(1.0, AUGMENTING, "Multiplies every distortion.", least=0, below=10)
    flip: bool = _flag(False, AUGMENTING, "Mirror each training image, in every other epoch.")
    shift: int = _flag(0, AUGMENTING, "Move each by up to this many pixels.", least=0)
    cutout: int = _flag(0, AUGMENTING, "Hide a square of this side in each.", least=0)
    jitter: float = _flag(
        0.0, AUGMENTING, "Change brightness and contrast by up to this share.", least=0, below=1
    )
    balance: bool = _flag(False, SOLVER, "Draw every class equally often, shuffled.")
    validation: float = _flag(
        0, SOLVER, "Hold out about this many training images, or a share: 0.1.", float, least=0
    )
    train_size: int | None = _flag(
        None, SOLVER, "Train on about this many images, for a learning curve.", int, least=1
    )
    keep_best: bool = _flag(False, SOLVER, "End with the weights that had the lowest validation error.")
    patience: int = _flag(
        0, SOLVER, "Stop after this many validations with no lower error, and keep the best.", least=0
    )
    # Most presets replace these defaults. `training/schedule.py` says how the rate of each step is decided.
    learning_rate: float = _flag(0.01, OPTIMIZER, "The base learning rate.", least=0)
    lr_policy: str = _flag(
        "inv", OPTIMIZER, "How the rate falls.", choices=("inv", "constant", "step", "cosine", "linear")
    )
    lr_gamma: float = _flag(0.0001, OPTIMIZER, "inv: rate * (1 + gamma * step) ^ -power.", least=0)
    lr_power: float = _flag(0.75, OPTIMIZER, "inv: the power.")
    lr_stages: int = _flag(3, OPTIMIZER, "step: the number of equal stages in the run.", least=1)
    lr_factor: float = _flag(0.1, OPTIMIZER, "step: multiplies the rate after each stage.", least=0)
    warmup: float = _flag(0.0, OPTIMIZER, "The share of the run in which the rate rises.", least=0, below=1)
    optimizer: Literal["sgd", "adam", "adamw"] = _flag(
        "sgd", OPTIMIZER, "The update rule.", choices=("sgd", "adam", "adamw")
    )
    momentum: float = _flag(0.0, OPTIMIZER, "sgd: momentum.", least=0, below=1)
    nesterov: bool = _flag(False, OPTIMIZER, "sgd: Nesterov's form of momentum.")
    beta1: float = _flag(0.9, OPTIMIZER, "adam, adamw: decay of the mean gradient.", least=0, below=1)
    beta2: float = _flag(0.999, OPTIMIZER, "adam, adamw: decay of its mean square.", least=0, below=1)
    weight_decay: float = _flag(0.0, OPTIMIZER, "An L2 penalty; with adamw, decoupled decay.", least=0)
    decay_all: bool = _flag(True, OPTIMIZER, "Decay biases and batch norm's scales too.")
    bias_lr_mult: float = _flag(1.0, OPTIMIZER, "Multiplies the rate of biases.", least=0)
    clip_norm: float = _flag(0.0, OPTIMIZER, "The longest gradient allowed; 0 is no limit.", least=0)
    ema: float = _flag(
        0.0, SOLVER, "End with the weights' moving average, of this decay: 0.99.", least=0, below=1
    )
    loss: Literal["cross_entropy", "mse"] = _flag(
        "cross_entropy", SOLVER, "What is minimised.", choices=("cross_entropy", "mse")
    )
    label_smoothing: float = _flag(0.0, SOLVER, "The target's share for all classes.", least=0, below=1)
    precision: Literal["float32", "mixed"] = _flag(
        "float32",
        SOLVER,
        "mixed takes wide layers' products in 16 bits. It is stored.",
        choices=("float32", "mixed"),
    )

    classify: int = _flag(-1, OUTPUT, "Test images to classify; negative is all.")
    tta: bool = _flag(False, OUTPUT, "Average over shifted and, after --flip, mirrored views. It is stored.")
    save_data: bool = _flag(False, OUTPUT, "Save the weights to --weights_dir.")
    weights_dir: str = _flag(".", OUTPUT, "The folder of the .bin files.", metavar="DIR")
    checkpoint: str | None = _text(OUTPUT, "Keep the whole state of the run here.", "FILE")
    checkpoint_every: int = _flag(1000, OUTPUT, "Steps between checkpoints.", least=1)
    resume: str | None = _text(OUTPUT, "Continue from a checkpoint, and keep writing to it.", "FILE")
    validate_every: int | None = _flag(None, OUTPUT, "Steps between validations; one epoch.", int, least=1)
    log: str | None = _text(OUTPUT, "Write each step's losses, errors and rate as CSV.", "FILE")

    backend: str = _flag("auto", DEVICE, "What computes.", choices=("auto", "cuda", "cpu", "reference"))
    gpu: int | None = _flag(None, DEVICE, "The GPU to use. Giving it rules out the CPU.", int)
    threads: int | None = _flag(None, DEVICE, "CPU threads; all usable cores.", int, least=1, most=1024)
    sync_every: int = _flag(1, DEVICE, "MPI: average the weights after this many lone steps.", least=1)
    split_dense: bool = _flag(False, DEVICE, "MPI: split large dense layers across the ranks, to send less.")

    origins: Mapping[str, Origin] = field(default_factory=dict, compare=False, repr=False)

    def origin(self, name: str) -> Origin:
        """Return the layer that a setting came from. It is "flag" if the user gave the setting."""
        return self.origins.get(name, "default")

    def values(self) -> dict[str, Any]:
        """Return every setting by the name of its flag."""
        return {name: getattr(self, name) for name in FLAGS}

    @property
    def augments(self) -> bool:
        """Tell whether the training images get any kind of augmentation."""
        return any((self.augment, self.flip, self.shift, self.cutout, self.jitter))

    @property
    def freezes(self) -> bool:
        """Tell whether any layer is frozen."""
        return self.freeze not in (None, "none")


FLAGS: dict[str, Flag] = {each.name: each.metadata["flag"] for each in fields(Config) if each.metadata}


def _in_groups(*groups: str) -> tuple[str, ...]:
    return tuple(name for name, each in FLAGS.items() if each.group in groups)


DATA_FLAGS = _in_groups(DATA)
SOURCES = DATA_FLAGS[: DATA_FLAGS.index("dataset") + 1]  # the flags that say where the data is
# These decide the weights. A checkpoint stores them, and a resumed run cannot change them.
TRAINING_FLAGS = _in_groups(MODEL, SOLVER, AUGMENTING, OPTIMIZER)
INTERVALS = "checkpoint_every", "validate_every", "sync_every"
# A checkpoint never stores a path that a run writes to.
CHECKPOINT_FLAGS = (*TRAINING_FLAGS, *DATA_FLAGS, "classify", "tta", *INTERVALS)
LENGTHS = "iterations", "epochs"
SIZING = "image_size", "fit"
HARDWARE = "backend", "gpu", "threads"


def check_flags(given: Settings) -> dict[str, Any]:
    """Return the flags that were given, each of its own type and in its range. None means "not given"."""
    for name in given:
        if name not in FLAGS:
            guess = likeliest(name, FLAGS)
            advice = f"try {guess}" if guess else where_listed()
            raise LenetError(f"unknown option {name!r}; {advice}")
    flags = {name: FLAGS[name].check(name, value) for name, value in given.items() if value is not None}
    if all(name in flags for name in LENGTHS):
        raise LenetError(
            f"{flag('iterations')} and {flag('epochs')} both give the length of the run; leave one out"
        )
    _refuse_whole_paths(flags.get("exclude", ""))
    return flags


def _refuse_whole_paths(patterns: str) -> None:
    """Refuse an absolute path in `--exclude`, which matches only names inside the data."""
    for pattern in patterns.split(","):
        path = user_path(pattern) if pattern.startswith("~/") else Path(pattern)
        if path.is_absolute() and len(path.parts) > 2 and os.path.isdir(path.parent):  # noqa: PTH112
            raise LenetError(
                f"{flag('exclude', pattern)} is a whole path; "
                f"give its name inside the data, as in {flag('exclude', path.name)}"
            )


def asks_to_train(settings: Settings) -> bool:
    """Tell whether a run with these settings trains. Only a length of 0 says that it does not."""
    return all(settings.get(name) != 0 for name in LENGTHS)
