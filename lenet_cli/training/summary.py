"""What a run would make of the data flags, for `lenet-train info`."""

import logging
from dataclasses import replace
from typing import Any

from lenet_cli.config.flags import Config, with_preset
from lenet_cli.config.recipes import choose_recipe, leaves_choice
from lenet_cli.data.checks import check_images
from lenet_cli.data.classes import match_classes
from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.discovery.finding import find_layout
from lenet_cli.data.loading import load_data, own_sources, past_of
from lenet_cli.data.sources import Needs, Sources
from lenet_cli.data.splits.holdout import Division, divide
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import LenetError
from lenet_cli.training.plan import wishes_of
from lenet_cli.transfer.pretrained import PRETRAINED

log = logging.getLogger(__name__)


def summarise(
    given: dict[str, Any], sources: Sources, start: StartingPoint
) -> tuple[Data, ModelMetadata, dict[str, Any]]:
    """The data, and its splits, classes, unused files and recipe. Data with only one split will do."""
    network, recipe, read = start.weights, dict[str, str](), None
    sources, known = own_sources(sources, network, Needs(True, True)), network.metadata if network else None
    complaints: list[LenetError] = []
    for wanted in ((True, True), (True, False), (False, True)):
        needs = Needs(*wanted, keeps_detail=start.is_new and given.get("preset") != "original")
        try:
            layout = find_layout(sources, needs, known)
            break
        except LenetError as error:
            complaints.append(error)
    else:
        raise complaints[0]
    for complaint in complaints[:1]:
        log.warning("%s", complaint)
    if start.is_new and needs.training and leaves_choice(given, layout):
        recipe, read = choose_recipe(layout, {}, sources, needs)
    values, needs = with_preset(given | recipe), needs._replace(streams=True)
    if (row := PRETRAINED.get(values.get("init_from", ""))) and start.is_new:
        sources = replace(sources, image_size=values.get("image_size", str(row.side)))
    wishes = wishes_of(Config(**values), holds_out=needs.test)._replace(trains=needs.training and not network)

    def divided(data: Data) -> Division:
        return divide(data, past_of(network, start.seen, sources, data), wishes)

    _, data, metadata, *_ = load_data(sources, needs, known, divided, layout=layout, read=read)
    check_images(data)
    splits = {name: dataset and _describe(dataset, data.training) for name, dataset in data._asdict().items()}
    return data, metadata, splits | {"unused": layout.unused(), "recipe": recipe}


def _describe(dataset: Dataset, training: Dataset | None) -> dict[str, Any]:
    if training and training.class_names:
        dataset = match_classes(dataset, training.class_names, len(training.class_names))
    classes = {dataset.class_name(label): count for label, count in dataset.class_counts().items()}
    return {"source": dataset.source, "images": len(dataset), "shape": dataset.shape, "classes": classes}
