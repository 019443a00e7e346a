"""Finding the files that a run needs, and reading their images."""

from collections.abc import Mapping

from lenet_cli.config.flags import SIZING, Settings, asks_to_train
from lenet_cli.config.original import ORIGINAL, is_original_job
from lenet_cli.config.presets import preset_of
from lenet_cli.config.recipes import Recipe
from lenet_cli.config.resuming import stored_settings
from lenet_cli.data.discovery.layout import find_available_layout, find_layout
from lenet_cli.data.discovery.mnist_files import has_mnist
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.loading import LoadedData, read_layout, sources_for_network
from lenet_cli.data.names import Split
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Needs, Sources, parse_size
from lenet_cli.model.metadata import MNIST_SHAPE
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.paths import user_path


class DataReader:
    """Reads a run's images. Making one only finds the files, since the recipe decides how to read them."""

    def __init__(
        self, flags: Settings, start: StartingPoint, arrays: Mapping[Split, Stored] | None, *, dry_run: bool
    ) -> None:
        self._flags = flags
        self._arrays = arrays
        self.sources, self.needs, self.layout = _find_samples(
            flags, start, has_arrays=bool(arrays), dry_run=dry_run
        )
        self.trains = self.needs.training and asks_to_train(_early_settings(flags, start))

    def read(self, start: StartingPoint, recipe: Recipe | None) -> LoadedData:
        """Read the images as this starting network needs them. `recipe` is None if none is chosen yet."""
        # Frozen layers, and a test, take only a few images at a time.
        streams = not (start.is_new and self.trains)
        # A network's first training measures its preprocessing. Every later run keeps that.
        measures = self.trains and not (start.has_trained or start.checkpoint)
        keeps_levels = recipe is not None and is_original_job({**recipe.flags, **self._flags})
        needs = self.needs._replace(streams=streams, brightens=measures and not keeps_levels)
        return read_layout(
            self.layout, self.sources, needs, start.weights, arrays=self._arrays, measures=measures
        )


def _early_settings(flags: Settings, start: StartingPoint) -> Settings:
    """Return the settings that say which data to read, as far as they are known before any is read."""
    if start.checkpoint:
        return stored_settings(start.checkpoint, flags) | dict(flags)
    if start.weights or start.adapts:  # a saved network keeps its image size, whatever the preset's is
        return flags
    preset = preset_of(flags)
    return {name: preset[name] for name in SIZING if name in preset} | dict(flags)


def _find_samples(
    flags: Settings, start: StartingPoint, *, has_arrays: bool, dry_run: bool
) -> tuple[Sources, Needs, Layout]:
    """Return the data flags that hold for the run, the parts of the data that it needs, and their files."""
    settings = _early_settings(flags, start)
    sources = Sources.of(settings)
    tests = settings.get("classify") != 0
    # New weights that are only saved still take their size from the data, and a dry run shows all of it.
    inspects_data = sources.has_data_flags and (dry_run or (start.is_new and not tests))
    needs = Needs(
        training=asks_to_train(settings) or inspects_data,
        test=tests,
        keeps_detail=start.is_new and flags.get("preset") != ORIGINAL,
    )
    if has_arrays:
        return sources, needs, Layout()
    if dry_run and _would_resize_mnist(sources, start):  # that is slow, and shows the user nothing
        needs = needs._replace(training=False, test=False)
        return sources, needs, find_layout(sources, needs)
    sources = sources_for_network(sources, start.weights, needs, as_original=True)
    if dry_run:
        return sources, *find_available_layout(sources, needs, start.metadata)
    return sources, needs, find_layout(sources, needs, start.metadata)


def _would_resize_mnist(sources: Sources, start: StartingPoint) -> bool:
    """Tell whether the run would fall back on MNIST, with a model that is for another image size."""
    has_data = sources.has_data_flags or has_mnist(user_path("."))
    is_resized = start.is_new and parse_size(sources.image_size) not in (None, MNIST_SHAPE[1:])
    return not has_data and (start.is_pretrained or is_resized)
