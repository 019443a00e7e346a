"""What a run would make of the data flags, for `lenet-train info`."""

import logging
from typing import Any

from lenet_cli.datasets.checks import check_images
from lenet_cli.datasets.classes import match_classes
from lenet_cli.datasets.dataset import Data, Dataset
from lenet_cli.datasets.layout.finding import find_layout
from lenet_cli.datasets.loading import load_data, own_sources
from lenet_cli.datasets.sources import Needs, Sources
from lenet_cli.datasets.splits import Division, divide
from lenet_cli.model.record import Record
from lenet_cli.model.seen import Seen
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)


def summarise(sources: Sources, network: Weights | None, seen: Seen) -> tuple[Data, Record, dict[str, Any]]:
    """The data, and its splits, classes and unused files. Data with only one split will do."""
    sources, known = own_sources(sources, network, Needs(True, True)), network.record if network else None
    complaints: list[LenetError] = []
    for needs in (Needs(True, True), Needs(True, False), Needs(False, True)):
        try:
            layout = find_layout(sources, needs, known)
            break
        except LenetError as error:
            complaints.append(error)
    else:
        raise complaints[0]
    for complaint in complaints[:1]:
        log.warning("%s", complaint)

    def divided(data: Data) -> Division:
        return divide(data, seen, hold_out=needs.test and not data.test, trains=needs.training)

    _, data, record, _, _ = load_data(sources, needs, known, divided, layout=layout)
    check_images(data)
    splits = {name: dataset and _describe(dataset, data.training) for name, dataset in data._asdict().items()}
    return data, record, splits | {"unused": layout.unused()}


def _describe(dataset: Dataset, training: Dataset | None) -> dict[str, Any]:
    if training and training.class_names:
        dataset = match_classes(dataset, training.class_names, len(training.class_names))
    classes = {dataset.class_name(label): count for label, count in dataset.class_counts().items()}
    return {"source": dataset.source, "images": len(dataset), "shape": dataset.shape, "classes": classes}
