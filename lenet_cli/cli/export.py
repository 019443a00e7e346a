"""`lenet-train export`: a saved network in another program's format."""

from typing import Any

import click

from lenet_cli.cli.command import Command, flag_files, option, quiet_option, shared
from lenet_cli.cli.stored import data_flags, stored_options, stored_start
from lenet_cli.cli.terminal import result_line
from lenet_cli.config.flags import DATA_FLAGS, HARDWARE, check_flags

EPILOG = """\
NAME.html is a page to draw on, which works offline. NAME.c is a whole program, with NAME_api.h.
Both compute in integers, and are calibrated on training images. NAME.h is only the weights, with
an image to test a port on. All three take the data flags.

Examples:
  lenet-train export lenet.onnx
  lenet-train export lenet.safetensors --checkpoint=run.safetensors
  lenet-train export digits.html
  lenet-train export digits.c
  lenet-train export lenet.h --int8
"""


@click.command(cls=Command, epilog=EPILOG)
@click.argument("out")
@stored_options
@option("int8", bool, "In a C header, round the weights to bytes, and print what that costs.")
@quiet_option
@shared(*DATA_FLAGS, *HARDWARE)
def command(out: str, int8: bool | None, **flags: Any) -> None:
    """Write the network to OUT, whose suffix is .onnx, .safetensors, .html, .c or .h."""
    from lenet_cli.backends.choice import Hardware
    from lenet_cli.exports.exporting import export_network
    from lenet_cli.system.paths import user_path

    given = check_flags(flags)
    _, cost, size, arithmetic = export_network(
        stored_start(given),
        user_path(out),
        data_flags(given),
        int8=bool(int8),
        hardware=Hardware.of(given),
        other_inputs=flag_files(),
    )
    if cost and cost.errors:
        click.echo(result_line(cost.errors[0], cost.images, "In float32"))
        click.echo(result_line(cost.errors[1], cost.images, f"In {arithmetic}"))
    elif cost:
        share = cost.changed / cost.images
        click.echo(f"Rounding changes {share:.2%} of the answers (used {cost.images} training images)")
    if size:
        click.echo(f"Size: {size}")
