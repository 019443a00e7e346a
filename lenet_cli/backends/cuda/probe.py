"""Which extra suits this machine's cards. It runs as a plain script too, before anything is installed."""

from __future__ import annotations

import re
import subprocess

_CUDA13_DRIVER = 580
_CUDA13_CAPABILITY = 7.5


def suitable_extra() -> str | None:
    """`cuda12` or `cuda13`; None where nvidia-smi is absent or finds no card."""
    cards = re.findall(r"^(\d+)\.[\d.]+, *(\d+\.\d+)", _query("driver_version,compute_cap"), re.MULTILINE)
    if not cards:  # old drivers know no compute_cap
        return "cuda12" if re.search(r"^\d+\.\d", _query("driver_version"), re.MULTILINE) else None
    recent = all(int(driver) >= _CUDA13_DRIVER and float(sm) >= _CUDA13_CAPABILITY for driver, sm in cards)
    return "cuda13" if recent else "cuda12"


def _query(fields: str) -> str:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, timeout=15).stdout.decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        return ""


if __name__ == "__main__":
    if extra := suitable_extra():
        print(extra)
