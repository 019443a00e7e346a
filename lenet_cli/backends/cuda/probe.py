"""Which card this machine has, and which extra suits it.

It imports nothing of ours, because `make train` runs it as a script before choosing what to install.
"""

import importlib
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CUDA12_DRIVER, _CUDA13_DRIVER = 525, 580
_CUDA13_CAPABILITY = 7.5
_ROOT = Path("/")


class Finding(NamedTuple):
    has_card: bool = False
    extra: str | None = None  # cuda12 or cuda13
    remark: str = ""  # why there is no card, or what one needs that no extra brings
    driver: str | None = None


def find_card(*, describe_hidden: bool = True) -> Finding:
    """The driver and extra of a hidden card cost a run of nvidia-smi, which can take seconds."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip()
    if not visible or visible.startswith(("-", "NoDevFiles")):  # the last is Slurm's, for a job with no GPU
        found = _installed_card() if describe_hidden else Finding()
        return found._replace(has_card=False, remark="CUDA_VISIBLE_DEVICES hides every GPU")
    return _installed_card()


def _installed_card() -> Finding:
    if jetson := _jetson():
        return jetson
    cards = re.findall(r"^(\d+\.[\d.]+), *(\d+\.\d+)", _query("driver_version,compute_cap"), re.MULTILINE)
    if not cards:  # old drivers know no compute_cap
        cards = [(each, "0") for each in re.findall(r"^\d+\.[\d.]+", _query("driver_version"), re.MULTILINE)]
    if not cards:
        return Finding(remark="No NVIDIA GPU was found")
    driver = cards[0][0]
    if (major := int(driver.split(".")[0])) < _CUDA12_DRIVER:
        remark = f"the NVIDIA driver is version {driver}; update it to {_CUDA12_DRIVER} or later"
        return Finding(True, None, remark, driver)
    recent = major >= _CUDA13_DRIVER and all(float(sm) >= _CUDA13_CAPABILITY for _, sm in cards)
    return Finding(True, "cuda13" if recent else "cuda12", "", driver)


def _jetson() -> Finding | None:
    """It may have no nvidia-smi, or one that names no driver. The extras' libraries lack code for its GPU."""
    release = re.match(r"# R(\d+).*?REVISION: (\d+)", _text("etc/nv_tegra_release"))
    if not release and "nvidia,tegra" not in _text("proc/device-tree/compatible"):
        return None
    version = (int(release[1]), int(release[2])) if release else None
    driver = "Jetson Linux" + (f" {version[0]}.{version[1]}" if version else "")
    if version and version < (36, 4):
        needs = "JetPack 6.1 or later, for CUDA 12 and cuDNN 9; upgrade it, or use --backend=cpu"
    else:
        cupy = "cupy-cuda13x" if version and version >= (38, 0) else "cupy-cuda12x"
        needs = f"the CUDA and cuDNN 9 of JetPack 6.1 or later, and not a GPU extra; install only {cupy}"
    return Finding(True, None, f"this is a Jetson, which needs {needs}", driver)


def _text(path: str) -> str:
    with suppress(OSError):
        return (_ROOT / path).read_text("latin-1")
    return ""


def _query(fields: str) -> str:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, timeout=15).stdout.decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _has_cupy() -> bool:
    """One that works, and that an extra might overwrite."""
    with suppress(Exception):
        return bool(importlib.import_module("cupy").cuda.runtime.getDeviceCount())
    return False


if __name__ == "__main__":
    found = find_card(describe_hidden=False)
    if found.has_card and _has_cupy():
        print("CuPy is installed and sees the GPU, so no extra is needed", file=sys.stderr)
    elif found.extra:
        print(found.extra)
    elif found.has_card:
        print(f"No GPU extra fits: {found.remark}", file=sys.stderr)
