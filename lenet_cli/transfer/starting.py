"""Finding the network that a run starts from."""

from dataclasses import replace

from lenet_cli.config.flags import Settings
from lenet_cli.config.presets import preset_of
from lenet_cli.data.sources import Sources, requested_metadata
from lenet_cli.model.layer_list import DEFAULT_MODEL, parse_layers
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import load_checkpoint
from lenet_cli.storage.outputs import DESCRIPTION
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.storage.tensor_files import metadata_of
from lenet_cli.storage.weight_files import is_described
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path


def find_starting_point(flags: Settings, network: Weights | None, *, downloads: bool) -> StartingPoint:
    """Return what the flags, or their preset, start from. `network` is one that the Python API was given.

    Without `downloads`, a pretrained network is not fetched: it has the right layers, and zeros for weights.
    """
    parse_layers(flags.get("model", DEFAULT_MODEL))  # a typing error need not wait for the data
    preset = preset_of(flags)
    if network:
        _refuse_other_starts(flags)
        start = StartingPoint(network, adapts=True)
    elif "resume" in flags:
        checkpoint = load_checkpoint(user_path(flags["resume"]))
        return StartingPoint(checkpoint.weights, checkpoint)
    elif flags.get("pretrained"):
        if "init_from" in flags:
            raise LenetError(
                f"{flag('pretrained', True)} and {flag('init_from')} both name the weights to start from; "
                "leave one out"
            )
        start = StartingPoint.at(user_path(flags.get("weights_dir", ".")))
    elif name := flags.get("init_from", preset.get("init_from")):
        start = _init_from(name, flags, downloads=downloads)
    else:
        return StartingPoint()
    if start.bare_files:  # weight files without model.json: only the flags can say which layers they hold
        usual = DEFAULT_MODEL if start.adapts else preset.get("model", DEFAULT_MODEL)
        return replace(start, layer_list=flags.get("model", usual))
    start.require_model(flags.get("model"))
    return start


def truncated_start(whole: StartingPoint, name: str) -> StartingPoint:
    """Return the truncated network of this name, given the pretrained network that it is a part of."""
    from lenet_cli.transfer.truncating import truncated

    assert whole.weights
    return replace(whole, weights=truncated(whole.weights), init_from=name)


def _refuse_other_starts(flags: Settings) -> None:
    """Refuse flags that name weights, when the Python API has been given a network."""
    for name in ("resume", "pretrained", "init_from"):
        if flags.get(name):
            raise LenetError(f"network and {name} both give the weights to start from; leave one out")


def _init_from(name: str, flags: Settings, *, downloads: bool) -> StartingPoint:
    """Load a saved or a pretrained network. Only the latter takes the image size that the flags ask for."""
    from lenet_cli.transfer.pretrained import PRETRAINED, load_pretrained, without_weights
    from lenet_cli.transfer.truncating import TRUNCATED

    if name in TRUNCATED:
        return truncated_start(_init_from(TRUNCATED[name], flags, downloads=downloads), name)
    sizing = Sources(image_size=flags.get("image_size"), fit=flags.get("fit", "stretch"))
    requested = requested_metadata(sizing, None)
    if name in PRETRAINED and not downloads:
        start = StartingPoint(without_weights(name, requested), is_pretrained=True)
        return replace(start, adapts=True, init_from=name)
    path = PRETRAINED[name].file.fetch() if name in PRETRAINED else user_path(name)
    if not (path.is_file() or is_described(path) or any(path.glob("*.bin"))):
        raise LenetError(
            f"{flag('init_from')}: there are no weights at {path}; name a folder of weights, "
            f"a checkpoint, a .safetensors export, or one of {', '.join(PRETRAINED | TRUNCATED)}"
        )
    is_ours = path.is_dir() or metadata_of(path).keys() & {"run", "model"}  # a checkpoint or an export
    if is_ours:
        start = StartingPoint.at(path)
    else:
        start = StartingPoint(load_pretrained(path, requested), is_pretrained=True)
    return replace(start, adapts=True, init_from=name, inputs=(path, path / DESCRIPTION, *path.glob("*.bin")))
