"""Setting up a run, in one straight line:

flags -> layout -> recipe -> starting point -> data and record -> weights -> plan
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lenet_cli.datasets.checks import announce, check_images, check_test_sets
from lenet_cli.datasets.dataset import Data
from lenet_cli.datasets.fitting import fit_data
from lenet_cli.datasets.formats.stored import Stored
from lenet_cli.datasets.layout.finding import find_layout
from lenet_cli.datasets.loading import load_data, own_sources, past_of
from lenet_cli.datasets.names import Split
from lenet_cli.datasets.past import Past
from lenet_cli.datasets.samples import Layout
from lenet_cli.datasets.sources import Needs, origin_of
from lenet_cli.datasets.splits import Division, divide, divide_again
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Checkpoint
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.adapting import adapted
from lenet_cli.training.first_weights import first_weights, rewound
from lenet_cli.training.going_on import cannot_resume
from lenet_cli.training.options import Options, checked, idle_flags
from lenet_cli.training.plan import Plan, make_plan, sources_of, wishes_of
from lenet_cli.training.ranks import Ranks
from lenet_cli.training.recipes import choose_recipe, is_original_job, leaves_choice
from lenet_cli.training.settling import check_ridge, settle_options, starting_point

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
    sources, read = sources_of(options), None
    # New weights that are only saved still take their size from the data, if any is named.
    shape_only = start.is_new and not options.classify and sources.name_data
    keeps_detail = start.is_new and options.preset != "original"
    needs = Needs(options.trains or shape_only, options.classify != 0, keeps_detail)

    on_reading()
    sources = sources if arrays else own_sources(sources, start.weights, needs, as_original=True)
    layout = Layout() if arrays else find_layout(sources, needs, start.record)
    if start.is_new and leaves_choice(given, layout):
        recipe, read = choose_recipe(layout, arrays or {}, sources, needs)
        start = starting_point(given := given | recipe)
        options = settle_options(given, start, ranks)
        sources = replace(sources, image_size=options.image_size)
    options = replace(options, **vars(sources))
    if not checkpoint:
        check_ridge(options, given)
    needs = needs._replace(streams=options.has_fixed_features or not options.trains)

    def divided(data: Data) -> Division:
        nonlocal start
        if options.trains and not data.training:
            raise LenetError(f"there are no images to train on; give them, or use {flag('iterations', 0)}")
        past = past_of(start.weights, start.seen, sources, data)
        if checkpoint and options.trains:
            return _as_before(data, past, checkpoint, options, given)
        wishes = wishes_of(options, holds_out=needs.test and not arrays)
        start = rewound(start, past, wishes, options)
        return divide(data, past if past.seen is start.seen else replace(past, seen=start.seen), wishes)

    measures = options.trains and not checkpoint
    loaded = load_data(
        sources, needs, start.record, divided, measures=measures, arrays=arrays, layout=layout, read=read
    )
    announce(layout, loaded.data)
    check_images(loaded.data, options.balance)
    if (test := loaded.data.test) and test.is_all_copies:
        problem = (
            f"{test.source}: every test image is a training image or a copy of one, so there is no test error"
        )
        if not options.trains:
            raise LenetError(f"{problem}; name others with {flag('test_images')}", Exit.BAD_TEST_DATA)
        log.warning(problem)
    if not (checkpoint or is_original_job(given, layout)):
        options = adapted(options, given, loaded, start)

    record = replace(loaded.record, tta=options.tta)
    if measures:
        record = replace(record, mirrors=options.flip, frozen=options.freezes, temperature=1.0)
    if options.trains or not start.weights:
        record = replace(record, data={} if arrays else origin_of(sources))
    weights = first_weights(options, sources, start, loaded._replace(record=record))
    data = fit_data(loaded.data, weights)
    check_test_sets(data, weights)

    for remark in idle_flags(options, given, validates=bool(data.validation)):
        log.warning(remark)
    plan = make_plan(options, start, loaded._replace(data=data), weights)
    if checkpoint and checkpoint.data_fingerprint != plan.data_fingerprint:
        raise cannot_resume(checkpoint, given, data.training.source if data.training else "none")
    return plan


def _as_before(
    data: Data, past: Past, checkpoint: Checkpoint, options: Options, given: dict[str, Any]
) -> Division:
    assert data.training
    if not (division := divide_again(data, past, options.validation, checkpoint.validation)):
        raise cannot_resume(checkpoint, given, data.training.source)
    was_tested = division.data.test or len(past.seen.held_out) or past.seen.crossing
    if options.classify and data.training.files and not was_tested:
        raise LenetError(
            f"this run held no test images out; name some with {flag('test_images')}, or use "
            f"{flag('classify', 0)}",
            Exit.BAD_TEST_DATA,
        )
    return division
