"""Runs a saved network on an emulated Cortex-M, and compares its scores with the integer reference's."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from emulator import CORES, emulate
from frames import fitted, from_rgb565, to_rgb565

from lenet_cli import LenetError
from lenet_cli.cli.stored import data_flags, stored_start
from lenet_cli.cli.terminal import printable
from lenet_cli.evaluation.unlabelled import list_files, read_unlabelled
from lenet_cli.exports.images import ExportImages
from lenet_cli.exports.integer.rounding import quantise
from lenet_cli.exports.integer.source import to_c
from lenet_cli.system.atomic import write_files

FRAME = 3, 240, 320


def read(pictures, metadata):
    """Their names, and the images."""
    names, images = [], []
    for item in read_unlabelled(list_files(pictures, metadata), metadata):
        if isinstance(item, LenetError):
            raise item
        names += [item.file] * len(item.inputs.images)
        images += list(item.inputs.images)
    return names, np.array(images)


def main(pictures, core, optimise, camera, **given):
    own = ExportImages(stored_start(given), data_flags(given))
    samples, weights = own.for_calibration(), own.network()
    program = quantise(weights, samples)
    metadata = weights.metadata
    names, images = read(
        pictures, replace(metadata, shape=FRAME, preparation="resize", fit="crop") if camera else metadata
    )
    sent = to_rgb565(images.transpose(0, 2, 3, 1)) if camera else images
    with tempfile.TemporaryDirectory() as folder:
        write_files(to_c(program, weights, Path(folder, "network.c"), samples[0]))
        run = emulate(Path(folder), sent, core, f"-O{optimise}")
    same = 0
    for name, image, answer, scores in zip(names, sent[:, None], run.answers, run.scores, strict=True):
        expected = program.scores(
            fitted(from_rgb565(image), metadata.shape, metadata.fit) if camera else image
        )
        same += np.array_equal(scores, expected[0])
        print(printable(f"{name}: {weights.labels[answer]}"))
    print(f"{same} of {len(names)} images have exactly the reference's scores")
    print(f"{run.instructions:,} instructions an image; {run.flash:,} bytes of flash; {run.ram:,} of RAM")
    return same < len(names)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("pictures", nargs="+", help="files and folders, as for predict")
    parser.add_argument("--weights_dir", help="the network; by default in the working folder")
    parser.add_argument("--data_dir", help="its training data, if that has moved")
    parser.add_argument("--core", choices=CORES, default="m4")
    parser.add_argument("--optimise", choices=("2", "s"), default="2", help="for speed or for size")
    parser.add_argument(
        "--camera", action="store_true", default=False, help="crop them to 320x240 frames in RGB565"
    )
    try:
        sys.exit(main(**vars(parser.parse_args())))
    except (LenetError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
