"""Named sets of flags. docs/presets.md says how their values were chosen.

A preset that has both `iterations` and `epochs` runs for whichever is longer. A setting that it lacks has
its default from `config/flags.py`. If the user names no preset, `config/recipes.py` chooses one.
"""

from collections.abc import Mapping
from typing import Any

_FAST = {
    "epochs": 1.0,
    "iterations": 500,
    "shuffle": True,
    "init": "fan_in",
    "optimizer": "adamw",
    "learning_rate": 3e-3,
    "beta1": 0.85,
    "beta2": 0.98,
    "weight_decay": 0.05,
    "lr_policy": "linear",
    "warmup": 0.1,
    "label_smoothing": 0.1,
}


def _three_blocks(activation: str, *widths: int) -> str:
    """Return the layer list of a CIFAR network. Its three blocks take 32x32 down to 3x3."""
    blocks = (f"conv{n}x3same,pool2,bn,{activation},conv{n}x3same,bn,{activation}" for n in widths)
    return f"whiten2,{activation},{','.join(blocks)},pool3s2"


_CIFAR = {
    "model": _three_blocks("relu", 32, 64, 64),
    "image_size": "32",
    "epochs": 4.0,
    "iterations": 2000,
    "batch_size": 100,
    "shuffle": True,
    "flip": True,
    "shift": 1,
    "init": "identity",
    "optimizer": "adamw",
    "learning_rate": 0.006,
    "bias_lr_mult": 3.0,
    "beta1": 0.85,
    "beta2": 0.98,
    "weight_decay": 0.05,
    "lr_policy": "linear",
    "warmup": 0.15,
    "label_smoothing": 0.2,
    "tta": True,
    "precision": "mixed",
}
_CIFAR_BEST = {
    "model": _three_blocks("gelu", 64, 128, 128),
    "iterations": 9000,
    "shift": 3,
    "cutout": 6,
    "bias_lr_mult": 4.0,
    "beta2": 0.99,
    "weight_decay": 0.06,
    "decay_all": False,
    "ema": 0.995,
}
_TINY = {
    "model": "conv12x5,pool2,bn,relu,conv24x3,pool2,bn,relu,"
    "conv20x3same,bn,relu,conv18x3,bn,relu,conv18x3,bn,relu,gap",
    "epochs": 190.0,
    "iterations": 2000,
    "learning_rate": 0.012,
    "augment": True,
    "augment_strength": 0.8,
}
_CAMERA = {
    "model": "conv16x3s2same,pool2,bn,relu,conv32x3same,pool2,bn,relu,conv48x3same,pool2,bn,relu,"
    "conv64x3same,pool3,bn,relu,gap",
    "image_size": "96",
    "fit": "crop",
    "epochs": 60.0,
    "iterations": 4000,
    "batch_size": 32,
    "learning_rate": 0.012,
    "weight_decay": 0.2,
    "flip": True,
    "shift": 16,
    "cutout": 32,
    "jitter": 0.2,
}
_SMALL = {
    "model": "normalise,conv32x3same,pool2,bn,relu,conv64x3same,pool2,bn,relu,conv64x3same,pool2,bn,relu,"
    "dense128,bn,relu",
    "epochs": 15.0,
    "iterations": 1500,
    "batch_size": 32,
    "augment": True,
    "jitter": 0.3,
    "precision": "mixed",
}
_PHOTOS = {
    "init_from": "resnet18",
    "freeze": "all",
    "precision": "mixed",
    "ridge": True,
    # The rest is for a run whose flags ask for steps.
    "epochs": 16.0,
    "iterations": 300,
    "batch_size": 32,
    "shuffle": True,
    "optimizer": "adamw",
    "learning_rate": 0.01,
    "weight_decay": 0.05,
    "lr_policy": "linear",
    "warmup": 0.1,
}
_FINETUNE = {
    "epochs": 3.0,
    "iterations": 200,
    "batch_size": 32,
    "shuffle": True,
    "optimizer": "adamw",
    "learning_rate": 1e-3,
    "weight_decay": 0.05,
    "lr_policy": "linear",
    "warmup": 0.1,
    "label_smoothing": 0.1,
}

PRESETS: dict[str, dict[str, Any]] = {
    # lenet.cu's job. Its other settings are the defaults, and `config/original.py` has its quirks.
    "original": {"init": "original"},
    "fast": _FAST,
    "sprint": {
        "model": "conv16x4,pool2,bn,relu,conv32x5,pool2,bn,relu,dense96,bn,relu",
        "iterations": 560,
        "batch_size": 48,
        "shuffle": True,
        "init": "fan_in",
        "optimizer": "adamw",
        "learning_rate": 0.015,
        "beta1": 0.7,
        "beta2": 0.92,
        "weight_decay": 0.02,
        "lr_policy": "linear",
        "warmup": 0.08,
        "label_smoothing": 0.18,
    },
    # The solver of Caffe's MNIST example. Its rate and its inv policy are our defaults already.
    "caffe": {
        "iterations": 10000,
        "init": "xavier",
        "momentum": 0.9,
        "weight_decay": 5e-4,
        "bias_lr_mult": 2.0,
    },
    "best": _FAST
    | {
        "model": "best",
        "epochs": 50.0,
        "iterations": 2000,
        "augment": True,
        "augment_strength": 1.3,
        "precision": "mixed",
    },
    "small": _FAST | _SMALL,
    "tiny": _FAST | _TINY,
    "camera": _FAST | _CAMERA,
    "photos": _PHOTOS,
    "photos_best": _PHOTOS | {"init_from": "convnext_tiny"},
    "photos_small": _PHOTOS | {"init_from": "mobilenetv4_small"},
    "symbols": _PHOTOS | {"init_from": "convnext_symbols"},
    "finetune": _FINETUNE,
    "cifar": _CIFAR,
    "cifar_best": _CIFAR | _CIFAR_BEST,
}
# These reproduce other programs, whose runs last for a number of steps whatever the batch size.
LENGTH_IN_STEPS = "original", "caffe"

# The settings, such as the learning rate, that `--optimizer` brings when it replaces a preset's optimizer.
OPTIMIZER_SETTINGS: dict[str, dict[str, float]] = {
    "sgd": {"learning_rate": 0.1, "momentum": 0.9, "weight_decay": 5e-4},
    "adam": {"learning_rate": 0.003, "momentum": 0.0, "weight_decay": 0.0},
    "adamw": {"learning_rate": 0.003, "momentum": 0.0, "weight_decay": 0.05},
}


def preset_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of the preset that these flags name. They are empty if the flags name none."""
    return PRESETS.get(flags.get("preset", ""), {})
