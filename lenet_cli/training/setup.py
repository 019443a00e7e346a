"""Setting up a run, in one straight line:

flags -> layout -> recipe -> starting point -> data and record -> weights -> plan
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lenet_cli.config.adaptation import adapted
from lenet_cli.config.flags import Config, check_flags, idle_flags
from lenet_cli.config.recipes import choose_recipe, is_original_job, leaves_choice
from lenet_cli.config.resolve import check_ridge, settle_options, starting_point
from lenet_cli.data.checks import announce, check_images, check_test_sets
from lenet_cli.data.dataset import Data
from lenet_cli.data.discovery.finding import find_layout
from lenet_cli.data.fitting import fit_data
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.loading import load_data, own_sources, past_of
from lenet_cli.data.names import Split
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Needs, origin_of
from lenet_cli.data.splits.holdout import Division, divide, divide_again
from lenet_cli.data.splits.past import Past
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Checkpoint
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.going_on import cannot_resume
from lenet_cli.training.initial_weights import first_weights, rewound
from lenet_cli.training.plan import Plan, make_plan, sources_of, wishes_of

log = logging.getLogger(__name__)


def set_up(
    flags: Mapping[str, Any],
    ranks: Ranks,
    arrays: Mapping[Split, Stored] | None = None,
    on_reading: Callable[[], object] = lambda: None,
    network: Weights | None = None,
) -> Plan:
    """`arrays` take the place of files, and `network` that of --init_from."""
    given = check_flags(flags)
    start = starting_point(given, network)
    config, checkpoint = settle_options(given, start, ranks), start.checkpoint
    config = replace(config, init_from=None) if network else config  # a preset may have named one
    sources, read = sources_of(config), None
    # New weights that are only saved still take their size from the data, if any is named.
    shape_only = start.is_new and not config.classify and sources.name_data
    keeps_detail = start.is_new and config.preset != "original"
    needs = Needs(config.trains or shape_only, config.classify != 0, keeps_detail)

    on_reading()
    sources = sources if arrays else own_sources(sources, start.weights, needs, as_original=True)
    layout = Layout() if arrays else find_layout(sources, needs, start.metadata)
    if start.is_new and leaves_choice(given, layout):
        recipe, read = choose_recipe(layout, arrays or {}, sources, needs)
        start = starting_point(given := given | recipe)
        config = settle_options(given, start, ranks)
        sources = replace(sources, image_size=config.image_size)
    config = replace(config, **vars(sources))
    if not checkpoint:
        check_ridge(config, given)
    needs = needs._replace(streams=config.has_fixed_features or not config.trains)

    def divided(data: Data) -> Division:
        nonlocal start
        if config.trains and not data.training:
            raise LenetError(f"there are no images to train on; give them, or use {flag('iterations', 0)}")
        past = past_of(start.weights, start.seen, sources, data)
        if checkpoint and config.trains:
            return _as_before(data, past, checkpoint, config, given)
        wishes = wishes_of(config, holds_out=needs.test and not arrays)
        start = rewound(start, past, wishes, config)
        return divide(data, past if past.seen is start.seen else replace(past, seen=start.seen), wishes)

    measures = config.trains and not checkpoint
    loaded = load_data(
        sources, needs, start.metadata, divided, measures=measures, arrays=arrays, layout=layout, read=read
    )
    announce(layout, loaded.data)
    check_images(loaded.data, config.balance)
    if (test := loaded.data.test) and test.is_all_copies:
        problem = (
            f"{test.source}: every test image is a training image or a copy of one, so there is no test error"
        )
        if not config.trains:
            raise LenetError(f"{problem}; name others with {flag('test_images')}", Exit.BAD_TEST_DATA)
        log.warning(problem)
    if not (checkpoint or is_original_job(given, layout)):
        config = adapted(config, given, loaded, start)

    metadata = replace(loaded.metadata, tta=config.tta)
    if measures:
        metadata = replace(metadata, mirrors=config.flip, frozen=config.freezes, temperature=1.0)
    if config.trains or not start.weights:
        metadata = replace(metadata, data={} if arrays else origin_of(sources))
    weights = first_weights(config, sources, start, loaded._replace(metadata=metadata))
    data = fit_data(loaded.data, weights)
    check_test_sets(data, weights)

    for remark in idle_flags(config, given, validates=bool(data.validation)):
        log.warning(remark)
    plan = make_plan(config, start, loaded._replace(data=data), weights)
    if checkpoint and checkpoint.data_fingerprint != plan.data_fingerprint:
        raise cannot_resume(checkpoint, given, data.training.source if data.training else "none")
    return plan


def _as_before(
    data: Data, past: Past, checkpoint: Checkpoint, config: Config, given: dict[str, Any]
) -> Division:
    assert data.training
    if not (division := divide_again(data, past, config.validation, checkpoint.validation)):
        raise cannot_resume(checkpoint, given, data.training.source)
    was_tested = division.data.test or len(past.seen.held_out) or past.seen.crossing
    if config.classify and data.training.files and not was_tested:
        raise LenetError(
            f"this run held no test images out; name some with {flag('test_images')}, or use "
            f"{flag('classify', 0)}",
            Exit.BAD_TEST_DATA,
        )
    return division
