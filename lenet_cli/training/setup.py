"""Setting up a run, in one straight line:

flags -> starting point -> data and record -> weights -> plan
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lenet_cli.datasets.checks import announce, check_images, check_test_sets
from lenet_cli.datasets.dataset import Data
from lenet_cli.datasets.fitting import fit_data
from lenet_cli.datasets.formats.stored import Stored
from lenet_cli.datasets.loading import load_data, own_sources
from lenet_cli.datasets.names import Split
from lenet_cli.datasets.sources import Needs, origin_of
from lenet_cli.datasets.splits import Division, divide, divide_again
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Checkpoint
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.first_weights import first_weights
from lenet_cli.training.going_on import cannot_resume
from lenet_cli.training.options import Options, checked, idle_flags
from lenet_cli.training.plan import Plan, make_plan, sources_of
from lenet_cli.training.ranks import Ranks
from lenet_cli.training.settling import settle_options, sized_to_data, starting_point

log = logging.getLogger(__name__)


def set_up(
    flags: Mapping[str, Any],
    ranks: Ranks,
    arrays: Mapping[Split, Stored] | None = None,
    on_reading: Callable[[], object] = lambda: None,
    network: Weights | None = None,
) -> Plan:
    """`arrays` take the place of files, and `network` that of --init_from."""
    given = checked(flags)
    start = starting_point(given, network)
    options, checkpoint = settle_options(given, start, ranks), start.checkpoint
    options = replace(options, init_from=None) if network else options  # a preset may have named one
    sources = sources_of(options)
    # New weights that are only saved still take their size from the data, if any is named.
    shape_only = start.is_new and not options.classify and sources.name_data
    needs = Needs(training=options.trains or shape_only, test=options.classify != 0)

    def divided(data: Data) -> Division:
        if options.trains and not data.training:
            raise LenetError(f"there are no images to train on; give them, or use {flag('iterations', 0)}")
        if checkpoint and options.trains:
            return _as_before(data, checkpoint, options, given)
        hold_out = needs.test and not (arrays or data.test)
        return divide(
            data, start.seen, hold_out=hold_out, trains=options.trains, validation=options.validation
        )

    on_reading()
    if not arrays:
        sources = own_sources(sources, start.weights, needs, as_original=True)
        options = replace(options, **vars(sources))
    measures = options.trains and not checkpoint
    loaded = load_data(sources, needs, start.record, divided, measures=measures, arrays=arrays)
    announce(loaded.layout, loaded.data)
    check_images(loaded.data, options.balance)

    record = replace(
        loaded.record, tta=options.tta, mirrors=options.flip if measures else loaded.record.mirrors
    )
    if options.trains or not start.weights:
        record = replace(record, data={} if arrays else origin_of(sources))
    weights = first_weights(options, sources, start, loaded._replace(record=record))
    data = fit_data(loaded.data, weights)
    check_test_sets(data, weights)

    for remark in idle_flags(options, given, validates=bool(data.validation)):
        log.warning(remark)
    if options.trains and options.flip and record.preparation == "strokes":
        log.warning(
            f"the images look like writing, and {flag('flip')} mirrors them; if that changes a class, "
            f"give {flag('flip', False)}"
        )
    options = sized_to_data(options, given, start, len(loaded.pool))
    plan = make_plan(options, start, loaded.layout, data, loaded.pool, weights)
    if checkpoint and checkpoint.data_fingerprint != plan.data_fingerprint:
        raise cannot_resume(checkpoint, given, data.training.source if data.training else "none")
    return plan


def _as_before(data: Data, checkpoint: Checkpoint, options: Options, given: dict[str, Any]) -> Division:
    assert data.training
    seen, source = checkpoint.weights.seen, data.training.source
    if not (division := divide_again(data, seen, options.validation, checkpoint.validation)):
        raise cannot_resume(checkpoint, given, source)
    if options.classify and not (division.data.test or len(seen.held_out) or not data.training.files):
        raise LenetError(
            f"this run held no test images out; name some with {flag('test_images')}, or use "
            f"{flag('classify', 0)}",
            Exit.BAD_TEST_DATA,
        )
    return division
