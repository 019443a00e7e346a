"""The entry to this package: turning the data flags into a layout, which has the files of each split."""

import logging
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from lenet_cli.data.discovery.finder import Finder
from lenet_cli.data.limits import SkipReason, leave_out
from lenet_cli.data.samples import Layout, SplitFiles
from lenet_cli.data.sources import Needs, Sources, as_test_data
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)


def find_layout(sources: Sources, needs: Needs, metadata: ModelMetadata | None = None) -> Layout:
    """Find the files of each split, for the network with this `metadata` if there is one."""
    network_classes = frozenset(metadata.class_names or ()) if metadata else frozenset()
    finder = None
    with _errors(are_raised=needs.training or needs.test, as_test=not needs.training):
        finder = Finder(sources, needs, network_classes)
    if not finder:
        return Layout()

    training, validation, test = _find_parts(finder, needs)
    if needs.test and not test:
        with as_test_data():
            finder.require_images_to_hold_out()

    if training and (needs.training or not test):
        training = _without_skipped(training)
    if validation and needs.training:
        validation = _without_skipped(validation)
    if test and needs.test:
        with as_test_data():
            test = _without_skipped(test)
    return Layout(training, validation, test, finder.listed_files, finder.protected_paths)


def find_available_layout(
    sources: Sources, needs: Needs, metadata: ModelMetadata | None
) -> tuple[Needs, Layout]:
    """Find the layout of data that may have only one split. Also return which of the `needs` it meets."""
    try:
        return needs, find_layout(sources, needs, metadata)
    except LenetError as error:
        only_training = needs._replace(training=True, test=False)
        only_test = needs._replace(training=False, test=True)
        for fewer in (only_training, only_test):
            with suppress(LenetError):
                layout = find_layout(sources, fewer, metadata)
                log.warning("%s", error)
                return fewer, layout
        raise


def _find_parts(
    finder: Finder, needs: Needs
) -> tuple[SplitFiles | None, SplitFiles | None, SplitFiles | None]:
    """Return the training, validation and test parts. With no test part, the validation part becomes it."""
    training = validation = test = None
    with _errors(are_raised=needs.training, as_test=False):
        training = finder.find_training()
    with _errors(are_raised=needs.test, as_test=True):
        test = finder.find_held_out("test", training)
    needs_validation = needs.training if test else needs.test
    with _errors(are_raised=needs_validation, as_test=not test):
        validation = finder.find_held_out("validation", training)

    if validation and not test:
        if needs.test:
            log.info("There is no other test set, so %s is the test set", validation.origin)
        return training, None, validation
    return training, validation, test


def _errors(*, are_raised: bool, as_test: bool) -> AbstractContextManager[None]:
    """Return a context that ignores errors, or raises them, perhaps with the exit status of bad test data.

    A part that is not needed is still looked for, with its errors ignored, so that no output replaces it.
    """
    return as_test_data(as_test) if are_raised else suppress(LenetError)


def _without_skipped(part: SplitFiles) -> SplitFiles:
    """Leave out the samples that have a `SkipReason` for a label, and refuse a part with too many."""
    skipped = [(each.label, each.file) for each in part.samples if isinstance(each.label, SkipReason)]
    leave_out(part.origin, len(part.samples), skipped)
    return replace(part, samples=[each for each in part.samples if not isinstance(each.label, SkipReason)])
