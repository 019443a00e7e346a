"""`make bench`: every part, or the named ones, each in a process of its own."""

import os
import subprocess
import sys

from lenet_cli.backends.cores import usable_cores

PARTS = ("ratios", "scaling", "ops", "footprint", "gpu")
# PyTorch is fastest when glibc keeps its heap between steps.
KEEP_HEAP = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), "1000000000")

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
print(
    f"{usable_cores()} cores. Each ratio is the median over alternating rounds (lowest to highest).",
    flush=True,
)
failures = 0
for part in sys.argv[1:] or PARTS:
    print(f"\n== {part}", flush=True)
    environment = os.environ | (KEEP_HEAP if part == "ratios" else {})
    failures += (
        subprocess.run([sys.executable, "-u", "-m", f"benchmarks.{part}"], env=environment).returncode != 0
    )
sys.exit(failures)
