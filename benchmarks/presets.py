"""`make bench-presets`: the test error and the whole command's time of each preset, or of the named rows."""

import statistics
import sys
import time
from pathlib import Path

from benchmarks import steps

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
FASHION_MODEL = "conv32x3same,pool2,bn,relu,conv64x3same,pool2,bn,relu,dropout0.2,dense128,bn,relu"
ROWS = {  # flags, the number of seeds, and MPI ranks
    "sprint": ("--preset=sprint", 5, 1),
    "fast": ("--preset=fast", 3, 1),
    "caffe": ("--preset=caffe", 3, 1),
    "augment": ("--preset=fast --epochs=15 --augment", 3, 1),
    "best": ("--preset=best", 1, 1),
    "lstm": ("--preset=fast --model=lstm --epochs=3", 1, 1),
    "fashion": (f"--preset=fast --epochs=5 --data_dir={FASHION} --model={FASHION_MODEL}", 3, 1),
    "sync": ("--preset=fast --sync_every=8", 3, 2),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or ROWS:
        flags, seeds, ranks = ROWS[name]
        if name == "fashion" and not FASHION.is_dir():
            print("fashion: skipped; install it with: apt-get install dataset-fashion-mnist")
            continue
        launcher = (Path(sys.executable).with_name("mpiexec"), "-n", str(ranks)) if ranks > 1 else ()
        short = [flag for flag in flags.split() if not flag.startswith("--epochs")]
        steps.command(*short, "--iterations=1", launcher=launcher)  # compiles
        errors, seconds = [], []
        for seed in range(1, seeds + 1):
            start = time.perf_counter()
            errors.append(
                steps.command(*flags.split(), f"--random_seed={seed}", launcher=launcher)["test_error"]
            )
            seconds.append(time.perf_counter() - start)
        each = ", ".join(f"{error:.2%}" for error in errors)
        print(
            f"{name}: {statistics.mean(errors):.3%} ({each}) in {statistics.mean(seconds):.1f} s", flush=True
        )
