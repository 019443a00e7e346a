"""Reading `--model`: a name, or layers separated by commas."""

import re

from lenet_cli.model.layers import LAYERS, Layer
from lenet_cli.model.layers.measured import Measured
from lenet_cli.system.errors import LenetError

DEFAULT_MODEL = "lenet"
NAMED_MODELS = {
    "lenet": "conv20x5,pool2,conv50x5,pool2,dense500,relu",
    "lenet5": "conv6x5same,tanh,avgpool2,conv16x5,tanh,avgpool2,dense120,tanh,dense84,tanh",
    "mlp": "dense512,relu,dense256,relu",
    "lstm": "bilstm96",
    "best": "conv32x5,pool2,bn,relu,conv64x5same,bn,relu,conv64x5,pool2,bn,relu,dense256,bn,relu",
    "resnet18": "normalise,conv64x7s2same,bn,relu,pool3s2same,"
    "res64,res64,res128s2,res128,res256s2,res256,res512s2,res512,gap",
    "convnext_tiny": f"normalise,conv96x4s4,ln,{'convnext,' * 3}ln,conv192x2s2,{'convnext,' * 3}"
    f"ln,conv384x2s2,{'convnext,' * 9}ln,conv768x2s2,{'convnext,' * 3}gap,ln",
    "mobilenetv4_small": "normalise,conv32x3s2same,bn,relu,conv32x3s2same,bn,relu,conv32x1,bn,relu,"
    "conv96x3s2same,bn,relu,conv64x1,bn,relu,"
    f"uib96e3k5k5s2,{'uib96e2k0k3,' * 4}uib96e4k3k0,"
    "uib128e6k3k3s2,uib128e4k5k5,uib128e4k0k5,uib128e3k0k5,uib128e4k0k3,uib128e4k0k3,"
    "conv960x1,bn,relu,gap,conv1280x1,bn,relu",
}
MAX_LAYERS = 200
MAX_WORD_LENGTH = 40


def parse_layers(text: str) -> tuple[Layer, ...]:
    """Parse a model's name or layer list. The class layer is implied, and is not in the result."""
    text = text.strip().lower()
    words = NAMED_MODELS.get(text, text).split(",", MAX_LAYERS)
    if len(words) > MAX_LAYERS:
        raise LenetError(f"the model has more than {MAX_LAYERS} layers, which is the limit; use fewer")
    layers = tuple(_parse_layer(word.strip()) for word in words)
    for layer in layers[1:]:
        if isinstance(layer, Measured):
            raise LenetError(
                f"layer '{layer}' in the model is measured on the images, "
                "so only the first layer can be one; move or remove it"
            )
    return layers


def _parse_layer(word: str) -> Layer:
    candidates = LAYERS if len(word) <= MAX_WORD_LENGTH else []
    for kind in candidates:
        if match := re.fullmatch(kind.syntax, word, re.ASCII):
            try:
                return kind.from_match(*match.groups())
            except ValueError as error:
                raise LenetError(f"layer '{word}' in the model: {error}") from None
    raise LenetError(
        f"unknown layer {word[:MAX_WORD_LENGTH]!r} in the model; give a name ({', '.join(NAMED_MODELS)}) "
        f"or layers separated by commas, such as {', '.join(kind.examples for kind in LAYERS)}. "
        "A layer of your own works only in Python, after its register_layer"
    )
