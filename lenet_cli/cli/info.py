"""`lenet-train info`: a model's shapes, cost and ops, and what its weights look like."""

from typing import Any

import click

from lenet_cli.cli.command import Command, json_option, print_json, quiet_option, shared
from lenet_cli.cli.stored import load_stored, stored_options
from lenet_cli.cli.terminal import table
from lenet_cli.system.errors import LenetError
from lenet_cli.training.options import checked, with_preset

EPILOG = """\
Examples:
  lenet-train info                     The weights in this folder, or else LeNet
  lenet-train info --model=best
  lenet-train info --checkpoint=run.safetensors
"""


@click.command(cls=Command, epilog=EPILOG)
@shared("preset", "model")
@stored_options
@json_option
@quiet_option
def command(json: bool | None, **flags: Any) -> None:
    """Show a model or saved weights. A model without weights is laid out for MNIST."""
    from pathlib import Path

    from lenet_cli.backends.cpu.backend import CpuBackend
    from lenet_cli.backends.cuda.backend import CudaBackend
    from lenet_cli.backends.matching import match_ops
    from lenet_cli.model.model import Model
    from lenet_cli.storage.weight_files import MNIST_SHAPE, is_described

    given, weights = with_preset(checked(flags)), None
    if "weights_dir" in given or "checkpoint" in given:
        weights = load_stored(given, given.get("model", "lenet"))
    elif not given and (is_described(Path()) or Path("conv1.bin").exists()):
        weights = load_stored(given)
    model = weights.model if weights else Model.build(given.get("model", "lenet"), MNIST_SHAPE, 10)
    if "model" in given and not model.has_layers(given["model"]):
        raise LenetError(f"--model contradicts the saved network, which is {model.layer_list}; leave it out")
    ops = {
        backend.name: {
            node.name: match.name if node is match.nodes[0] else f"in {match.nodes[0].name}"
            for match in match_ops(model, backend.patterns)
            for node in match.nodes
        }
        for backend in (CpuBackend, CudaBackend)
    }
    layers = [
        {
            "name": node.name,
            "layer": str(node.layer),
            "output_shape": node.output_shape,
            "parameters": sum(slot.size for slot in node.parameters),
            "flops": node.layer.flops(node.input_shape),
            "ops": {backend: names[node.name] for backend, names in ops.items()},
        }
        for node in model.nodes
    ]
    tensors = [
        {"name": name, "shape": values.shape}
        | {
            measure: float(getattr(values.astype(float), measure)())
            for measure in ("min", "max", "mean", "std")
        }
        for name, values in (weights.tensors() if weights else {}).items()
    ]
    summary = {
        "model": model.layer_list,
        "input_shape": model.input_shape,
        "classes": model.classes,
        "parameters": model.parameter_count,
        "flops": model.flops,
        "layers": layers,
        "tensors": tensors,
    }
    if json:
        print_json(summary)
    else:
        click.echo(_as_text(summary))


def _as_text(summary: dict[str, Any]) -> str:
    def sides(shape: tuple[int, ...]) -> str:
        return "x".join(map(str, shape))

    layers = [["name", "layer", "cpu op", "cuda op", "output", "parameters", "FLOPs"]] + [
        [
            *(row["name"], row["layer"], *row["ops"].values(), sides(row["output_shape"])),
            *(f"{row['parameters']:,}", f"{row['flops']:,}"),
        ]
        for row in summary["layers"]
    ]
    tensors = [["tensor", "shape", "min", "max", "mean", "deviation"]] + [
        [row["name"], sides(row["shape"]), *(f"{row[key]:.4g}" for key in ("min", "max", "mean", "std"))]
        for row in summary["tensors"]
    ]
    heading = (
        f"{summary['model']}\nInput {sides(summary['input_shape'])}, {summary['classes']} classes, "
        f"{summary['parameters']:,} parameters, {summary['flops']:,} FLOPs to classify an image"
    )
    return "\n\n".join([heading, table(layers, left=4), *([table(tensors)] if summary["tensors"] else [])])
