"""The dense layer with ReLU fused: three matrix products.

Where it pays to prepare the weights, as in mixed precision, it works as a 1x1 convolution does. Otherwise,
since moving weights between cores is slow, each product is split by units, as the update is: a thread then
keeps to its own rows of the weights. Skipping the zeros behind a ReLU does not pay. Few units are dead for a
whole batch, and a row on its own needs a load for every multiply-add.
"""

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks, zeros
from lenet_cli.backends.cpu.ops.elementwise import behind_relu, flat
from lenet_cli.backends.cpu.ops.layout import adding_up, copying
from lenet_cli.backends.cpu.ops.pairs import if_pairs_pay
from lenet_cli.backends.cpu.ops.panels import Product, multiplying
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.ops.rows import Finish, carrying_back, multiplying_rows
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import ReLU

MANY_IMAGES = 48  # for each task, from which it pays to round the weights in every step
FEW_IMAGES = 8  # up to which packing the weights for each batch would take longer than the product


def bind(resources: Resources, operands: Operands) -> Op:
    (weights, bias), relu = operands.parameters, operands.has(ReLU)
    x, y, forward = flat(operands.x), flat(operands.y), []
    if _needs_reordering(operands):
        x, planes = resources.zeros(x.shape), _planes(operands.x)
        forward.append(copying(resources, planes, x.reshape(planes.shape), Role.BY_IMAGE))
    if _preparing_pays(resources, operands):
        finish = Finish(y, bias, relu)
        forward += multiplying_rows(resources, x, weights.T, finish)
        return Op(forward, [] if operands.dy is None else _back_by_rows(resources, operands, x, finish))
    forward.append(multiplying(resources, Product(x, weights.T, y[:, None], bias=bias, relu=relu)))
    if operands.dy is None:
        return Op(forward)

    dy, (d_weights, d_bias), width = flat(operands.dy), operands.gradients, 4 * resources.unit.lanes
    role = Role.IN_TURN if relu else Role.GRADIENT
    to_weights = Product(dy, x, d_weights[:, None], transposed=True)
    backward = [
        Stage(carry_through_relu, len(bias), (y, dy, d_bias, relu, width), role, width),
        multiplying(resources, to_weights, Role.GRADIENT, split_rows=True),
    ]
    return Op(forward, backward if operands.dx is None else backward + _to_inputs(resources, operands))


def _preparing_pays(resources: Resources, operands: Operands) -> bool:
    """Tell whether to make a copy of the weights that is ready for products."""
    is_paired = if_pairs_pay(resources, *operands.parameters[0].shape).mixed
    if operands.training:
        return is_paired and resources.batch >= MANY_IMAGES * resources.tasks
    return is_paired or resources.batch <= FEW_IMAGES


def _back_by_rows(resources: Resources, operands: Operands, x: Floats, finish: Finish) -> list[Stage]:
    stages, d_sums = carrying_back(resources, x, finish, flat(operands.dy), None, operands.gradients)
    if operands.dx is None:
        return stages
    dx, reordering = flat(operands.dx), []
    if _needs_reordering(operands):
        dx, planes = resources.zeros(dx.shape), _planes(operands.dx)
        reordering.append(copying(resources, dx.reshape(planes.shape), planes, Role.BY_IMAGE))
    return stages + multiplying_rows(resources, d_sums, operands.parameters[0], Finish(dx)) + reordering


def _planes(activation: Floats) -> Floats:
    """Return the view (images, channels, places), which is the order of the weights."""
    return activation.reshape(*activation.shape[:2], -1)


def _needs_reordering(operands: Operands) -> bool:
    """Activations lie channels-last, and the weights expect channels first."""
    channels, rows, columns = operands.nodes[0].input_shape
    return channels > 1 and rows * columns > 1


def _to_inputs(resources: Resources, operands: Operands) -> list[Stage]:
    """Split by units, dx comes in parts. That pays while they are small beside the weights."""
    weights, dy, dx = operands.parameters[0], flat(operands.dy), flat(operands.dx)
    count = resources.tasks if 2 * resources.batch * resources.tasks <= len(weights) else 1
    if count == 1 and not _needs_reordering(operands):
        return [multiplying(resources, Product(dy, weights, dx[:, None]))]
    parts = resources.zeros((count, *dx.shape))
    total = _planes(operands.dx) if _needs_reordering(operands) else dx
    return [
        multiplying(resources, Product(dy, weights, parts.swapaxes(0, 1))),
        adding_up(resources, parts.reshape(count, *total.shape), total, Role.BY_IMAGE),
    ]


def carry_through_relu(piece: Piece, y: Floats, dy: Floats, d_bias: Floats, relu: bool, width: int) -> None:
    """Change `dy` in place, and sum it over the images. It is (images, units), and the items are units."""
    for part in blocks(dy.shape[1], width):
        if piece.first <= part.start < piece.last:
            total = zeros(d_bias[part].shape)
            for image in range(len(dy)):
                gradient = behind_relu(dy[image, part], y[image, part], relu)
                total += gradient
                if relu:
                    dy[image, part] = gradient
            d_bias[part] = total
