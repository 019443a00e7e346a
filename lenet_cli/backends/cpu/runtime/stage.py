"""A kernel bound to its arguments: the CPU's kind of launch."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from lenet_cli.backends.cpu.compiler.arguments import Kernel


class Role(Enum):
    """What a stage depends on, and so how freely it can be scheduled."""

    IN_TURN = auto()  # it runs after all that comes before it, and before all that follows
    BY_IMAGE = auto()  # its items are images, and touch no other's: such stages need no barrier between them
    PREPARES = auto()  # it reads only the parameters, so it can run first
    GRADIENT = auto()  # it writes only a parameter's gradient, or shares of it, so it can wait
    TOTALS = auto()  # it adds such shares up
    UPDATES = auto()  # it needs every gradient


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
