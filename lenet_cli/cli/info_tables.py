"""What `info` says of a model and of a run, as JSON values and as text."""

from typing import Any

from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.backends.matching import match_ops
from lenet_cli.cli.terminal import printable, table
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.names import listed
from lenet_cli.exports.integer import plan as integer
from lenet_cli.exports.integer.sizes import Sizes
from lenet_cli.model.metadata import Precision
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights
from lenet_cli.training.plan import Plan

_MEASURES = "min", "max", "mean", "std"
_MOST_UNUSED = 20  # the text names this many unused files and folders; the JSON has all


def about_model(weights: Weights, precision: Precision, *, has_values: bool) -> dict[str, Any]:
    """Describe the model and, if it `has_values` worth showing, its tensors."""
    model = weights.model
    on_cpu = precision if precision == "float32" else CpuBackend(1, precision=precision).precision
    return {
        "model": model.layer_list,
        "input_shape": model.input_shape,
        "classes": model.classes,
        "parameters": model.parameter_count,
        "flops": model.flops,
        "precision": {"asked": precision, "cpu": on_cpu, "cuda": CudaBackend.precision},
        "c_export": None if integer.refusal(model) else Sizes.of(integer.IntegerPlan.of(model))._asdict(),
        "layers": _about_layers(model),
        "tensors": _about_tensors(weights) if has_values else [],
    }


def about_run(plan: Plan) -> dict[str, Any]:
    """Describe a run: its flags as it would use them, the layer that each came from, and its data."""
    flags = plan.flags()
    about: dict[str, Any] = {
        "flags": flags,
        "origins": {name: plan.config.origin(name) for name in flags},
    }
    if any(plan.data):
        about |= {"iterations": plan.iterations, "data": about_data(plan)}
    return about


def about_data(plan: Plan) -> dict[str, Any]:
    """Describe a run's splits, its unused files, and the recipe that was chosen for the data."""
    splits = {
        name: _about_split(dataset) if dataset else None for name, dataset in plan.data._asdict().items()
    }
    chosen = plan.recipe.flags if plan.recipe.reason and plan.trains else {}
    return splits | {"unused": plan.layout.unused(), "recipe": chosen, "rival": plan.recipe.rival}


def as_text(model: dict[str, Any], data: dict[str, Any] | None, training: list[str]) -> str:
    """Format the results of `about_model` and `about_data`, with the `training` lines between them."""
    parts = _data_as_text(data) if data else []
    if training:
        parts.append("\n".join(map(printable, training)))
    parts += _model_as_text(model)
    return "\n\n".join(parts)


def _about_split(dataset: Dataset) -> dict[str, Any]:
    classes = {dataset.class_name(label): count for label, count in dataset.class_counts().items()}
    return {"source": dataset.source, "images": len(dataset), "shape": dataset.shape, "classes": classes}


def _op_names(model: Model, backend: type[CpuBackend | CudaBackend]) -> dict[str, str]:
    """Name the op that runs each node. A node that is fused into an earlier one is "in" that node."""
    names = {}
    for match in match_ops(model, backend.patterns):
        first, *fused = match.nodes
        names[first.name] = match.name
        for node in fused:
            names[node.name] = f"in {first.name}"
    return names


def _about_layers(model: Model) -> list[dict[str, Any]]:
    ops = {backend.name: _op_names(model, backend) for backend in (CpuBackend, CudaBackend)}
    return [
        {
            "name": node.name,
            "layer": str(node.layer) if node.word == node.name else f"{node.layer} in {node.word}",
            "output_shape": node.output_shape,
            "parameters": sum(slot.size for slot in node.parameters),
            "flops": node.layer.flops(node.input_shape),
            "ops": {backend: names[node.name] for backend, names in ops.items()},
        }
        for node in model.nodes
    ]


def _about_tensors(weights: Weights) -> list[dict[str, Any]]:
    rows = []
    for name, tensor in weights.tensors().items():
        values = tensor.astype(float)
        measures = {measure: float(getattr(values, measure)()) for measure in _MEASURES}
        rows.append({"name": name, "shape": tensor.shape, **measures})
    return rows


def _data_as_text(data: dict[str, Any]) -> list[str]:
    """Return the classes with their counts, then what was left unused, and then where each split is."""
    splits = {name: data[name] for name in ("training", "validation", "test") if data[name]}
    names = dict.fromkeys(name for split in splits.values() for name in split["classes"])
    rows = [[name, *(f"{split['classes'].get(name, 0):,}" for split in splits.values())] for name in names]
    lines = [f"Unused: {listed(data['unused'], _MOST_UNUSED)}"] if data["unused"] else []
    for name, split in splits.items():
        lines.append(f"{name.title()} data: {split['images']:,} images from {split['source']}")
    return [table([["class", *splits], *rows]), "\n".join(map(printable, lines))]


def _model_as_text(model: dict[str, Any]) -> list[str]:
    heading = (
        f"{model['model']}\nInput {_sides(model['input_shape'])}, {model['classes']} classes, "
        f"{model['parameters']:,} parameters, {model['flops']:,} FLOPs to classify an image"
    )
    precision = model["precision"]
    if precision["asked"] == "mixed":
        reason = "" if precision["cpu"] == "mixed" else ", which gains nothing from mixed"
        heading += f"\nPrecision: {precision['cpu']} on this processor{reason}; {precision['cuda']} on cuda"

    layers = [["name", "layer", "cpu op", "cuda op", "output", "parameters", "FLOPs"]]
    for row in model["layers"]:
        sizes = _sides(row["output_shape"]), f"{row['parameters']:,}", f"{row['flops']:,}"
        layers.append([row["name"], row["layer"], *row["ops"].values(), *sizes])
    parts = [heading, table(layers, left=4)]

    if model["tensors"]:
        tensors = [["tensor", "shape", "min", "max", "mean", "deviation"]]
        for row in model["tensors"]:
            tensors.append([row["name"], _sides(row["shape"]), *(f"{row[key]:.4g}" for key in _MEASURES)])
        parts.append(table(tensors))
    if model["c_export"]:
        parts.append(f"Exported as C: {Sizes(**model['c_export'])}")
    return parts


def _sides(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
