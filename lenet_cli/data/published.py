"""The published sets, whose test images are scored whole so that an error can be compared with others'."""

# The counts of the training and test images, by their shape.
_SIZES = {
    (1, 28, 28): {
        *(60_000, 10_000),  # MNIST, Fashion-MNIST, KMNIST and QMNIST
        *(697_932, 116_323, 112_800, 18_800, 124_800, 20_800, 240_000, 40_000),  # EMNIST
    },
    (3, 32, 32): {50_000, 10_000},  # CIFAR
}


def has_published_size(shape: tuple[int, ...]) -> bool:
    """Tell whether an array of (count, channels, height, width) is as large as a split of a published set."""
    count, channels, height, width = shape
    return count in _SIZES.get((channels, height, width), ())
