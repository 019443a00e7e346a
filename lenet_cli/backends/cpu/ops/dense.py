"""The dense layer with ReLU fused: three matrix products.

Moving weights between cores is slow, so each product is split by units, as the update is: a thread then
keeps to its own rows of the weights. Skipping the zeros behind a ReLU does not pay. Few units are dead for a
whole batch, and a row on its own needs a load for every multiply-add.
"""

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks, zeros
from lenet_cli.backends.cpu.ops.elementwise import behind_relu, flat
from lenet_cli.backends.cpu.ops.layout import adding_up, copying
from lenet_cli.backends.cpu.ops.panels import Product, multiplying
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import ReLU


def bind(resources: Resources, site: Site) -> Op:
    (weights, bias), (batch, channels) = site.parameters, site.x.shape[:2]
    x, y, forward = flat(site.x), flat(site.y), []
    if reorders := 1 < channels < x.shape[1]:  # the weights expect channels first
        x, planes = resources.zeros(x.shape), site.x.reshape(batch, channels, -1)
        forward.append(copying(resources, planes, x.reshape(planes.shape), Role.BY_IMAGE))
    forward.append(multiplying(resources, Product(x, weights.T, y[:, None], bias=bias, relu=site.has(ReLU))))
    if site.dy is None:
        return Op(forward)

    dy, (d_weights, d_bias), width = flat(site.dy), site.gradients, 4 * resources.unit.lanes
    backward = [
        Stage(
            carry_through_relu,
            len(bias),
            (y, dy, d_bias, site.has(ReLU), width),
            Role.IN_TURN if site.has(ReLU) else Role.GRADIENT,
            width,
        ),
        multiplying(
            resources, Product(dy, x, d_weights[:, None], transposed=True), Role.GRADIENT, split_rows=True
        ),
    ]
    if site.dx is None:
        return Op(forward, backward)

    # Split by units, dx comes in parts. That pays while they are small beside the weights.
    parts = resources.tasks if 2 * batch * resources.tasks <= len(weights) else 1
    if parts == 1 and not reorders:
        return Op(forward, [*backward, multiplying(resources, Product(dy, weights, flat(site.dx)[:, None]))])
    d_parts, dx = (
        resources.zeros((parts, *x.shape)),
        site.dx.reshape(batch, channels, -1) if reorders else flat(site.dx),
    )
    backward.append(multiplying(resources, Product(dy, weights, d_parts.swapaxes(0, 1))))
    return Op(
        forward, [*backward, adding_up(resources, d_parts.reshape(parts, *dx.shape), dx, Role.BY_IMAGE)]
    )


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
