"""Running the command, and the small jobs that tests give it."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).parent.parent.parent
COMMAND = [sys.executable, "-m", "lenet_cli"]
TINY = f"--data_dir={ROOT / 'data' / 'tiny'}"
PLAIN = (TINY, "--backend=reference", "--random_seed=1")
SMALL = (*PLAIN, "--model=dense16,relu", "--init=he", "--iterations=6")
# Every source of state and of randomness at once.
EVERYTHING = {
    "model": "normalise,dense24,bn,relu,dropout0.2",
    "init": "he",
    "optimizer": "adam",
    "learning_rate": 0.002,
    "lr_policy": "cosine",
    "warmup": 0.1,
    "shuffle": True,
    "augment": True,
    "flip": True,
    "shift": 2,
    "cutout": 5,
    "jitter": 0.1,
    "balance": True,
    "ema": 0.8,
    "tta": True,
    "random_seed": 5,
    "data_dir": str(ROOT / "data" / "tiny"),
}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def expecting(self, status):
        """Fail the test, and show standard error, unless this is the exit status. None allows any."""
        __tracebackhide__ = True
        assert status in (None, self.status), f"exit status {self.status}, not {status}:\n{self.err}"
        return self

    def refused(self, *words):
        """Check that the command failed with one error message, which has all these words."""
        __tracebackhide__ = True
        errors = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert self.status and len(errors) == 1 and "Traceback" not in self.err, self.err
        for word in words:
            assert word in errors[0], f"{word!r} is not in {errors[0]!r}"
        return True


def spawn(*command, **options):
    """Start a program, with pipes for what it prints. `options` are those of `Popen`."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, **pipes | options, text=True)


def finish(process, status=0):
    """Wait for a process, which must end with this exit status."""
    __tracebackhide__ = True
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    return Outcome(process.returncode, out, err).expecting(status)


def run_program(*command, status=0, **options):
    """Run a program, which must end with this exit status."""
    __tracebackhide__ = True
    return finish(spawn(*command, **options), status)


def as_flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def write_idx(folder, prefix, images, labels):
    Path(folder).mkdir(exist_ok=True)
    for name, values in (("images-idx3", images), ("labels-idx1", labels)):
        values = np.asarray(values, np.uint8)
        header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
        Path(folder, f"{prefix}-{name}-ubyte").write_bytes(header + values.tobytes())


def tiny(prefix="train"):
    folder = ROOT / "data" / "tiny"
    images = np.fromfile(folder / f"{prefix}-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 28, 28)
    return images, np.fromfile(folder / f"{prefix}-labels-idx1-ubyte", np.uint8, offset=8)


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def untimed_log(path):
    """Return a log's lines less their last column, `seconds`, which differs from run to run."""
    return [line.rpartition(",")[0] for line in Path(path).read_text().splitlines()]


def wait_for(path, process):
    while not Path(path).exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
