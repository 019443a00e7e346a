"""Train small convnets fast. Only the names in `__all__` are public.

This replaces `lenet.cu`, a C++ sample that trains LeNet on MNIST with cuDNN. Comments call it "the original".

`cli/` parses the flags, `config/` decides the settings, `data/` reads and splits the images, `model/` defines
the layers, `training/` runs the loop, and `backends/` computes the steps.
The *class layer* is a network's last layer, which gives a score for each class.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lenet_cli.system.errors import LenetError
from lenet_cli.system.version import VERSION

if TYPE_CHECKING:
    from lenet_cli.api.classification import Classification
    from lenet_cli.api.network import Network
    from lenet_cli.api.training import Result, train
    from lenet_cli.model.own_layers import check_layer, register_layer

__version__ = VERSION
__all__ = ["Classification", "LenetError", "Network", "Result", "check_layer", "register_layer", "train"]

_HOMES = {
    "train": "api.training",
    "Network": "api.network",
    "Classification": "api.classification",
    "Result": "api.training",
    "check_layer": "model.own_layers",
    "register_layer": "model.own_layers",
}


def __getattr__(name: str) -> Any:
    """Loads NumPy and the rest on first use, which keeps `--help` quick."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"lenet_cli.{_HOMES[name]}"), name)
