"""A kernel bound to its arguments: the CPU's kind of launch."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from lenet_cli.backends.cpu.compiler.arguments import Kernel


class Role(Enum):
    """What a stage depends on, and so how freely it can be scheduled."""

    IN_TURN = auto()  # it runs after all that comes before it, and before all that follows
    BY_IMAGE = auto()  # its items are images, and touch no other's: such stages need no barrier between them
    # These four read only the parameters and each other's results, so they can run first.
    PACKS = auto()
    MEASURES_FILTERS = auto()
    MEASURES_CHANNELS = auto()
    PREPARES = auto()
    GRADIENT = auto()  # it writes only a parameter's gradient, or shares of it, so it can wait
    TOTALS = auto()  # it adds such shares up
    UPDATES = auto()  # it needs every gradient


BEFORE_A_PASS = Role.PACKS, Role.MEASURES_FILTERS, Role.MEASURES_CHANNELS, Role.PREPARES  # in their order


@dataclass(frozen=True, eq=False)
class Stage:
    """`items` units of work, cut into pieces that threads run as `kernel(piece, *arguments)`."""

    kernel: Kernel
    items: int
    arguments: tuple[Any, ...]
    role: Role = Role.IN_TURN
    grain: int = 1  # the items that it does best together
    # If it leaves a sum for each piece, how many there are. Rounding is then the same, whoever runs which.
    shares: int = 0
    parts: int = 1  # the kernel's items in each of these, such as an image's rows
