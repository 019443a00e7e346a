"""Jobs that worked in release 0.1.0. With that release on PYTHONPATH, this script records what it did."""

import contextlib
import io
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors import safe_open

from lenet_cli.cli.main import COMMANDS, execute
from tests.support.commands import ROOT, tiny, write_idx

FIXTURES = ROOT / "tests" / "fixtures"
RECORDING, HELD_OUT = FIXTURES / "first_release.json", FIXTURES / "held_out_v1"
IMAGES, LABELS = tiny()[0][:120, ::2, ::2], tiny()[1][:120] % 3
TRAIN, TEST = (IMAGES[:90], LABELS[:90]), (IMAGES[90:], LABELS[90:])
RUN = ["--backend=reference", "--random_seed=1", "--model=dense4", "--init=he", "--batch_size=8"]
RUN += ["--iterations=30", "--learning_rate=0.1"]
PETS = ("cat", "Dog 10", "dog 2")


def folders(root, images, labels, names=PETS, inner=""):
    for place, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = Path(root, names[label], inner.format(f"{names[label]}{place % 2}"), f"{place}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


def table(name, images, labels=None, header=""):
    Path(name).parent.mkdir(exist_ok=True)
    columns = [images.reshape(len(images), -1)]
    np.savetxt(
        name, np.column_stack([labels, *columns] if labels is not None else columns), "%d", ",", header=header
    )


def write_inputs():
    for folder in ("idx", "torch/MNIST/raw"):
        Path(folder).mkdir(parents=True)
        write_idx(folder, "train", *TRAIN)
        write_idx(folder, "t10k", *TEST)
    for name in ("emnist-letters", "emnist-digits"):
        for part, (images, labels) in (("train", TRAIN), ("test", TEST)):
            write_idx("emnist", f"{name}-{part}", images, labels + 1)
    folders("whole", IMAGES, LABELS)
    folders("nested", IMAGES, LABELS, inner="{}")
    folders("vehicles", IMAGES, LABELS, ("bus", "freight train", "train"))
    folders("stamps", IMAGES, LABELS, ("invalid", "test tube", "valid"))
    folders("digits", IMAGES, LABELS, ("1", "2", "10"))
    for root in ("parts", "extras"):
        folders(f"{root}/train", *TRAIN)
        folders(f"{root}/Testing", *TEST)
    folders("extras/more", *TEST)
    Path("extras/sizes.csv").write_text("file,width\n0.png,14\n1.png,14\n")
    table("kaggle/train.csv", IMAGES, LABELS)
    table("kaggle/test.csv", TEST[0])
    Path("kaggle/sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    table("tables/mnist_train.csv.gz", *TRAIN)
    table("tables/mnist_test.csv", *TEST, header="label," + ",".join(f"pixel{i}" for i in range(196)))
    table("lone/anything.csv", IMAGES, LABELS)
    for folder in ("arrays", "keras"):
        Path(folder).mkdir()
    arrays = dict(zip(("x_train", "y_train", "x_test", "y_test"), (*TRAIN, *TEST), strict=True))
    for name, values in arrays.items():
        np.save(f"arrays/{name}.npy", values)
    np.savez("keras/mnist.npz", **arrays)
    np.savez("plain.npz", IMAGES / 255, LABELS)
    Path("cut").write_bytes(Path("idx/train-images-idx3-ubyte").read_bytes()[:-9])


IDX_FLAGS = [
    f"--{flag}_{kind}=idx/{part}-{kind}-idx{rank}-ubyte"
    for flag, part in (("train", "train"), ("test", "t10k"))
    for kind, rank in (("images", 3), ("labels", 1))
]
FOLDERS = "idx torch whole nested vehicles stamps digits parts extras kaggle tables lone arrays keras"
DATA = [
    *(f"--data_dir={name}" for name in FOLDERS.split()),
    " ".join(IDX_FLAGS),
    "--data_dir=idx --train_images=train-images-idx3-ubyte.gz",
    "--data_dir=emnist --train_images=emnist-letters-train-images-idx3-ubyte",
    "--data_dir=plain.npz",
    "--data_dir=whole --validation=20",
    "--data_dir=whole --classify=0",
    "--data_dir=idx --test_images=tables/mnist_test.csv",
    "--data_dir=tables --train_images=lone/anything.csv",
    "--train_images=parts",
    "--train_images=parts/train",
    "--train_images=parts/train --test_images=parts/Testing",
    "--train_images=parts --test_images=extras",
    "--train_images=tables/mnist_train.csv",
    "--train_images=keras/mnist.npz",
    "--train_images=arrays/x_train.npy",
    "--train_images=arrays/x_train.npy --test_images=arrays/x_test.npy --test_labels=arrays/y_test.npy",
    "--train_images=lone/anything.csv --test_images=idx",
]
USES = [
    "evaluate --weights_dir=old --data_dir=whole",
    "evaluate --weights_dir=old --data_dir=whole --json",
    "evaluate --weights_dir=old --data_dir=parts --json",
    "evaluate --weights_dir=old --test_images=whole --json",
    "evaluate --checkpoint=old/run --data_dir=whole --json",
    "--weights_dir=old --pretrained --iterations=0 --data_dir=whole --backend=reference --random_seed=1",
    "--resume=old/run --data_dir=whole --backend=reference --json",
    "predict --weights_dir=old whole/cat/1.png tables/mnist_test.csv --raw",
    "predict --weights_dir=old whole/cat/1.png --raw --json",
    "info --weights_dir=old --json",
    "export old.h --weights_dir=old --data_dir=whole --int8",
    "--data_dir=absent",
    "--data_dir=emnist",
    "--train_images=cut --train_labels=idx/train-labels-idx1-ubyte --classify=0",
    "--train_images=idx/train-images-idx3-ubyte",
    "--data_dir=idx --test_images=absent",
    "evaluate --weights_dir=old --data_dir=absent",
    "evaluate --weights_dir=absent --data_dir=idx",
]


def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
        status = execute([str(each) for each in arguments])
    text = re.sub(r'(Iteration time: |"iteration_ms": )[\d.e-]+', r"\g<1>0", out.getvalue())
    is_json = text.startswith(("{", "["))
    return {"status": status, "out": json.loads(text) if is_json else text}


def train(flags):
    """The output, and what the checkpoint says of the images, their order and their classes."""
    Path("run").unlink(missing_ok=True)
    outcome = run(*RUN, *flags.split(), "--checkpoint=run")
    assert outcome["status"] == 0
    with safe_open("run", "numpy") as file:
        stored = json.loads(file.metadata()["run"])
    return outcome | {"data": stored["data_fingerprint"], "model": stored["model"]}


def use(command):
    shutil.copytree(HELD_OUT, "old", dirs_exist_ok=True)
    return run(*command.split())


def flags_of(command):
    return dict.fromkeys(re.findall(r"^  (--\w+)", run(command, "--help")["out"], re.MULTILINE), True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_inputs()
        shutil.rmtree(HELD_OUT, ignore_errors=True)
        saving = "--save_data", f"--weights_dir={HELD_OUT}", f"--checkpoint={HELD_OUT / 'run'}"
        Path("/tmp/pets").symlink_to(Path("whole").resolve())  # a checkpoint stores the path of its data
        run(*RUN, "--data_dir=/tmp/pets", *saving)
        Path("/tmp/pets").unlink()
        record = {each: train(each) for each in DATA} | {each: use(each) for each in USES}
        record |= {each: flags_of(each) for each in COMMANDS}
        rows = (f"{json.dumps(job)}: {json.dumps(outcome)}" for job, outcome in record.items())
        RECORDING.write_text("{\n" + ",\n".join(rows) + "\n}\n")
