"""Running a model's frozen layers once for each image, and not once in every epoch."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import InferenceContext, require_memory
from lenet_cli.model.folding import folded
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.progress import progress
from lenet_cli.training.ranks import Ranks


class Features(NamedTuple):
    frozen: Weights  # of the layers that give them
    rest: Model  # which takes them for its images

    @classmethod
    def of(cls, weights: Weights) -> Self | None:
        """The last frozen output that all later layers depend on, if it takes no more bytes than an image."""
        model = weights.model
        for node in reversed([node for node in model.nodes if node.frozen]):
            before, after = model.nodes[: node.position + 1], model.nodes[node.position + 1 :]
            is_only_way = all(min(later.inputs) >= node.position for later in after)
            if is_only_way and 4 * math.prod(node.output_shape) <= math.prod(model.input_shape):
                return cls(replace(weights, model=replace(model, nodes=before)), replace(model, nodes=after))
        return None

    def compute(self, backend: Backend, images: Array, ranks: Ranks) -> Array:
        """Each rank computes a share, and gets them all."""
        features = np.zeros((len(images), *self.rest.input_shape), np.float32)
        share = ranks.share(len(images))
        if len(mine := features[share]):
            require_memory(backend, self.frozen.model, 1)
            context = InferenceContext(backend, backend.place(folded(self.frozen)), images[share])
            with progress("Running the frozen layers", "images", len(mine)) as bar:
                for places, rows in context.batches():
                    mine[places] = rows.reshape(mine[places].shape)
                    bar.update(len(rows))
        ranks.add_up(features)
        return features
