"""Setting up a run. `lenet-train info` does the same, and stops there.

flags -> starting point -> table of samples -> recipe and images -> configuration -> splits -> weights
"""

import logging
import secrets
from collections.abc import Mapping
from dataclasses import replace

from lenet_cli.config.flags import Config, Settings, check_flags
from lenet_cli.config.implied import idle_flags
from lenet_cli.config.original import is_original_job
from lenet_cli.config.recipes import Recipe, recipe_for_images, recipe_for_symbols, recipe_without_pixels
from lenet_cli.config.resolve import resolve_config
from lenet_cli.config.validation import INT32
from lenet_cli.data.checks import check_test_classes, check_training_classes
from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.handwriting import choose_preparation, prepared
from lenet_cli.data.loading import LoadedData, with_prepared_tests
from lenet_cli.data.names import Split
from lenet_cli.data.network_classes import match_data_classes, require_classes
from lenet_cli.data.sources import recorded_flags
from lenet_cli.data.splits.splits import Splits
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.initial_weights import initial_weights
from lenet_cli.training.plan import Plan
from lenet_cli.training.reading import DataReader
from lenet_cli.training.schedule import run_length
from lenet_cli.training.splitting import split_data
from lenet_cli.transfer.starting import find_starting_point, truncated_start

log = logging.getLogger(__name__)


def set_up(
    given: Settings,
    ranks: Ranks,
    arrays: Mapping[Split, Stored] | None = None,
    network: Weights | None = None,
    *,
    dry_run: bool = False,
) -> Plan:
    """Return the plan of a run. The Python API may give `arrays` for files, and `network` for `--init_from`.

    A `dry_run` downloads no pretrained network, and accepts data that lacks a training or a test set.
    """
    flags = check_flags(given)
    if flags.get("random_seed", 0) < 0:  # a negative seed asks for a random one
        del flags["random_seed"]

    # Find the starting network and the files, choose a recipe, and read the images.
    start = find_starting_point(flags, network, downloads=not dry_run)
    reader = DataReader(flags, start, arrays, dry_run=dry_run)
    recipe, start, loaded = _choose_recipe_and_read(flags, start, reader, downloads=not dry_run)
    trains = reader.trains

    # Settle every setting, such as the base learning rate.
    random_seed = int(ranks.from_first(secrets.randbelow(INT32 + 1))[0])
    config = resolve_config(flags, recipe, start, loaded, random_seed)

    # Split the images into training, validation and test sets.
    original_test = _original_test_set(config, loaded)
    holds_out_test = reader.needs.test and not arrays and not original_test
    splits = split_data(config, start, loaded, trains=trains, holds_out_test=holds_out_test)

    # Preprocess the images as the network's metadata says.
    metadata = _metadata(config, start, loaded.metadata, splits)
    if trains or not start.weights:
        metadata = replace(metadata, data={} if arrays else recorded_flags(reader.sources))
    data = with_prepared_tests(splits.data, metadata)
    prepares_training = start.checkpoint.prepares_training if start.checkpoint else start.has_trained
    if data.training and trains and prepares_training:
        data = data._replace(training=prepared(data.training, metadata))

    # Make the first weights, and number the data's classes as the network does.
    weights = initial_weights(config, start, data, splits.train_indices, metadata, reader.sources)
    data = match_data_classes(data, weights)
    if data.training and trains:
        require_classes(data.training, weights.model.classes)

    batch_size, iterations = run_length(config, len(splits.train_indices))
    plan = Plan(
        config=config,
        recipe=recipe,
        start=start,
        layout=reader.layout,
        splits=splits,
        weights=weights,
        training=data.training,
        validation=data.validation,
        test=data.test,
        prepares_training=prepares_training,
        batch_size=batch_size,
        iterations=iterations,
        test_with_copies=_test_with_copies(original_test, data.test, weights),
    )
    _require_resumable(plan)
    _check_classes_and_flags(plan)
    return plan


def _choose_recipe_and_read(
    flags: Settings, start: StartingPoint, reader: DataReader, *, downloads: bool
) -> tuple[Recipe, StartingPoint, LoadedData]:
    """Return the recipe, the starting point and the images. The recipe may bring a pretrained network."""
    part = reader.layout.training if reader.needs.training else reader.layout.test
    recipe = recipe_without_pixels(flags, start, part)
    loaded = None
    if recipe is None:
        loaded = reader.read(start, None)
        recipe = recipe_for_images(flags, start, loaded)
    if start.is_new and recipe.pretrained:
        start = find_starting_point({**flags, "init_from": recipe.pretrained}, None, downloads=downloads)
        loaded = None  # the pretrained network needs the images at its own size
    if loaded is None:
        loaded = reader.read(start, recipe)
    if for_symbols := recipe_for_symbols(recipe, loaded):  # its network is a part of the one in `start`
        assert for_symbols.pretrained
        return for_symbols, truncated_start(start, for_symbols.pretrained), loaded
    return recipe, start, loaded


def _original_test_set(config: Config, loaded: LoadedData) -> Dataset | None:
    """Return the whole test set if lenet.cu could do this run, and otherwise None.

    lenet.cu scores every image of its test files, and never holds out training images instead.
    """
    test = loaded.data.test
    if test and test.is_benchmark_format and is_original_job(config.values()):
        return test
    return None


def _test_with_copies(
    original_test: Dataset | None, test: Dataset | None, weights: Weights
) -> Dataset | None:
    """Return lenet.cu's test set if it differs from ours, which leaves out copies of training images."""
    if original_test and test and len(test.copies):
        return match_data_classes(Data(test=original_test), weights).test
    return None


def _metadata(config: Config, start: StartingPoint, as_read: ModelMetadata, splits: Splits) -> ModelMetadata:
    """Return the metadata that the network will have. Its classes and its data's paths are added later."""
    training = splits.data.training
    metadata = replace(as_read, tta=config.tta)
    if start.checkpoint or not (training and len(splits.train_indices)):
        return metadata
    if start.has_trained:
        preparation = (start.metadata or ModelMetadata()).preparation
        if preparation == "strokes" and training.is_benchmark_format:  # IDX files are never altered
            preparation = choose_preparation(training, metadata)
        metadata = replace(metadata, preparation=preparation)
    frozen = config.freeze if config.freezes else None
    return replace(metadata, mirrors=config.flip, frozen=frozen, temperature=1.0)


def _require_resumable(plan: Plan) -> None:
    """Refuse to resume a run on other data, or to test a resumed run that has no test set."""
    config, checkpoint = plan.config, plan.start.checkpoint
    if not (checkpoint and plan.training and plan.trains):
        return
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


def _check_classes_and_flags(plan: Plan) -> None:
    """Check the data's classes against the network's, and warn of flags that have no effect."""
    if plan.training and plan.trains:
        check_training_classes(plan.training, plan.weights)
    check_test_classes(plan.data, plan.weights)
    for remark in idle_flags(plan.config, validates=bool(plan.validation), is_new=plan.start.is_new):
        log.warning(remark)
