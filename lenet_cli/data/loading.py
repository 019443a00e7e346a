"""From the data flags to images that are ready for a network. Every command that needs labels comes here."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lenet_cli.data.arrays import as_bytes
from lenet_cli.data.dataset import Data, describe
from lenet_cli.data.discovery.finding import find_layout
from lenet_cli.data.discovery.usual import has_mnist
from lenet_cli.data.downloads import BUNDLED_MNIST
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.handwriting import prepared
from lenet_cli.data.names import Split, is_number, listed
from lenet_cli.data.pixels import resized
from lenet_cli.data.reading import read_data
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Needs, Sources, as_test_data
from lenet_cli.data.splits.fingerprints import fingerprints_of
from lenet_cli.model.manifest import SplitManifest
from lenet_cli.model.metadata import MNIST_SHAPE, ModelMetadata
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import among
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

_SAMPLE = 100  # images


class LoadedData(NamedTuple):
    sources: Sources
    layout: Layout
    data: Data
    metadata: ModelMetadata  # but for the classes, which are the network's until `fitting` has matched them


def load_data(sources: Sources, needs: Needs, network: Weights | None) -> LoadedData:
    """Find and read the data, for the network that is to take it, if there is one."""
    layout = find_layout(sources, needs, network.metadata if network else None)
    return read_layout(layout, sources, needs, network)


def read_layout(
    layout: Layout,
    sources: Sources,
    needs: Needs,
    network: Weights | None,
    *,
    arrays: Mapping[Split, Stored] | None = None,
    measures: bool = False,
) -> LoadedData:
    """Read a layout's files, or else `arrays`. With `measures`, training decides the preprocessing."""
    known = network.metadata if network else None
    data, metadata = read_data(layout, arrays or {}, sources, needs, known, measures)
    if network and metadata.resize_order == "unknown" and _has_unknown_resized_images(data, network.manifest):
        # The order in which the network recognises more images is the one that it was trained with.
        as_pillow = replace(network.metadata, resize_order="pillow")
        other_data, other_metadata = read_data(layout, arrays or {}, sources, needs, as_pillow, measures)
        recognised = _count_known(data, network.manifest)
        if _count_known(other_data, network.manifest) > recognised:
            data, metadata = other_data, other_metadata
        elif recognised:
            metadata = replace(metadata, resize_order="width_first")
    channels, height, width = (own or usual for own, usual in zip(metadata.shape, MNIST_SHAPE, strict=True))
    return LoadedData(sources, layout, data, replace(metadata, shape=(channels, height, width)))


def _has_unknown_resized_images(data: Data, manifest: SplitManifest) -> bool:
    were_resized = [dataset for dataset in data if dataset and dataset.originals is not None]
    return len(manifest) > 0 and not all(manifest.roles_of(each.fingerprints).all() for each in were_resized)


def _count_known(data: Data, manifest: SplitManifest) -> int:
    return sum(int(np.count_nonzero(manifest.roles_of(dataset.fingerprints))) for dataset in data if dataset)


def with_prepared_tests(data: Data, metadata: ModelMetadata) -> Data:
    """Return the data with its validation and test images as `predict` would see them."""
    validation = prepared(data.validation, metadata) if data.validation else None
    with as_test_data():
        test = prepared(data.test, metadata) if data.test else None
    return Data(data.training, validation, test)


def own_sources(
    sources: Sources, network: Weights | None, needs: Needs, as_original: bool = False
) -> Sources:
    """With no data flags a network gets its own data, unless it is to take the working folder's."""
    if not network or not (needs.training or needs.test):
        return sources
    if sources.name_data:  # its groups may hold for any data
        return replace(sources, group_by=sources.group_by or network.metadata.data.get("group_by"))
    metadata, trained, is_here = network.metadata, network.manifest.trained, has_mnist(Path())
    takes_its_size = metadata.shape == MNIST_SHAPE or metadata.fit is not None
    has_numbers = all(map(is_number, (metadata.class_names or ())[:10]))
    is_anyones = metadata.data == {"dataset": "mnist"} or not (metadata.data or len(trained))
    if is_here and has_numbers and (as_original or is_anyones):
        return sources
    stored: Any = {name: value for name, value in metadata.data.items() if not getattr(sources, name)}
    own = replace(sources, **stored)
    needed = own if needs.test else replace(own, test_images=None, test_labels=None)
    gone = [path for path in needed.paths if path.is_absolute() and not path.exists()]
    if own.name_data and not gone:
        return own
    may_be_here = is_here or (takes_its_size and not gone)
    mnist = sources if is_here else replace(sources, data_dir=str(BUNDLED_MNIST))
    if len(trained) and may_be_here and _has_trained_on(mnist, network):
        return sources
    classes = f" of {listed(list(network.labels), 3)}" if metadata.class_names else ""
    raise LenetError(
        f"the network is for {describe(metadata.shape)} images{classes}, and "
        + (f"its data is no longer at {gone[0]}" if gone else "it has no record of where they are")
        + f"; name them with {flag('data_dir')}, {flag('dataset')} or "
        + flag("train_images" if needs.training else "test_images"),
        Exit.BAD_INPUT if needs.training else Exit.BAD_TEST_DATA,
    )


def _has_trained_on(sources: Sources, network: Weights) -> bool:
    """Tell whether most of the network's training images are in this data, which is MNIST or like it."""
    trained, needs = network.manifest.trained, Needs(training=True, test=False, streams=True)
    with suppress(LenetError):
        if network.metadata.shape != MNIST_SHAPE:
            # Resizing them all takes long, so the first images and some others must show that it is worth it.
            stored = load_data(sources, needs, None).data.training
            assert stored
            sample = np.concatenate([stored.images[:_SAMPLE], stored.images[:: len(stored) // _SAMPLE + 1]])
            sample = resized(
                as_bytes(sample, stored.source, network.metadata), stored.source, network.metadata
            )
            if not among(fingerprints_of(sample), trained).any():
                return False
        training = load_data(sources, needs, network).data.training
        assert training
        return bool(among(trained, np.sort(training.fingerprints)).mean() > 0.5)
    return False
