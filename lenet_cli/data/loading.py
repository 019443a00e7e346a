"""From the data flags to images that are ready for a network. Every command that needs labels comes here."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lenet_cli.data.arrays import as_bytes
from lenet_cli.data.dataset import Data, describe_shape
from lenet_cli.data.discovery.layout import find_layout
from lenet_cli.data.discovery.mnist_files import has_mnist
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
from lenet_cli.system.arrays import isin_sorted
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

_SAMPLE = 100  # images that are resized as a quick check, before all of them are


class LoadedData(NamedTuple):
    """The data of a run, with the flags and the files that it came from."""

    sources: Sources
    layout: Layout
    data: Data
    metadata: ModelMetadata  # complete except for the classes, which `network_classes.with_classes` decides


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
    data, metadata = read_data(layout, arrays or {}, sources, needs, known, measures=measures)
    if network and metadata.resize_order == "unknown" and _has_unknown_resized_images(data, network.manifest):
        # An old file does not say which axis was resized first. Take the order in which the network
        # recognises more of its images.
        as_pillow = replace(network.metadata, resize_order="pillow")
        other_data, other_metadata = read_data(
            layout, arrays or {}, sources, needs, as_pillow, measures=measures
        )
        recognised = _count_known(data, network.manifest)
        if _count_known(other_data, network.manifest) > recognised:
            data, metadata = other_data, other_metadata
        elif recognised:
            metadata = replace(metadata, resize_order="width_first")
    channels, height, width = (own or usual for own, usual in zip(metadata.shape, MNIST_SHAPE, strict=True))
    return LoadedData(sources, layout, data, replace(metadata, shape=(channels, height, width)))


def _has_unknown_resized_images(data: Data, manifest: SplitManifest) -> bool:
    """Tell whether the network has a record of its images, and some resized image is not in it."""
    were_resized = [dataset for dataset in data if dataset and dataset.originals is not None]
    return len(manifest) > 0 and not all(manifest.roles_of(each.fingerprints).all() for each in were_resized)


def _count_known(data: Data, manifest: SplitManifest) -> int:
    """Count the images whose fingerprints the network has on record."""
    return sum(int(np.count_nonzero(manifest.roles_of(dataset.fingerprints))) for dataset in data if dataset)


def with_prepared_tests(data: Data, metadata: ModelMetadata) -> Data:
    """Return the data with its validation and test images as `predict` would see them."""
    validation = prepared(data.validation, metadata) if data.validation else None
    with as_test_data():
        test = prepared(data.test, metadata) if data.test else None
    return Data(data.training, validation, test)


def sources_for_network(
    sources: Sources, network: Weights | None, needs: Needs, *, as_original: bool = False
) -> Sources:
    """Complete the data flags for a saved network. If they name no data, it gets what it was trained on.

    With `as_original`, MNIST's files in the working folder come first, as they do in lenet.cu.
    """
    if not network or not (needs.training or needs.test):
        return sources
    if sources.has_data_flags:  # the network's --group_by may hold for other data too
        return replace(sources, group_by=sources.group_by or network.metadata.data.get("group_by"))
    is_mnist_here = has_mnist(Path())
    if is_mnist_here and _takes_local_mnist(network, as_original=as_original):
        return sources

    recorded: dict[str, Any] = {
        name: value for name, value in network.metadata.data.items() if not getattr(sources, name)
    }
    own = replace(sources, **recorded)
    missing = _missing_paths(own, needs)
    if own.has_data_flags and not missing:
        return own

    # The network's record leads nowhere, but its fingerprints may show that it was trained on MNIST.
    takes_mnist_size = network.metadata.shape == MNIST_SHAPE or network.metadata.fit is not None
    may_be_mnist = is_mnist_here or (takes_mnist_size and not missing)
    mnist = sources if is_mnist_here else replace(sources, data_dir=str(BUNDLED_MNIST))
    if may_be_mnist and _has_trained_on(mnist, network):
        return sources
    raise _data_not_found(network, needs, missing)


def _takes_local_mnist(network: Weights, *, as_original: bool) -> bool:
    """Tell whether MNIST's files in the working folder come before the data that the network has recorded."""
    metadata = network.metadata
    has_numbered_classes = all(map(is_number, (metadata.class_names or ())[:10]))
    has_no_record = not metadata.data and not len(network.manifest.trained)
    return has_numbered_classes and (as_original or has_no_record or metadata.data == {"dataset": "mnist"})


def _missing_paths(sources: Sources, needs: Needs) -> list[Path]:
    """Return the absolute paths in the flags that are needed and do not exist."""
    needed = sources if needs.test else replace(sources, test_images=None, test_labels=None)
    return [path for path in needed.paths if path.is_absolute() and not path.exists()]


def _data_not_found(network: Weights, needs: Needs, missing: list[Path]) -> LenetError:
    metadata = network.metadata
    classes = f" of {listed(list(network.labels), 3)}" if metadata.class_names else ""
    cause = f"its data is no longer at {missing[0]}" if missing else "it has no record of where they are"
    images_flag = flag("train_images" if needs.training else "test_images")
    return LenetError(
        f"the network is for {describe_shape(metadata.shape)} images{classes}, and {cause}; "
        f"name them with {flag('data_dir')}, {flag('dataset')} or {images_flag}",
        Exit.BAD_INPUT if needs.training else Exit.BAD_TEST_DATA,
    )


def _has_trained_on(sources: Sources, network: Weights) -> bool:
    """Tell whether most of the network's training images are in this data, which is MNIST or like it."""
    trained = network.manifest.trained
    if not len(trained):
        return False
    needs = Needs(training=True, test=False, streams=True)
    with suppress(LenetError):
        # Resizing all the images takes long, so a sample must first show that it is worth it.
        if network.metadata.shape != MNIST_SHAPE and not _recognises_a_sample(sources, needs, network):
            return False
        training = load_data(sources, needs, network).data.training
        assert training
        return bool(isin_sorted(trained, np.sort(training.fingerprints)).mean() > 0.5)
    return False


def _recognises_a_sample(sources: Sources, needs: Needs, network: Weights) -> bool:
    """Tell whether the network was trained on any of the first images, or of some evenly spaced ones."""
    training = load_data(sources, needs, None).data.training
    assert training
    step = len(training) // _SAMPLE + 1
    sample = np.concatenate([training.images[:_SAMPLE], training.images[::step]])
    sample = as_bytes(sample, training.source, network.metadata)
    sample = resized(sample, training.source, network.metadata)
    return bool(isin_sorted(fingerprints_of(sample), network.manifest.trained).any())
