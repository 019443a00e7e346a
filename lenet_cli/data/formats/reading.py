"""Reading a bundle or its labels, whatever the format. Each reader is imported when it is needed."""

from lenet_cli.data.arrays import require_equal_counts
from lenet_cli.data.files import File
from lenet_cli.data.formats import emnist
from lenet_cli.data.formats.cifar import read_cifar
from lenet_cli.data.formats.detection import format_of
from lenet_cli.data.formats.idx import read_idx_images, read_idx_labels
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.names import Split
from lenet_cli.data.sources import Sources
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError


def read_images(
    file: File, split: Split | None, role: Split | None, sources: Sources, metadata: ModelMetadata
) -> Stored:
    """`split` picks from a file that holds several. With no `role`, its labels do not matter."""
    match kind := format_of(file):
        case "idx":
            stored = Stored(read_idx_images(file))
        case "cifar":
            stored = Stored(*read_cifar(file))
        case "npy" | "npz":
            from lenet_cli.data.formats.numpy_files import read_npy, read_npz

            stored = (
                Stored(read_npy(file)) if kind == "npy" else Stored(*read_npz(file, split or role or "test"))
            )
        case "table":
            from lenet_cli.data.formats.tables import read_table

            stored = read_table(file, split, sources, metadata, bool(role))
        case "parquet":
            from lenet_cli.data.formats.parquet import read_parquet

            stored = read_parquet(file, split, sources, bool(role))
        case "picture":
            raise LenetError(f"{file} is one picture; give a folder that holds a folder for each class")
        case "archive":
            raise LenetError(f"{file} is an archive inside an archive or under another name; unpack it")
    return (
        stored
        if isinstance(stored.images, list)
        else stored._replace(images=emnist.upright(stored.images, file))
    )


def with_labels(stored: Stored, file: File, role: Split, sources: Sources) -> Stored:
    match kind := format_of(file):
        case "idx":
            return stored._replace(labels=read_idx_labels(file))
        case "npy" | "npz":
            from lenet_cli.data.formats.numpy_files import read_npy, read_npz_labels

            return stored._replace(labels=read_npy(file) if kind == "npy" else read_npz_labels(file, role))
        case "table":
            from lenet_cli.data.formats.tables import read_table_labels

            labels, kept, groups = read_table_labels(file, sources)
            require_equal_counts(len(stored.images), len(groups), str(file))
            return stored._replace(labels=labels, kept=kept, groups=groups)
    raise LenetError(f"{file} holds {kind} data, not labels; give an IDX, NumPy or CSV file")


def splits_in(file: File, sources: Sources) -> dict[Split | None, bool]:
    """The splits that a file holds, or None if it is one whole, and whether each has labels in it."""
    match format_of(file):
        case "npz":
            from lenet_cli.data.formats.numpy_files import splits_in_npz

            return splits_in_npz(file)
        case "table":
            from lenet_cli.data.formats.tables import splits_in_table

            return splits_in_table(file, sources)
        case "parquet":
            from lenet_cli.data.formats.parquet import splits_in_parquet

            return splits_in_parquet(file, sources)
        case kind:
            return {None: kind not in ("idx", "npy")}
