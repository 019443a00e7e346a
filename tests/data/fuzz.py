"""Damages a file of each format and reads it under a cap on memory. Its arguments: a seed and the rounds."""

import json
import random
import resource
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pillow_heif
import pyarrow.parquet

from lenet_cli.system.errors import LenetError
from tests.data.samples import (
    IMAGES,
    LABELS,
    csv_text,
    encoded,
    load,
    table,
    write,
    write_cifar,
    write_folders,
)

SPARE_BYTES = 700 << 20
SMALL = IMAGES[:6, 10:18, 10:18]
PIECES = [
    b"",
    b"\0",
    b'"',
    b",",
    b"\n",
    b" ",
    b"-",
    b"e9",
    b"/",
    b"..",
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"7777",
]


def seeds():
    """Each file to damage, with the flags that read it."""
    write_folders("folders", SMALL, LABELS[:6] % 2)
    for kind in ("zip", "tar", "gztar", "bztar", "xztar"):
        archive = shutil.make_archive("packed", kind, "folders")
        yield archive, {"data_dir": archive}
    for kind in (
        "PNG",
        "JPEG",
        "GIF",
        "TIFF",
        "WEBP",
        "BMP",
        "PCX",
        "TGA",
        "JPEG2000",
        "ICO",
        "SGI",
        "DDS",
        "HEIF",
    ):
        shutil.copytree("folders", kind)
        yield (
            write(f"{kind}/0/x.png", encoded(np.kron(SMALL[0], np.ones((2, 2), np.uint8)), kind)),
            {"data_dir": kind},
        )
    rows = table(SMALL, LABELS[:6] % 3)[1:]
    names = "".join(f"@attribute p{place} real\n" for place in range(64))
    tables = {
        "last.csv": csv_text([*row[1:], "abc"[int(row[0]) % 3]] for row in rows),
        "hot.csv": csv_text([*row[1:], *("10" if int(row[0]) % 2 else "01")] for row in rows),
        "cell.csv": csv_text(
            [
                ["y", "pixels", "Usage"],
                *([r[0], " ".join(r[1:]), ("train", "test")[r[0] < "2"]] for r in rows),
            ]
        ),
        "set.arff": f"@relation r\n@attribute class real\n{names}@data\n{csv_text(rows)}",
    }
    for name, text in tables.items():
        yield write(name, text), {"train_images": name}
    write("x.csv", csv_text(row[1:] for row in rows))
    yield write("y.csv", "id,label\n" + "1,a\n2,b\n" * 3), {"train_images": "x.csv", "train_labels": "y.csv"}
    yield write("names.txt", "id,name\n0,a\n1,b\n"), {"data_dir": "folders", "class_names": "names.txt"}
    for place, image in enumerate(SMALL):
        write(f"listed/{place}.png", encoded(image))
    text = "file,a,b,split\n" + "".join(
        f"{n}.png,{n % 2},{1 - n % 2},{'train' if n < 4 else 'test'}\n" for n in range(6)
    )
    yield write("listed/all.csv", text), {"data_dir": "listed"}
    shutil.copytree("listed", "lines", ignore=shutil.ignore_patterns("*.csv"))
    text = "".join(json.dumps({"file_name": f"{n}.png", "label": n % 2}) + "\n" for n in range(6))
    yield write("lines/metadata.jsonl", text), {"data_dir": "lines"}
    shutil.copytree("listed", "pairs", ignore=shutil.ignore_patterns("*.csv"))
    yield write("pairs/a.txt", "".join(f"{n}.png kind {n % 2}\n" for n in range(6))), {"data_dir": "pairs"}
    np.savez("set.npz", x=SMALL, y=list("ababab"))
    yield "set.npz", {"data_dir": "set.npz"}
    write("arrays/.keep", "")
    for name in "ab":
        np.save(f"arrays/{name}.npy", SMALL + ord(name))
    yield "arrays/a.npy", {"data_dir": "arrays"}
    write_cifar("cifar")
    yield "cifar/cifar-10-batches-bin/data_batch_1.bin", {"data_dir": "cifar"}
    for name, column in (("pictures", [{"bytes": encoded(x)} for x in SMALL]), ("lists", SMALL.tolist())):
        pyarrow.parquet.write_table(
            pyarrow.table({"image": column, "label": LABELS[:6] % 2}), f"{name}.parquet"
        )
        yield f"{name}.parquet", {"train_images": f"{name}.parquet"}


def damaged(content, generator):
    for _ in range(generator.randint(1, 4)):
        # Headers and footers matter most.
        place = generator.choice(
            [generator.randrange(200), -generator.randrange(400), generator.randrange(1 << 20)]
        )
        place %= len(content) or 1
        piece = generator.choice(
            [*PIECES, generator.randbytes(1), generator.randbytes(1), generator.randbytes(4)]
        )
        length = generator.choice([len(piece), len(piece), len(piece), 0, 9, len(content)])
        content = content[:place] + piece + content[place + length :]
    return content


def main(seed, rounds):
    pillow_heif.register_heif_opener()
    generator, outcomes, cases = random.Random(seed), Counter(), list(seeds())
    for _, flags in cases:
        load(**flags)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES, resource.RLIM_INFINITY))
    for path, flags in cases:
        whole = Path(path).read_bytes()
        for _ in range(rounds):
            Path(path).write_bytes(damaged(whole, generator))
            try:
                training, _ = load(**flags)
                assert len(training.images) == len(training.labels) > 0 and training.images.dtype == np.uint8
                outcomes["read"] += 1
            except LenetError as error:
                outcomes["out of memory" if "fit in memory" in str(error) else "refused"] += 1
        Path(path).write_bytes(whole)
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
