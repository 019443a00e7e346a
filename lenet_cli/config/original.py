"""The quirks of the `original` preset, which keeps the results and the output of lenet.cu."""

from lenet_cli.config.flags import TRAINING_FLAGS, Config, Settings
from lenet_cli.model.layer_list import DEFAULT_MODEL, parse_layers

ORIGINAL = "original"
_FLAGS_OF_LENET_CU = {
    "iterations",
    "batch_size",
    "random_seed",
    "learning_rate",
    "lr_gamma",
    "lr_power",
    "pretrained",
}


def suits_original_init(settings: Settings) -> bool:
    """Tell whether the model is LeNet. Other models do not learn from lenet.cu's small initial weights."""
    return parse_layers(settings.get("model") or DEFAULT_MODEL) == parse_layers(DEFAULT_MODEL)


def is_original_job(settings: Settings) -> bool:
    """Tell whether lenet.cu could do this run, which must then print the same lines as lenet.cu.

    A setting that is absent counts as having lenet.cu's value.
    """
    if settings.get("preset") != ORIGINAL or settings.get("resume") or not suits_original_init(settings):
        return False
    usual = Config(preset=ORIGINAL, init=ORIGINAL).values()
    other_flags = {*TRAINING_FLAGS} - {*_FLAGS_OF_LENET_CU, "model"}
    return all(settings[name] == usual[name] for name in other_flags if name in settings)
