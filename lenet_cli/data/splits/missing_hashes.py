"""Filling in the perceptual hashes of a manifest that has none, from the network's own data."""

import logging
from dataclasses import replace

from lenet_cli.data.loading import LoadedData, load_data
from lenet_cli.data.sources import Needs, Sources
from lenet_cli.model.manifest import SplitManifest, SplitRole
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)


def manifest_with_hashes(network: Weights, loaded: LoadedData) -> SplitManifest:
    """Return the network's manifest, with hashes added if it has none and the loaded data has new images."""
    manifest = network.manifest
    sources_for_network = Sources.of(network.metadata.data)
    if not len(manifest) or not sources_for_network.paths or manifest.hashes.any():
        return manifest
    searched = [dataset for dataset in loaded.data if dataset and not dataset.is_published]
    roles = (manifest.roles_of(dataset.fingerprints) for dataset in searched)
    if not any((each == SplitRole.NEW).any() for each in roles):
        return manifest
    from lenet_cli.data.splits.perceptual_hash import hashes_of

    log.info("Reading the network's own images, to look for copies of them")
    needs = Needs(training=True, test=False, streams=True)
    try:
        own_data = load_data(sources_for_network, needs, replace(network, metadata=loaded.metadata)).data
    except LenetError:
        log.warning("the network's own images have gone, so only exact copies of them can be recognised")
        return manifest
    training = own_data.training
    assert training
    return manifest.with_hashes_from(training.fingerprints, hashes_of(training.images))
