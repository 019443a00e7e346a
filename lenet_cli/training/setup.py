"""Setting up a run. `lenet-train info` does the same, and stops there.

flags -> starting point -> table of samples -> recipe and images -> configuration -> splits -> weights
"""

import logging
import secrets
from collections.abc import Mapping
from dataclasses import replace

from lenet_cli.config.flags import SIZING, Config, Settings, asks_to_train, check_flags
from lenet_cli.config.implied import idle_flags
from lenet_cli.config.original import ORIGINAL
from lenet_cli.config.presets import PRESETS
from lenet_cli.config.recipes import recipe_for_images, recipe_without_pixels
from lenet_cli.config.resolve import resolve_config
from lenet_cli.config.resuming import cannot_resume, stored_settings
from lenet_cli.config.validation import INT32
from lenet_cli.data.checks import check_images, check_test_sets
from lenet_cli.data.dataset import Data
from lenet_cli.data.discovery.finding import find_available_layout, find_layout
from lenet_cli.data.discovery.usual import has_mnist
from lenet_cli.data.fitting import fit_data
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.handwriting import choose_preparation, prepared
from lenet_cli.data.loading import LoadedData, own_sources, past_of, read_layout, with_prepared_tests
from lenet_cli.data.names import Split
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Needs, Sources, origin_of
from lenet_cli.data.splits.holdout import Division, Wishes, divide, divide_again
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path
from lenet_cli.training.initial_weights import initial_weights
from lenet_cli.training.plan import Plan
from lenet_cli.training.schedule import run_length
from lenet_cli.training.solvers import solver_type
from lenet_cli.transfer.rewinding import rewound
from lenet_cli.transfer.starting import find_starting_point

log = logging.getLogger(__name__)


def set_up(
    given: Settings,
    ranks: Ranks,
    arrays: Mapping[Split, Stored] | None = None,
    network: Weights | None = None,
    *,
    dry_run: bool = False,
) -> Plan:
    """Return the plan of a run. `arrays` take the place of files, and `network` that of `--init_from`.

    A `dry_run` downloads no pretrained network, and accepts data that lacks a training or a test set.
    """
    flags = check_flags(given)
    if flags.get("random_seed", 0) < 0:  # which asks for any seed
        del flags["random_seed"]
    start = find_starting_point(flags, network, downloads=not dry_run)
    sources, needs, layout = _find_samples(flags, start, has_arrays=bool(arrays), dry_run=dry_run)

    recipe = recipe_without_pixels(flags, start, layout.training if needs.training else layout.test)
    loaded = None
    if recipe is None:
        loaded = _read(flags, start, sources, needs, layout, arrays)
        recipe = recipe_for_images(flags, start, loaded)
    if start.is_new and recipe.pretrained:
        start = find_starting_point(flags | {"init_from": recipe.pretrained}, None, downloads=not dry_run)
        loaded = None  # it needs the images at its own size
    loaded = loaded or _read(flags, start, sources, needs, layout, arrays)

    seed = int(ranks.from_first(secrets.randbelow(INT32 + 1))[0])
    config = resolve_config(flags, recipe, start, loaded, seed)
    trains = asks_to_train(config.values()) and needs.training
    start, splits = _split(config, start, loaded, trains=trains, holds_out=needs.test and not arrays)
    check_images(splits.data, config.balance)

    metadata = loaded.metadata
    if trains and not start.checkpoint:
        metadata = _metadata_after_training(config, start, loaded)
    if trains or not start.weights:
        metadata = replace(metadata, data={} if arrays else origin_of(sources))
    metadata = replace(metadata, tta=config.tta)
    prepares_training = start.checkpoint.prepares_training if start.checkpoint else start.has_trained
    data = with_prepared_tests(splits.data, metadata)
    if prepares_training and trains and data.training:
        data = _with_prepared_training(data, metadata)

    weights = initial_weights(config, start, data, splits.pool, metadata, sources)
    weights = replace(weights, seen=splits.seen)
    data = fit_data(data, weights)
    check_test_sets(data, weights)
    for remark in idle_flags(config, validates=bool(data.validation)):
        log.warning(remark)

    batch_size, iterations = run_length(config, len(splits.pool))
    plan = Plan(
        config,
        recipe,
        start,
        layout,
        weights,
        *data,
        splits.pool,
        splits.folds,
        prepares_training,
        batch_size,
        iterations,
    )
    if start.checkpoint and start.checkpoint.data_fingerprint != plan.data_fingerprint:
        raise cannot_resume(config, data.training.source if data.training else "none")
    return plan


