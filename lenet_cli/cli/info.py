"""`lenet-train info`: a model's shapes, cost and ops, what its weights look like, and what data holds."""

from typing import Any

import click

from lenet_cli.cli.command import Command, json_option, print_json, quiet_option, shared
from lenet_cli.cli.stored import data_flags, stored_options, stored_start
from lenet_cli.cli.terminal import printable, table
from lenet_cli.config.flags import DATA_FLAGS, SIZING, check_flags, with_preset
from lenet_cli.system.errors import LenetError

EPILOG = """\
Examples:
  lenet-train info                     The weights in this folder, or else LeNet
  lenet-train info --model=best
  lenet-train info --checkpoint=run.safetensors
  lenet-train info --data_dir=photos   Its splits, classes and unused files
"""


@click.command(cls=Command, epilog=EPILOG)
@shared("preset", "model", "precision", *DATA_FLAGS)
@stored_options
@json_option
@quiet_option
def command(json: bool | None, **flags: Any) -> None:
    """Show a model, saved weights or data. A model without weights is laid out for the data, or for MNIST."""
    from dataclasses import replace
    from pathlib import Path

    from lenet_cli.backends.cpu.backend import CpuBackend
    from lenet_cli.backends.cuda.backend import CudaBackend
    from lenet_cli.backends.matching import match_ops
    from lenet_cli.config.adaptation import fitted_model
    from lenet_cli.data.dataset import Data
    from lenet_cli.data.fitting import with_classes
    from lenet_cli.data.sources import requested_metadata
    from lenet_cli.exports.integer.plan import Plan, refusal
    from lenet_cli.exports.integer.sizes import Sizes
    from lenet_cli.storage.starting_point import StartingPoint
    from lenet_cli.storage.weight_files import is_described
    from lenet_cli.training.initial_weights import build_model
    from lenet_cli.training.summary import summarise
    from lenet_cli.transfer.pretrained import PRETRAINED

    given, start, data, about_data = with_preset(check_flags(flags)), StartingPoint(), Data(), None
    is_here = not given.keys() - {"precision"} and (is_described(Path()) or Path("conv1.bin").exists())
    if is_here or "weights_dir" in given or "checkpoint" in given:
        given = {
            name: value for name, value in given.items() if name not in (*SIZING, "model") or flags[name]
        }
        start = stored_start(given)
    sources = data_flags(given)
    metadata = requested_metadata(sources, start.metadata)
    if given.keys() & set(DATA_FLAGS) - set(SIZING):
        data, metadata, about_data = summarise(check_flags(flags), sources, start)
        given |= with_preset(about_data["recipe"])
        if not json:
            click.echo(_data_as_text(about_data) + "\n")
    if not (weights := start.network(data.shape)):
        metadata, layers = with_classes(metadata, data, None, sources, trains=True), given.get("model")
        if row := PRETRAINED.get(given.get("init_from", "")):  # with no download
            sides = metadata.shape[1:] if about_data or sources.image_size else (row.side, row.side)
            metadata, layers = replace(metadata, shape=(3, sides[0], sides[1])), layers or row.file.name
        elif not flags["model"] and given.get("preset") != "original":
            layers = fitted_model(layers, metadata.shape)
    model = weights.model if weights else build_model(layers, metadata, data)
    if flags["model"] and not model.has_layers(given["model"]):
        raise LenetError(f"--model contradicts the saved network, which is {model.layer_list}; leave it out")
    ops = {
        backend.name: {
            node.name: match.name if node is match.nodes[0] else f"in {match.nodes[0].name}"
            for match in match_ops(model, backend.patterns)
            for node in match.nodes
        }
        for backend in (CpuBackend, CudaBackend)
    }
    rows = [
        {
            "name": node.name,
            "layer": str(node.layer) + f" in {node.word}" * (node.word != node.name),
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
    sizes = None if refusal(model) else Sizes.of(Plan.of(model))
    asked = flags["precision"] or (metadata.precision if weights else given.get("precision", "float32"))
    precision = asked if asked == "float32" else CpuBackend(1, precision=asked).precision
    summary = {
        "model": model.layer_list,
        "input_shape": model.input_shape,
        "classes": model.classes,
        "parameters": model.parameter_count,
        "flops": model.flops,
        "precision": {"asked": asked, "cpu": precision, "cuda": CudaBackend.precision},
        "c_export": sizes and sizes._asdict(),
        "layers": rows,
        "tensors": tensors,
    }
    if json:
        print_json(summary | ({"data": about_data} if about_data else {}))
    else:
        click.echo(_as_text(summary) + (f"\n\nExported as C: {sizes}" if sizes else ""))


def _data_as_text(data: dict[str, Any]) -> str:
    splits = {name: data[name] for name in ("training", "validation", "test") if data[name]}
    lines = [
        f"{name.title()}: {split['images']:,} images from {split['source']}" for name, split in splits.items()
    ]
    lines += [f"Unused: {name}" for name in data["unused"]]
    names = dict.fromkeys(name for split in splits.values() for name in split["classes"])
    rows = [[name, *(f"{split['classes'].get(name, 0):,}" for split in splits.values())] for name in names]
    return "\n".join(map(printable, lines)) + "\n\n" + table([["class", *splits], *rows])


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
    if (precision := summary["precision"])["asked"] == "mixed":
        reason = "" if precision["cpu"] == "mixed" else ", which gains nothing from mixed"
        heading += f"\nPrecision: {precision['cpu']} on this processor{reason}; {precision['cuda']} on cuda"
    return "\n\n".join([heading, table(layers, left=4), *([table(tensors)] if summary["tensors"] else [])])
