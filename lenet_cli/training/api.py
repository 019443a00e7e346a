"""Training from Python."""

from typing import Any

from numpy.typing import ArrayLike

from lenet_cli.datasets.arrays import from_arrays
from lenet_cli.datasets.dataset import Data
from lenet_cli.system.errors import LenetError
from lenet_cli.training.options import SOURCES, checked
from lenet_cli.training.ranks import join_ranks
from lenet_cli.training.run import Result, run


def train(
    training: tuple[ArrayLike, ArrayLike] | None = None,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    **flags: Any,
) -> Result:
    """Do what the command does, with its flags as keywords.

    `training` and `test` are (images, labels) pairs. With either, no data is read from files.
    """
    with join_ranks().failing_together():
        pairs = {"training": training, "test": test}
        for name, pair in pairs.items():
            if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise LenetError(f"{name} is no pair; give (images, labels), or name files with keywords")
        pixel_max = checked(flags).get("pixel_max")
        first, second = (
            pair and from_arrays(*pair, f"the {name} arrays", pixel_max) for name, pair in pairs.items()
        )
        if not (first or second):
            return run(flags)
        if named := [name for name in SOURCES if flags.get(name)]:
            raise LenetError(f"arrays and {named[0]} both give the data; leave one out")
        return run(flags, arrays=Data(training=first, test=second))