def _find_samples(
    flags: Settings, start: StartingPoint, *, has_arrays: bool, dry_run: bool
) -> tuple[Sources, Needs, Layout]:
    """Return the data flags that hold for the run, the parts of the data that it needs, and their files."""
    stated = dict(flags)
    if start.checkpoint:
        stated = stored_settings(start.checkpoint, flags) | stated
    if not start.weights:  # a saved network keeps its size
        preset = PRESETS.get(flags.get("preset", ""), {})
        stated = {name: preset[name] for name in SIZING if name in preset} | stated
    sources = Sources.of(stated)
    trains, tests = asks_to_train(stated), stated.get("classify") != 0
    # New weights that are only saved still take their size from the data, if any is named.
    needs_shape = start.is_new and not tests and sources.name_data
    needs = Needs(
        training=trains or needs_shape,
        test=tests,
        keeps_detail=start.is_new and flags.get("preset") != ORIGINAL,
    )
    if has_arrays:
        return sources, needs, Layout()
    if dry_run and _would_resize_mnist(sources, start):
        return sources, needs._replace(training=False, test=False), Layout()
    sources = own_sources(sources, start.weights, needs, as_original=True)
    if dry_run:
        shown = needs._replace(training=needs.training or sources.name_data)
        return sources, *find_available_layout(sources, shown, start.metadata)
    return sources, needs, find_layout(sources, needs, start.metadata)


def _would_resize_mnist(sources: Sources, start: StartingPoint) -> bool:
    """Tell whether no data is named and the model is for another size. That is slow, and shows nothing."""
    has_data = sources.name_data or has_mnist(user_path("."))
    return not has_data and (start.is_pretrained or (start.is_new and bool(sources.image_size)))


def _read(
    flags: Settings,
    start: StartingPoint,
    sources: Sources,
    needs: Needs,
    layout: Layout,
    arrays: Mapping[Split, Stored] | None,
) -> LoadedData:
    trains = asks_to_train(flags) and needs.training
    # Frozen layers, and a test, take the images a few at a time.
    needs = needs._replace(streams=not (start.is_new and trains))
    measures = trains and not (start.has_trained or start.checkpoint)
    return read_layout(layout, sources, needs, start.metadata, arrays=arrays, measures=measures)


def _split(
    config: Config, start: StartingPoint, loaded: LoadedData, *, trains: bool, holds_out: bool
) -> tuple[StartingPoint, Division]:
    data = loaded.data
    if trains and not data.training:
        raise LenetError(f"there are no images to train on; give them, or use {flag('iterations', 0)}")
    past = past_of(start.weights, start.seen, loaded.sources, data)
    if start.checkpoint and trains:
        assert data.training
        division = divide_again(data, past, config.validation, start.checkpoint.validation)
        if not (division and start.checkpoint.data_fingerprint):
            raise cannot_resume(config, data.training.source)
        was_tested = division.data.test or len(past.seen.held_out) or past.seen.crossing
        if config.classify and data.training.files and not was_tested:
            raise LenetError(
                f"this run held no test images out; name some with {flag('test_images')}, or use "
                f"{flag('classify', 0)}",
                Exit.BAD_TEST_DATA,
            )
        return start, division
    may_cross = trains and solver_type(config).can_cross_validate and not config.validation
    wishes = Wishes(
        trains, holds_out, config.validation, config.keep_best or bool(config.patience), may_cross
    )
    start = rewound(start, past, wishes, config)
    division = divide(data, past if past.seen is start.seen else replace(past, seen=start.seen), wishes)
    if (test := division.data.test) and test.is_all_copies:
        problem = (
            f"{test.source}: every test image is a training image or a copy of one, so there is no test error"
        )
        if not trains:
            raise LenetError(f"{problem}; name others with {flag('test_images')}", Exit.BAD_TEST_DATA)
        log.warning(problem)
    return start, division


def _metadata_after_training(config: Config, start: StartingPoint, loaded: LoadedData) -> ModelMetadata:
    """Return the metadata that the trained network will have, but for its classes and its data."""
    metadata, training = loaded.metadata, loaded.data.training
    assert training
    preparation = metadata.preparation
    if start.has_trained:
        preparation = (start.metadata or ModelMetadata()).preparation
        if preparation == "strokes" and training.is_published:  # IDX files are never altered
            preparation = choose_preparation(training, metadata)
    frozen = config.freeze if config.freezes else None
    return replace(metadata, preparation=preparation, mirrors=config.flip, frozen=frozen, temperature=1.0)


def _with_prepared_training(data: Data, metadata: ModelMetadata) -> Data:
    assert data.training
    return data._replace(training=prepared(data.training, metadata))
