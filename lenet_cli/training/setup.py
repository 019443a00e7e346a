"""Setting up a run. `lenet-train info` does the same, and stops there.

flags -> starting point -> table of samples -> recipe and images -> configuration -> splits -> weights
"""

import logging
import secrets
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lenet_cli.config.flags import SIZING, Config, Settings, asks_to_train, check_flags
from lenet_cli.config.implied import idle_flags
from lenet_cli.config.original import ORIGINAL, is_original_job
from lenet_cli.config.presets import preset_of
from lenet_cli.config.recipes import Recipe, recipe_for_images, recipe_without_pixels
from lenet_cli.config.resolve import resolve_config
from lenet_cli.config.resuming import stored_settings
from lenet_cli.config.validation import INT32
from lenet_cli.data.checks import check_images, check_test_classes
from lenet_cli.data.dataset import Data
from lenet_cli.data.discovery.finding import find_available_layout, find_layout
from lenet_cli.data.discovery.usual import has_mnist
from lenet_cli.data.fitting import fit_data, require_classes
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.handwriting import choose_preparation, prepared
from lenet_cli.data.loading import LoadedData, own_sources, read_layout, with_prepared_tests
from lenet_cli.data.names import Split
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Needs, Sources, origin_of, parse_size
from lenet_cli.data.splits.for_training import SplitConfig, split_as_before, split_for_training
from lenet_cli.data.splits.splits import Splits
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.setup import saved_test_set
from lenet_cli.model.metadata import MNIST_SHAPE, ModelMetadata
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import among
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path
from lenet_cli.training.initial_weights import initial_weights
from lenet_cli.training.plan import Plan
from lenet_cli.training.schedule import run_length
from lenet_cli.training.solvers import solver_type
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
    trains = needs.training and asks_to_train(_stated(flags, start))

    def read_for(start: StartingPoint, recipe: Recipe | None) -> LoadedData:
        streams = not (start.is_new and trains)  # frozen layers, and a test, take a few images at a time
        measures = trains and not (start.has_trained or start.checkpoint)
        keeps_levels = bool(recipe and is_original_job({**recipe.flags, **flags}))
        wanted = needs._replace(streams=streams, brightens=measures and not keeps_levels)
        return read_layout(layout, sources, wanted, start.weights, arrays=arrays, measures=measures)

    recipe = recipe_without_pixels(flags, start, layout.training if needs.training else layout.test)
    loaded = None
    if recipe is None:
        loaded = read_for(start, None)
        recipe = recipe_for_images(flags, start, loaded)
    if start.is_new and recipe.pretrained:
        start = find_starting_point(flags | {"init_from": recipe.pretrained}, None, downloads=not dry_run)
        loaded = None  # it needs the images at its own size
    loaded = loaded or read_for(start, recipe)

    any_seed = int(ranks.from_first(secrets.randbelow(INT32 + 1))[0])
    config = resolve_config(flags, recipe, start, loaded, any_seed)

    # lenet.cu scores its test files whole, and never holds out training images in their place.
    whole_test = loaded.data.test
    if not (whole_test and whole_test.is_verbatim and is_original_job(config.values())):
        whole_test = None
    holds_out_test = needs.test and not arrays and not whole_test
    if trains:
        splits = _split_to_train(config, start, loaded, holds_out_test=holds_out_test)
    else:
        splits = _split_to_test(start, loaded, holds_out_test=holds_out_test)
    if splits.data.test and splits.data.test.is_all_copies:
        log.warning(_all_copies(splits.data.test.source))
    check_images(splits.data if trains else Data(test=splits.data.test))

    metadata = _metadata(config, start, loaded.metadata, splits)
    if trains or not start.weights:
        metadata = replace(metadata, data={} if arrays else origin_of(sources))
    data = with_prepared_tests(splits.data, metadata)
    prepares_training = start.checkpoint.prepares_training if start.checkpoint else start.has_trained
    if data.training and trains and prepares_training:
        data = data._replace(training=prepared(data.training, metadata))

    weights = initial_weights(config, start, data, splits.train_indices, metadata, sources)
    data = fit_data(data, weights)
    if data.training and trains:
        require_classes(data.training, weights.model.classes)
    batch_size, iterations = run_length(config, len(splits.train_indices))
    plan = Plan(
        config, recipe, start, layout, splits, weights, *data, prepares_training, batch_size, iterations
    )
    if whole_test and data.test and len(data.test.copies):
        plan = replace(plan, test_with_copies=fit_data(Data(test=whole_test), weights).test)
    _check(plan)
    return plan


def _stated(flags: Settings, start: StartingPoint) -> Settings:
    """Return the settings that say which data to read, as far as they are known before any is read."""
    if start.checkpoint:
        return stored_settings(start.checkpoint, flags) | dict(flags)
    if start.weights or start.adapts:  # which keep their size, whatever the preset's
        return flags
    preset = preset_of(flags)
    return {name: preset[name] for name in SIZING if name in preset} | dict(flags)


