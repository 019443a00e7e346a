"""`make bench`: every part, or the named ones, each in a process of its own."""

import os
import subprocess
import sys

from lenet_cli.backends.cpu.compiler.target import host_target
from lenet_cli.system.cores import usable_cores
from lenet_cli.system.paths import cache_folder

PARTS = (
    "ratios",
    "avx2",
    "textbook",
    "textbook_avx2",
    "single_image",
    "classifying",
    "scaling",
    "many_cores",
    "ops",
    "footprint",
    "photos",
    "mcu",
    "gpu",
)
# PyTorch is fastest when glibc keeps its heap between steps.
KEEP_HEAP = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), "1000000000")
HELD_TO_AVX2 = {
    "LENET_VECTOR_UNIT": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    # torch.compile would otherwise reuse what it wrote for wider vectors, and crash.
    "TORCHINDUCTOR_CACHE_DIR": str(cache_folder() / "inductor_avx2"),
}
VARIANTS = {
    "classifying": ("classifying", KEEP_HEAP),
    "photos": ("photos", KEEP_HEAP),
    "ratios": ("ratios", KEEP_HEAP),
    "avx2": ("ratios", KEEP_HEAP | HELD_TO_AVX2),
    "textbook": ("textbook", KEEP_HEAP),
    "textbook_avx2": ("textbook", KEEP_HEAP | HELD_TO_AVX2),
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
print(
    f"{usable_cores()} cores. Each ratio is the median over alternating rounds (lowest to highest), "
    "followed by the times of that round.",
    flush=True,
)
failures = 0
for part in sys.argv[1:] or [part for part in PARTS if "avx2" not in part or host_target().name == "avx512"]:
    print(f"\n== {part}", flush=True)
    module, settings = VARIANTS.get(part, (part, {}))
    environment = (
        os.environ | settings | {"PYTHONDONTWRITEBYTECODE": ""}
    )  # an installed package has byte code
    failures += (
        subprocess.run([sys.executable, "-u", "-m", f"benchmarks.{module}"], env=environment).returncode != 0
    )
sys.exit(failures)
