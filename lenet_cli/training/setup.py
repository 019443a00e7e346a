"""Setting up a run, in one straight line:

flags -> starting point -> layout -> read -> split -> record -> weights -> plan
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lenet_cli.datasets.checks import announce, check_images, check_test_sets
from lenet_cli.datasets.dataset import Data
from lenet_cli.datasets.finding import find_layout
from lenet_cli.datasets.fitting import fit_data, require_own_data
from lenet_cli.datasets.layout.parts import Layout
from lenet_cli.datasets.loading import as_flagged, read_data
from lenet_cli.model.weights import Weights
from lenet_cli.training.first_weights import first_weights
from lenet_cli.training.options import checked, idle_flags
from lenet_cli.training.plan import Plan, divide_data, make_plan, needs_of, sources_of
from lenet_cli.training.ranks import Ranks
from lenet_cli.training.settling import settle_options, sized_to_data, starting_point

log = logging.getLogger(__name__)


def set_up(
    flags: Mapping[str, Any],
    ranks: Ranks,
    arrays: Data | None = None,
    on_reading: Callable[[], object] = lambda: None,
    network: Weights | None = None,
) -> Plan:
    """`arrays` take the place of files, and `network` that of --init_from."""
    given = checked(flags)
    start = starting_point(given, network)
    options = settle_options(given, start, ranks)
    options = replace(options, init_from=None) if network else options  # a preset may have named one
    sources, needs = sources_of(options), needs_of(options, start)

    on_reading()
    layout = Layout() if arrays else find_layout(sources, needs, start.record, start.keeps_old_split)
    require_own_data(layout, start.record, needs)
    data = as_flagged(
        arrays or read_data(layout, sources, needs, start.record, start.seen.first_release),
        sources,
        start.record,
    )
    data, pool, seen = divide_data(data, options, start, may_hold_out=not arrays)
    announce(layout, data)
    check_images(data, options.balance)

    weights = replace(first_weights(options, sources, start, data, pool), seen=seen)
    data = fit_data(data, weights, start.is_new)
    check_test_sets(data, weights)

    for remark in idle_flags(options, given, validates=bool(data.validation)):
        log.warning(remark)
    if options.trains and options.flip and weights.record.preparation == "strokes":
        log.warning(
            "the images look like writing, and --flip mirrors them; if that changes a class, give --noflip"
        )
    return make_plan(sized_to_data(options, given, start, len(pool)), start, layout, data, pool, weights)
