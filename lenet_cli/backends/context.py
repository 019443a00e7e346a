"""A model compiled for one back end and one batch size.

Shapes, buffers and ops are settled here, once. A step only replays them.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np

from lenet_cli.backends import plain
from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Chunk, Feed, Operands, State, StepConfig
from lenet_cli.backends.matching import Launch, Op, match_ops
from lenet_cli.backends.memory import bytes_per_image
from lenet_cli.backends.sharing import Collective, Sharing
from lenet_cli.backends.split_dense import bind_split
from lenet_cli.model.distortion import GRID
from lenet_cli.model.edits import EDIT_LENGTH, Edit
from lenet_cli.model.folding import fold_batch_norms
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.layers.batchnorm import MOMENTUM
from lenet_cli.model.model import IMAGES, Model, TooLarge
from lenet_cli.model.optimizer import COEFFICIENTS
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

MAX_CHUNK_STEPS = 256
MAX_CHUNK_IMAGES = 16384
_VECTOR_COPIES = 10  # of the parameters: host, device, gradient, two moments, packed, and while saving
_FROZEN_COPIES = 4
_FEED_BYTES = 4 * (5 + 2 * GRID**2 + EDIT_LENGTH)  # for each image of a chunk, at most
_CARD_MARGIN = 1.1  # for the gaps between allocations
_LIVE_OUTPUTS = 3  # of one shape, in scoring: an input, an output and a shortcut


def chunk_capacity(batch: int) -> int:
    """The most steps that a context takes at once."""
    return max(1, min(MAX_CHUNK_STEPS, MAX_CHUNK_IMAGES // batch))


def _needed_bytes(backend: Backend, model: Model, trains: bool = True) -> tuple[int, int]:
    """Whatever the batch, and for each of its images."""
    trainable = model.trainable_count * trains
    frozen = sum(slot.size for slot in model.parameters) - trainable
    vectors = 4 * (_VECTOR_COPIES * trainable + _FROZEN_COPIES * frozen)
    return vectors + backend.private_bytes(model), bytes_per_image(match_ops(model, backend.patterns))


def largest_batch(backend: Backend, model: Model, trains: bool = True) -> int:
    """The most images that fit in memory at once. Refuses a model with room for none."""
    available, (fixed, each) = backend.available_bytes(), _needed_bytes(backend, model, trains)
    if fixed + each > available:
        raise TooLarge(
            f"the model is too large for memory: its {model.parameter_count:,} parameters and its buffers "
            f"need about {(fixed + each) / 1e9:,.1f} GB, and there are {available / 1e9:,.1f} GB; "
            "use fewer units or smaller images"
        )
    return (available - fixed) // each


def require_memory(backend: Backend, model: Model, batch: int = 0) -> None:
    """Call this before allocating anything for the model. With no batch, it is only to score."""
    if batch > (largest := largest_batch(backend, model, trains=batch > 0)):
        raise LenetError(
            f"{flag('batch_size')}: a batch of {batch:,} does not fit in memory with this model; "
            f"use at most {largest:,}"
        )


def require_room_on_card(
    card: Backend, scored: Model, trained: Model | None = None, batch: int = 0, count: int = 0
) -> None:
    """For scoring, and beside it for steps of `trained`, whose `count` training images all go to the card."""
    needed, images = sum(_needed_bytes(card, scored, trains=False)), 0
    if trained:
        fixed, each = _needed_bytes(card, trained)
        value_bytes = 1 if trained.nodes[0].inputs[0] == IMAGES else 4  # or else they are features
        images = count * (math.prod(trained.input_shape) * value_bytes + 4)
        needed += images + fixed + batch * (each + chunk_capacity(batch) * _FEED_BYTES)
    if (needed := round(needed * _CARD_MARGIN)) > (free := card.available_bytes()):
        of_images = f", of which the {count:,} training images take {images / 1e6:,.0f} MB" * bool(trained)
        raise LenetError(
            f"the job needs about {needed / 1e6:,.0f} MB of the card's memory{of_images}, and "
            f"{free / 1e6:,.0f} MB are free; take smaller images or batches, or use {flag('backend', 'cpu')}",
            Exit.BAD_GPU,
        )


class TrainingContext:
    """Runs steps of `batch` images on `state`. `images` and `labels` are host arrays, uploaded once."""

    def __init__(
        self,
        backend: Backend,
        state: State,
        step_config: StepConfig,
        batch: int,
        images: Array,
        labels: Array,
        sharing: Sharing | None = None,
    ) -> None:
        self.backend, self.state = backend, state
        self.capacity = chunk_capacity(batch)
        self.feed = feed = _allocate_feed(
            backend,
            state.model,
            self.capacity,
            batch,
            backend.upload(images),
            labels,
            step_config.augment,
            bool(step_config.edits),
        )
        gather, all_operands, ops = _bind(backend, state, feed, True, sharing, step_config.global_batch)
        self.scores = all_operands[-1].y[:, :, 0, 0]
        # The step, as named sections for profilers.
        self.sections: dict[str, list[Launch]] = {"gather": gather}
        for operands, op in zip(all_operands, ops, strict=True):
            self.sections[f"{operands.nodes[0].name} forward"] = op.preparing * operands.training + op.forward
        once = [
            each
            for operands, op in zip(all_operands, ops, strict=True)
            if not operands.training
            for each in op.preparing
        ]
        if once:
            prepare = backend.link(once, state, feed)
            with backend.running():
                prepare()
        self.sections["loss"] = backend.loss(feed, step_config, self.scores, all_operands[-1].dy[:, :, 0, 0])
        for operands, op in zip(all_operands[::-1], ops[::-1], strict=True):
            if operands.dy is not None:
                self.sections[f"{operands.nodes[0].name} backward"] = op.backward
        if sharing:
            self.sections["all-reduce"] = sharing.summing_gradient(backend, state)
        clipping, squares = backend.sum_squares(
            feed, sharing.counted_gradient(state) if sharing else state.trainable[1]
        )
        clipping += sharing.summing_squares(backend, squares) if sharing else []
        update = backend.update(feed, step_config.optimizer, state, squares)
        self.sections["update"] = clipping + update if step_config.optimizer.clip_norm else update
        self._step = self._linked(self.sections)

    def _linked(self, names: Iterable[str]) -> list[Callable[[], None]]:
        parts: list[Callable[[], None]] = []
        launches = itertools.chain(*(self.sections[name] for name in names))
        for talks, group in itertools.groupby(launches, lambda launch: isinstance(launch, Collective)):
            run = list(group)
            parts += [each.run for each in run] if talks else [self.backend.link(run, self.state, self.feed)]
        return parts

    @cached_property
    def _forward(self) -> list[Callable[[], None]]:
        return self._linked(itertools.takewhile(lambda name: name != "loss", self.sections))

    def train(self, chunk: Chunk, meanwhile: Callable[[], None] = lambda: None) -> Array:
        """Take up to `capacity` steps and return the (steps, batch) losses.

        `meanwhile` is called once they are queued, while a GPU is still at work.
        Afterwards `state.gradient` and `scores` are those of the last step.
        """
        self._run(self._step, chunk)
        meanwhile()
        return self.backend.read(self.feed.losses[: len(chunk)])

    def batch_statistics(self, chunk: Chunk) -> Array:
        """Batch norm's means and variances of one step's images. Only the running statistics change."""
        forward, running = self._forward, self.state.statistics[self.state.model.running_span]
        self.backend.write(running, np.zeros(running.shape, np.float32))
        self._run(forward, chunk)
        return self.backend.read(running) / MOMENTUM

    def _run(self, parts: list[Callable[[], None]], chunk: Chunk) -> None:
        backend, feed, steps = self.backend, self.feed, len(chunk)
        for name, rows in vars(feed.rows).items():
            if rows is not None:
                backend.write(rows[:steps], getattr(chunk, name))
        backend.write(feed.cursor, np.zeros(1, np.int32))
        with backend.running():
            for _ in range(steps):
                for part in parts:
                    part()

    def mistakes(self, steps: int) -> Array:
        """For each step of the latest chunk, how many of its images got the wrong answer."""
        return self.backend.read(self.feed.mistakes[:steps]).sum(axis=1)


class InferenceContext:
    """Scores host `images` a batch at a time, with whatever `state` holds then. It averages any `views`."""

    def __init__(
        self,
        backend: Backend,
        state: State,
        images: Array,
        views: Sequence[Edit] = (),
        *,
        state_changes: bool = True,
    ) -> None:
        self.backend, self._views = backend, views or [Edit()]
        self._state_changes, self._is_prepared = state_changes, False
        fixed, each = _needed_bytes(backend, state.model, trains=False)
        room = (backend.available_bytes() - fixed) // each // 8  # leave most of it to training
        shapes = Counter(nodes[-1].output_shape for nodes, _ in match_ops(state.model, backend.patterns))
        outputs = sum(math.prod(shape) * min(count, _LIVE_OUTPUTS) for shape, count in shapes.items())
        fitting = 1 << (backend.evaluation_bytes // (4 * outputs) or 1).bit_length() - 1  # a power of two
        self.batch = max(1, min(len(images), backend.evaluation_batch, room, fitting))
        self._images, waiting = images, backend.zeros((self.batch, *images.shape[1:]), images.dtype)
        self.feed = _allocate_feed(
            backend, state.model, 1, self.batch, waiting, None, augment=False, edits=bool(views)
        )
        backend.write(self.feed.rows.indices[0], np.arange(self.batch, dtype=np.int32))
        gather, all_operands, ops = _bind(backend, state, self.feed, training=False)
        self._features, self._scores = all_operands[-1].x, all_operands[-1].y
        preparing = [each for op in ops for each in op.preparing]
        self._prepare = backend.link(preparing, state, self.feed) if preparing else lambda: None
        self._forward = backend.link(gather + [each for op in ops for each in op.forward], state, self.feed)

    @classmethod
    def of(cls, backend: Backend, weights: Weights, images: Array, views: Sequence[Edit] = ()) -> Self:
        """For weights that will not change, and so need no copy on the host."""
        quick = fold_batch_norms(weights)
        vectors = backend.upload(quick.parameters), backend.upload(quick.statistics)
        return cls(backend, State(quick.model, *vectors), images, views, state_changes=False)

    def batches(
        self, with_features: bool = False, others: Array | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """Each batch's place among the images, and its (images, classes) outputs before softmax.

        `with_features`, each row goes on with the class layer's inputs. `others` are images of the same
        shape, to be scored in place of the context's own.
        """
        backend, images = self.backend, self._images if others is None else others
        with backend.running():
            if self._state_changes or not self._is_prepared:
                self._prepare()
                self._is_prepared = True
            for start in range(0, len(images), self.batch):
                some = images[start : start + self.batch]  # a short last batch keeps some old ones
                backend.write(self.feed.images[: len(some)], some)
                by_view = [self._score(view, with_features) for view in self._views]
                scores = (np.mean(by_view, axis=0) if by_view[1:] else by_view[0])[: len(some)]
                if not np.isfinite(scores).all():
                    raise LenetError(
                        "the network's outputs overflow, as after diverging; "
                        f"train it with a lower {flag('learning_rate')}",
                        Exit.DIVERGED,
                    )
                yield slice(start, start + len(scores)), scores

    def scores(self) -> Array:
        return np.concatenate([scores for _, scores in self.batches()])

    def _score(self, view: Edit, with_features: bool) -> Array:
        if self.feed.rows.edits is not None:
            self.backend.write(self.feed.rows.edits[0], np.tile(view.rows(), (self.batch, 1)))
        self._forward()
        scores = self.backend.read(self._scores).reshape(self.batch, -1)
        if not with_features:
            return scores
        return np.hstack([scores, self.backend.read(self._features).reshape(self.batch, -1)])


def _allocate_feed(
    backend: Backend,
    model: Model,
    steps: int,
    batch: int,
    images: Array,
    labels: Array,
    augment: bool,
    edits: bool,
) -> Feed:
    rows = Chunk(
        indices=backend.zeros((steps, batch), np.int32),
        keys=backend.zeros((steps, batch), np.uint32),
        coefficients=backend.zeros((steps, COEFFICIENTS)),
        grids=backend.zeros((steps, batch, 2, GRID, GRID)) if augment else None,
        edits=backend.zeros((steps, batch, EDIT_LENGTH)) if edits else None,
    )
    if labels is not None:
        labels = backend.upload(labels.astype(np.int32, copy=False))
    losses, mistakes = backend.zeros((steps, batch)), backend.zeros((steps, batch))
    return Feed(images, labels, rows, losses, mistakes, backend.zeros((1,), np.int32), model.flops)


def _bind(
    backend: Backend,
    state: State,
    feed: Feed,
    training: bool,
    sharing: Sharing | None = None,
    global_batch: int = 0,
) -> tuple[list[Launch], list[Operands], list[Op]]:
    batch, model = feed.batch, state.model
    entry = model.nodes[0].inputs[0]
    values = {entry: backend.activation(batch, model.input_shape)}
    gradients: dict[int, Array] = {entry: None}
    gather = backend.gather(feed, values[entry])
    all_operands, ops = [], []
    # Without a backward pass, an output can take over a buffer that has been read for the last time. Only
    # one of the same shape will do, since threads may be at different layers with different images.
    spare: dict[Shape, list[Array]] = defaultdict(list)
    for nodes, pattern in match_ops(model, backend.patterns):
        first, shape = nodes[0], nodes[-1].output_shape
        d_inputs, sums, adds = [], [], False
        sources = [each for node in nodes for each in node.inputs if each < first.position]
        for source in sources:
            # Where a value forks, its last consumer writes the gradient, and the earlier ones add theirs.
            d_input = gradients[source]
            adds = d_input is not None and model.consumers(source)[-1] not in nodes
            if adds and not (pattern and pattern.adds_to_dx):
                d_input, adds = backend.activation(batch, d_input.shape[1:]), False
                sums += backend.accumulate(feed, gradients[source], d_input)
            d_inputs.append(d_input)
        # No gradient flows back past the first layer that learns.
        trains = training and not first.frozen
        learns = any(each is not None for each in d_inputs) or any(node.parameters for node in nodes)
        y, dy = spare[shape].pop() if spare[shape] else backend.activation(batch, shape), None
        if trains and learns:
            in_place = pattern and pattern.in_place and d_inputs[0] is not None and first.input_shape == shape
            dy = d_inputs[0] if in_place else backend.activation(batch, shape)
        operands = Operands(
            nodes, state, feed, trains, [values[each] for each in sources], y, d_inputs, dy, adds
        )
        bind = partial(pattern.bind, backend) if pattern else partial(plain.layer, backend.xp)
        if sharing and first.name in sharing.split:
            op = bind_split(backend, operands, bind, sharing.ranks, global_batch)
        else:
            op = bind(operands)
        all_operands.append(operands)
        ops.append(Op(op.forward, op.backward + sums, op.preparing))
        values[nodes[-1].position], gradients[nodes[-1].position] = y, dy
        for source in sources:
            if not training and model.consumers(source)[-1] in nodes:
                spare[values[source].shape[1:]].append(values[source])
    return gather, all_operands, ops
