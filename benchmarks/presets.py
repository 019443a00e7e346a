"""`make bench-presets`: the test error and the whole command's time of each preset, or of the named rows."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import no_flags, own_images, steps, strangers
from lenet_cli.config.presets import PRESETS

CIFAR = (
    f"--data_dir={Path(folder).absolute()}" if (folder := os.environ.get("CIFAR")) else "--dataset=cifar10"
)
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
FASHION_MODEL = "conv32x3same,pool2,bn,relu,conv64x3same,pool2,bn,relu,dropout0.2,dense128,bn,relu"
ROWS = {  # flags, the number of seeds, and MPI ranks
    "sprint": ("--preset=sprint", 5, 1),
    "fast": ("--preset=fast", 3, 1),
    "caffe": ("--preset=caffe", 3, 1),
    "augment": ("--preset=fast --epochs=15 --augment", 3, 1),
    "best": ("--preset=best", 3, 1),
    "lenet5": ("--preset=fast --model=lenet5", 3, 1),
    "lstm": ("--preset=fast --model=lstm --epochs=3", 1, 1),
    "fashion": (f"--preset=fast --epochs=5 --data_dir={FASHION} --model={FASHION_MODEL}", 3, 1),
    "sync": ("--preset=fast --sync_every=8", 3, 2),
    "cifar": ("--preset=cifar", 3, 1),
    "cifar_best": ("--preset=cifar_best", 1, 1),
    "tiny_in_c": ("--preset=tiny", 3, 1),
    "camera_in_c": ("--preset=camera --flip", 3, 1),
    "fast_in_c": ("--preset=fast", 3, 1),
    "cifar_in_c": ("--preset=cifar", 1, 1),
}


def runs_of(flags, seeds, launcher=()):
    short = [flag for flag in flags if not flag.startswith("--epochs")]
    steps.command(*short, "--iterations=1", launcher=launcher)  # compiles
    for seed in range(1, seeds + 1):
        yield steps.command(*flags, f"--random_seed={seed}", launcher=launcher)


def mean_and_each(values):
    return f"{statistics.mean(values):.3%} ({', '.join(f'{value:.2%}' for value in values)})"


def cost(runs):
    seconds, megabytes = (
        statistics.mean(run["seconds"] for run in runs),
        max(run["megabytes"] for run in runs),
    )
    return f"in {seconds:.1f} s and {megabytes:.0f} MB"


def report_error(name, flags, seeds, ranks):
    launcher = (Path(sys.executable).with_name("mpiexec"), "-n", str(ranks)) if ranks > 1 else ()
    runs = list(runs_of(flags, seeds, launcher))
    return f"{mean_and_each([run['test_error'] for run in runs])} error {cost(runs)}"


def has_cifar():
    return subprocess.run([*steps.COMMAND, "info", CIFAR], capture_output=True).returncode == 0


def report_cifar(name, flags, seeds, _ranks):
    """Dense TFLOP are 6 for each multiply-add of each training image."""
    flops = steps.command("info", CIFAR, *flags)["flops"]
    runs, plain = [], []
    with tempfile.TemporaryDirectory() as saved:
        for run in runs_of([*flags, CIFAR, "--save_data", f"--weights_dir={saved}"], seeds):
            runs.append(run)
            plain.append(steps.command("evaluate", "--notta", CIFAR, f"--weights_dir={saved}"))
    with_views, without = (mean_and_each([1 - run["test_error"] for run in each]) for each in (runs, plain))
    tera = 3 * flops * runs[0]["iterations"] * PRESETS[name]["batch_size"] / 1e12
    return f"{with_views} accuracy {cost(runs)}, with {tera:.1f} TFLOP; without --tta, {without}"


def report_in_c(name, flags, seeds, _ranks):
    """The errors that a .c export prints, and its sizes."""
    data, runs, errors = [CIFAR] * name.startswith("cifar"), [], []
    if name.startswith("camera"):
        data = [f"--data_dir={own_images.folder_of('flowers')}"]
    with tempfile.TemporaryDirectory() as saved:
        for run in runs_of([*flags, *data, "--save_data", f"--weights_dir={saved}"], seeds):
            export = [*steps.COMMAND, "export", "net.c", "--quiet"]
            *lines, sizes = subprocess.check_output(export, cwd=saved, text=True).splitlines()
            runs.append(run)
            errors.append([float(re.search(r"([\d.]+)%", line)[1]) / 100 for line in lines])
    floats, integers = map(mean_and_each, zip(*errors, strict=True))
    return f"{floats} in floats and {integers} in integers, trained {cost(runs)}. {sizes}"


if __name__ == "__main__":
    for name in sys.argv[1:] or (*own_images.ROWS, *ROWS, "no_flags", "strangers"):
        if name == "no_flags":
            no_flags.main(no_flags.SETS)
            continue
        if name == "strangers":
            strangers.main()
            continue
        if name in own_images.ROWS:
            print(f"{name}: {own_images.report(name)}", flush=True)
            continue
        flags, seeds, ranks = ROWS[name]
        if name == "fashion" and not FASHION.is_dir():
            print("fashion: skipped; install it with: apt-get install dataset-fashion-mnist")
            continue
        if name.startswith("cifar") and not has_cifar():
            print(
                f"{name}: skipped; name the folder of the binary files, as in: make bench-presets CIFAR=DIR"
            )
            continue
        report = report_cifar if name.startswith("cifar") else report_error
        report = report_in_c if name.endswith("_in_c") else report
        try:
            print(f"{name}: {report(name, flags.split(), seeds, ranks)}", flush=True)
        except own_images.Missing as error:
            print(f"{name}: skipped; {error}")