def _find_samples(
    flags: Settings, start: StartingPoint, *, has_arrays: bool, dry_run: bool
) -> tuple[Sources, Needs, Layout]:
    """Return the data flags that hold for the run, the parts of the data that it needs, and their files."""
    stated = _stated(flags, start)
    sources, tests = Sources.of(stated), stated.get("classify") != 0
    # New weights that are only saved still take their size from the data, and a dry run shows all of it.
    wants_to_look = sources.name_data and (dry_run or (start.is_new and not tests))
    needs = Needs(
        training=asks_to_train(stated) or wants_to_look,
        test=tests,
        keeps_detail=start.is_new and flags.get("preset") != ORIGINAL,
    )
    if has_arrays:
        return sources, needs, Layout()
    if dry_run and _would_resize_mnist(sources, start):
        needs = needs._replace(training=False, test=False)
        return sources, needs, find_layout(sources, needs)
    sources = own_sources(sources, start.weights, needs, as_original=True)
    if dry_run:
        return sources, *find_available_layout(sources, needs, start.metadata)
    return sources, needs, find_layout(sources, needs, start.metadata)


def _would_resize_mnist(sources: Sources, start: StartingPoint) -> bool:
    """Tell whether no data is named and the model is for another size. That is slow, and shows nothing."""
    has_data = sources.name_data or has_mnist(user_path("."))
    is_resized = start.is_new and parse_size(sources.image_size) not in (None, MNIST_SHAPE[1:])
    return not has_data and (start.is_pretrained or is_resized)


def _split_to_train(
    config: Config, start: StartingPoint, loaded: LoadedData, *, holds_out_test: bool
) -> Splits:
    data = loaded.data
    if not data.training:
        raise LenetError(f"there are no images to train on; give them, or use {flag('iterations', 0)}")
    if start.checkpoint:
        roles = start.checkpoint.roles_of(data.training.fingerprints, data.training.labels)
        splits = split_as_before(data, start.manifest, roles, start.checkpoint.left_out)
    else:
        split_config = SplitConfig(
            holds_out_test,
            config.validation,
            picks_best_weights=config.keep_best or config.patience > 0,
            solves_class_layer=solver_type(config).solves_class_layer,
            train_size=config.train_size,
            cross_validates=config.cross_validate,
        )
        splits = split_for_training(data, start.manifest_for(loaded), split_config)
    return splits


def _split_to_test(start: StartingPoint, loaded: LoadedData, *, holds_out_test: bool) -> Splits:
    data = loaded.data
    if data.test or (data.training and holds_out_test):
        test = saved_test_set(start, loaded)
        if test.is_all_copies and holds_out_test:
            cure = f"name others with {flag('test_images')}"
            raise LenetError(f"{_all_copies(test.source)}; {cure}", Exit.BAD_TEST_DATA)
        training = data.training
        if training and not data.test:
            others = np.flatnonzero(~among(training.fingerprints, np.sort(test.fingerprints)))
            training = training.subset(others) if len(others) else None
        data = Data(training, data.validation, test)
    return Splits(data, start.manifest)


def _all_copies(source: str) -> str:
    return f"{source}: every test image is a training image or a copy of one, so there is no test error"


def _metadata(config: Config, start: StartingPoint, as_read: ModelMetadata, splits: Splits) -> ModelMetadata:
    """Return the metadata that the network will have, but for its classes and where its data is."""
    training = splits.data.training
    metadata = replace(as_read, tta=config.tta)
    if start.checkpoint or not (training and len(splits.train_indices)):
        return metadata
    if start.has_trained:
        preparation = (start.metadata or ModelMetadata()).preparation
        if preparation == "strokes" and training.is_verbatim:  # IDX files are never altered
            preparation = choose_preparation(training, metadata)
        metadata = replace(metadata, preparation=preparation)
    frozen = config.freeze if config.freezes else None
    return replace(metadata, mirrors=config.flip, frozen=frozen, temperature=1.0)


def _check(plan: Plan) -> None:
    """Refuse to resume on other data, and warn of anything that makes the result misleading."""
    config, checkpoint = plan.config, plan.start.checkpoint
    if checkpoint and plan.training and plan.trains:
        if checkpoint.data_fingerprint != plan.data_fingerprint:
            raise LenetError(
                f"{config.resume} was trained on different data from {plan.training.source}; name the same "
                f"training set, or start a new run from its weights with {flag('init_from', config.resume)}"
            )
        if config.classify and plan.training.files and not plan.test:
            raise LenetError(
                f"this run held no test images out; name some with {flag('test_images')}, or use "
                f"{flag('classify', 0)}",
                Exit.BAD_TEST_DATA,
            )
    check_test_classes(plan.data, plan.weights)
    for remark in idle_flags(config, validates=bool(plan.validation), is_new=plan.start.is_new):
        log.warning(remark)
