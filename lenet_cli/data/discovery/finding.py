"""From the data flags to a layout."""

import logging
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from lenet_cli.data.discovery.finder import Finder
from lenet_cli.data.limits import SkipReason, leave_out
from lenet_cli.data.samples import Layout, Part
from lenet_cli.data.sources import Needs, Sources, as_test_data
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)


def find_layout(sources: Sources, needs: Needs, metadata: ModelMetadata | None = None) -> Layout:
    """Find the files of each split, for the network with this `metadata` if there is one."""
    classes = frozenset(metadata.class_names or ()) if metadata else frozenset()
    finder, training, validation, test = None, None, None, None
    with _needed(needs.training or needs.test, for_testing=not needs.training):
        finder = Finder(sources, needs, classes)
    if not finder:
        return Layout()

    with _needed(needs.training):
        training = finder.training()
    with _needed(needs.test, for_testing=True):
        test = finder.other("test", training)
    with _needed(needs.training if test else needs.test, for_testing=not test):
        validation = finder.other("validation", training)
    if validation and not test:
        if needs.test:
            log.info("There is no other test set, so %s is the test set", validation.origin)
        validation, test = None, validation
    if needs.test and not test:
        with as_test_data():
            finder.require_spare_images()

    if training and (needs.training or not test):
        training = _without_odd(training)
    if validation and needs.training:
        validation = _without_odd(validation)
    if test and needs.test:
        with as_test_data():
            test = _without_odd(test)
    return Layout(training, validation, test, finder.listing, finder.spared)


def find_available_layout(
    sources: Sources, needs: Needs, metadata: ModelMetadata | None
) -> tuple[Needs, Layout]:
    """Find the layout of data that may have only one split. Also return which of the `needs` it meets."""
    try:
        return needs, find_layout(sources, needs, metadata)
    except LenetError as error:
        for fewer in (needs._replace(training=True, test=False), needs._replace(training=False, test=True)):
            with suppress(LenetError):
                layout = find_layout(sources, fewer, metadata)
                log.warning("%s", error)
                return fewer, layout
        raise


def _needed(is_needed: bool, *, for_testing: bool = False) -> AbstractContextManager[None]:
    """Ignore the faults of a part that is not needed. It is still found, so that no output replaces it."""
    return as_test_data(for_testing) if is_needed else suppress(LenetError)


def _without_odd(part: Part) -> Part:
    """Leave out the samples that have a reason in place of a label, and refuse a part with too many."""
    odd = [(each.label, each.file) for each in part.samples if isinstance(each.label, SkipReason)]
    leave_out(part.origin, len(part.samples), odd)
    return replace(part, samples=[each for each in part.samples if not isinstance(each.label, SkipReason)])
