"""One list of cases, and the questions that every back end must answer like the float64 reference."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Chunk, StepConfig
from lenet_cli.backends.context import InferenceContext, TrainingContext
from lenet_cli.model.distortion import draw_grids
from lenet_cli.model.edits import Augmentation, views
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.loss import Loss
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import Model
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.model.randomness import image_keys

TOLERANCE = 2e-4
STEPS = 3


@dataclass(frozen=True)
class Case:
    layers: str
    shape: tuple
    classes: int = 10
    batch: int = 5
    loss: Loss = field(default_factory=Loss)
    optimizer: Optimizer = field(default_factory=Optimizer)
    augment: bool = False
    edits: Augmentation = field(default_factory=Augmentation)
    freeze: str | None = None

    @property
    def step_config(self):
        return StepConfig(self.batch, self.loss, self.optimizer, self.augment, self.edits)

    @property
    def model(self):
        return Model.build(self.layers, self.shape, self.classes).frozen_through(self.freeze)


MOMENTUM = Optimizer(momentum=0.9, weight_decay=0.05, bias_rate=2.0)
NESTEROV = Optimizer(momentum=0.8, nesterov=True, clip_norm=0.1)
ADAM = Optimizer("adam", weight_decay=0.1, bias_rate=0.5)
ADAMW = Optimizer("adamw", beta1=0.85, beta2=0.98, weight_decay=0.5, clip_norm=0.5)
EDITS = Augmentation(flip=True, shift=3, cutout=3, jitter=0.4)

# ONNX Runtime and PyTorch check these too, so their layers need a form in onnx_graph.py and in peer.py.
WITH_PEERS = {
    "lenet": Case("lenet", (1, 28, 28), batch=9),
    "lenet, odd sides": Case("lenet", (1, 27, 31), classes=13, batch=3),
    "seven channels": Case("conv7x3,relu,pool2,conv19x5same,relu,pool2,dense33,relu", (3, 13, 16), 3),
    "unpooled": Case("conv9x2,relu,conv17x5,conv70x3same,relu", (2, 10, 9), batch=2, optimizer=MOMENTUM),
    "wide kernels": Case("conv8x3same,pool2,conv70x2,conv3x4", (8, 13, 11), batch=3),
    "large tiles": Case("conv5x3same,conv6x3,relu,pool2,conv4x7same,pool2", (4, 13, 7), batch=4),
    "odd tiles": Case("conv4x3same,conv5x3same,pool2", (4, 15, 15), batch=2),
    "a dropped edge": Case("conv4x1,relu,bn,conv4x3,pool2", (1, 7, 7), batch=3),
    "one image": Case("conv1x1,pool2", (1, 3, 2), classes=2, batch=1),
    "many images": Case("dense131,relu,dense67", (1, 9, 23), classes=47, batch=135, optimizer=NESTEROV),
    "normalised": Case("conv6x3,pool2,bn,relu,dropout0.3,dense21,bn,dropout0.5,relu", (1, 9, 8), batch=11),
    "normalised, then pooled": Case(
        "conv5x2,bn,relu,pool2,conv19x1,bn,gelu,pool2,bn,pool2,relu", (1, 20, 17), optimizer=MOMENTUM
    ),
    "many places": Case("conv9x1,conv8x1,relu,gap", (1, 23, 25), batch=3),
    "wide products": Case("conv390x1,conv400x1,gap", (1, 10, 11), batch=2),
    "adam, mse": Case("dense12,relu", (1, 4, 5), loss=Loss("mse", 0.1), optimizer=ADAM),
    "adamw, smoothed": Case("dense12,relu", (1, 4, 5), loss=Loss(smoothing=0.2), optimizer=ADAMW),
    "distorted": Case("dropout0.1,dense12,relu", (3, 11, 14), augment=True),
    "edited": Case("dense12,relu", (3, 7, 10), batch=9, edits=EDITS, optimizer=Optimizer(ema=0.6)),
    "edited and distorted": Case("dense5", (1, 9, 6), augment=True, edits=EDITS),
    "whitened": Case(
        "whiten2,gelu,conv3x3,tanh,bn,gelu",
        (3, 7, 6),
        optimizer=replace(NESTEROV, bias_rate=3, ema=0.9, weight_decay=0.3, decay_all=False),
    ),
    "normalised input": Case("normalise,res2,bn,relu,gelu,gap", (2, 4, 5), batch=3, optimizer=MOMENTUM),
    "frozen": Case("conv4x3same,bn,res4,gap", (4, 4, 5), batch=3, optimizer=MOMENTUM, freeze="conv2"),
    "other pools": Case("conv5x3,tanh,avgpool2,conv4x2,sigmoid,pool3", (2, 15, 13)),
    "strides": Case("conv3x3s2same,relu,pool3s2same,conv4x2s3,gelu,avgpool3s1same,gap", (2, 19, 22), batch=3),
    "strides, then pools": Case("conv9x3s2,relu,pool2,conv3x2s2,pool2", (1, 23, 25), batch=2),
    "overlapping pools": Case("conv2x1,pool2s1,avgpool3s2,pool2s3", (1, 14, 12), batch=3),
    "residual": Case("res2,res3s2,res3,gap", (2, 5, 4), batch=3),
    "wide residual": Case("conv4x1,res4,res5s2,conv4x3s2,gap", (1, 14, 19), batch=2),
    "a stride's dropped edge": Case("conv4x1,conv9x3s2,relu,pool2", (1, 10, 19), batch=2),
    "depthwise": Case("dw3,conv19x1,dw5s2same,ln,dw2s3,gelu_exact", (3, 11, 29), batch=3),
    "products": Case("conv9x2s2,relu,conv35x2s2,gelu_exact,conv8x1,gap,ln", (2, 8, 12), batch=3),
    "convnext": Case("conv8x1,convnext,convnext", (2, 4, 3), batch=3),
    # In `bn,relu,dw,bn` the last layer undoes the first one's scale, whose gradient is then mostly rounding.
    "inverted bottlenecks": Case(
        "conv9x1,uib9e2k3k5,uib8e2k0k3s2,uib8e2k3k0,gap", (3, 5, 6), batch=3, freeze="uib2"
    ),
    "rectified depthwise": Case("dw3same,relu,conv19x1,dw3s2same,relu", (5, 6, 7), batch=3),
    "a scale behind frozen layers": Case("convnext,convnext", (3, 2, 3), batch=2, freeze="conv2"),
    "lstm": Case("lstm7", (2, 5, 6)),
    "two-way lstm": Case("conv3x3,bilstm5,relu", (1, 7, 9)),
    "an lstm's groups": Case("conv1x1,lstm35", (1, 3, 4), batch=41, optimizer=MOMENTUM),
}
# A new layer's case goes here.
CASES = WITH_PEERS | {"lone activations": Case("sigmoid,dense9,tanh,gelu", (1, 4, 5))}


def inputs(case):
    """Weights, images, labels and a chunk. Flat margins give the pooling ties that MNIST is full of."""
    random = np.random.default_rng(1)
    weights = initialise(case.model, "fan_in", 2)
    weights.parameters[:] *= random.uniform(1, 2, weights.parameters.shape)
    weights.statistics[:] += random.uniform(0, 0.5, weights.statistics.shape)
    count = 2 * case.batch + 1
    images = random.integers(0, 256, (count, *case.shape), dtype=np.uint8)
    images[::2, :, : case.shape[1] // 2] = 0
    steps = np.arange(STEPS)
    keys = image_keys(3, steps, np.arange(case.batch))
    chunk = Chunk(
        indices=np.stack([random.permutation(count)[: case.batch] for _ in steps]).astype(np.int32),
        keys=keys,
        coefficients=case.optimizer.coefficients(steps, 0.02 / (1 + steps)),
        grids=draw_grids(keys, *case.shape[1:]) if case.augment else None,
        edits=case.edits.draw(keys, keys, *case.shape[1:]) if case.edits else None,
    )
    return weights, images, random.integers(0, case.classes, count, dtype=np.int32), chunk


def answers(backend, case):
    """Every tensor that a back end yields for a case, by name."""
    weights, images, labels, chunk = inputs(case)
    model = weights.model
    state = backend.place(weights, case.optimizer.moments)
    context = TrainingContext(backend, state, case.step_config, case.batch, images, labels)
    inference = InferenceContext(
        backend, state, images, views(ModelMetadata(mirrors=True, tta=True)) if case.edits else ()
    )
    found = {"scores before training": inference.scores(), "loss": context.train(chunk[:1])}
    found["mistakes, plus one"] = context.mistakes(1) + 1
    gradient = backend.read(state.gradient)
    found |= {f"{slot.name} gradient": slot.view(gradient) for slot in model.trainable}
    found["later losses"] = context.train(chunk[1:])
    change = backend.read(state.parameters) - weights.parameters
    assert not change[: model.trainable_span.start].any(), "a frozen parameter has moved"
    found |= {f"{slot.name} change": slot.view(change) for slot in model.trainable}
    found |= {slot.name: slot.view(backend.read(state.statistics)) for slot in model.statistics}
    found |= {f"moment {index}": moment for index, moment in enumerate(backend.read(state.moments))}
    return found | {"scores after training": inference.scores()}


def assert_conforms(backend, case, tolerance=TOLERANCE):
    expected, found = answers(Backend(np.float64), case), answers(backend, case)
    for name, tensor in expected.items():
        scale = np.linalg.norm(tensor)
        if scale < 1e-12:  # normalisation cancels the bias before it, so only rounding is left to compare
            assert ".bias" in name
            scale = np.linalg.norm(expected[name.replace(".bias", "")])
        error = np.linalg.norm(found[name] - tensor) / scale
        assert error < tolerance, f"{name} is off by {error:.2g} of its size"


class Guarded:
    """A mix-in for host back ends that puts a poisoned zone on both sides of every buffer."""

    ZONE = 256  # bytes

    def zeros(self, shape, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        whole = super().zeros((math.prod(shape) * dtype.itemsize + 2 * self.ZONE,), np.uint8)
        whole[: self.ZONE] = whole[-self.ZONE :] = 0xFF  # NaN as floats, so a stray read shows too
        vars(self).setdefault("guarded", []).append(whole)
        return whole[self.ZONE : -self.ZONE].view(dtype).reshape(shape)

    def assert_guards_whole(self):
        for whole in self.guarded:
            assert (whole[: self.ZONE] == 0xFF).all() and (whole[-self.ZONE :] == 0xFF).all()
