"""Choosing the op for each layer: a back end's table of patterns, tried in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from lenet_cli.backends.buffers import Operands
from lenet_cli.model.layers import Layer
from lenet_cli.model.model import Model, Node

# One piece of work with all its arguments bound. Backend.link decides what it may be: any back end
# takes a Plain, and each adds its own kind.
Launch: TypeAlias = Any


@dataclass(frozen=True)
class Op:
    forward: list[Launch]
    backward: list[Launch] = field(default_factory=list)
    # Comes before `forward`, and needs repeating only when the parameters have changed.
    preparing: list[Launch] = field(default_factory=list)


def plain_scratch(node: Node) -> int:
    """Count the values that the layer's plain code keeps for each image, beside its input and output."""
    return node.layer.scratch(node.input_shape)


class Pattern(NamedTuple):
    """A layer of kind `first`, then any of `optional` in that order, all run by one op.

    It declines a layer that has a setting, such as a stride, which is not among its `settings`.
    """

    name: str
    bind: Callable[[Any, Operands], Op]  # takes the back end
    first: type[Layer] | tuple[type[Layer], ...]
    settings: tuple[str, ...] = ()
    optional: tuple[Layer, ...] = ()
    suits: Callable[[Node], bool] | None = None  # a further condition
    in_place: bool = False  # its dx may be its dy, which saves a trip through memory
    adds_to_dx: bool = False  # it can add to a gradient that is there, which saves another
    scratch: Callable[[Node], int] = lambda _: 0  # the further values that it keeps for each image

    def accepts(self, node: Node) -> bool:
        is_known = isinstance(node.layer, self.first) and node.layer.uses_only(*self.settings)
        return is_known and (self.suits is None or self.suits(node))


class Match(NamedTuple):
    nodes: tuple[Node, ...]
    pattern: Pattern | None  # None: the layer runs its plain code

    @property
    def name(self) -> str:
        return self.pattern.name if self.pattern else "plain"


def match_ops(model: Model, patterns: Sequence[Pattern]) -> list[Match]:
    matches = []
    remaining = list(model.nodes)
    while remaining:
        nodes = [remaining.pop(0)]
        pattern = next((p for p in patterns if p.accepts(nodes[0])), None)
        for layer in pattern.optional if pattern else ():
            if remaining and remaining[0].layer == layer and _may_join(model, nodes[-1], remaining[0]):
                nodes.append(remaining.pop(0))
        matches.append(Match(tuple(nodes), pattern))
    return matches


def _may_join(model: Model, last: Node, following: Node) -> bool:
    """An op keeps only its last output, and learns as a whole or not at all."""
    learns_alone = following.parameters and following.frozen != last.frozen
    return model.consumers(last.position) == [following] and not learns_alone
