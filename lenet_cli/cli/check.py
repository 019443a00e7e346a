"""`lenet-train check`: the self-test of a machine."""

import math
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lenet_cli import __version__
from lenet_cli.cli.command import Command, json_option, print_json, quiet_option, shared
from lenet_cli.cli.terminal import printable
from lenet_cli.config.flags import HARDWARE, check_flags
from lenet_cli.system.errors import Exit, LenetError

if TYPE_CHECKING:
    from lenet_cli.evaluation.selftest import SelfTestResult

EPILOG = """\
Exit status: 0 if all is well, 4 if a GPU was asked for and none can be used,
6 on a mismatch or a card that is present and unusable.

Examples:
  lenet-train check
  lenet-train check --backend=cuda --gpu=1 --json
"""


@click.command(cls=Command, epilog=EPILOG)
@shared(*HARDWARE)
@json_option
@quiet_option
def command(json: bool | None, **flags: Any) -> None:
    """Compare each back end, or the one named, with plain NumPy, and time a step. It needs no network."""
    from lenet_cli.backends.choice import require_consistent
    from lenet_cli.evaluation.selftest import self_test

    given = check_flags(flags)
    backend = given.get("backend", "auto")
    gpu = given.get("gpu")
    require_consistent(backend, gpu)
    names = _backends_to_check(backend, gpu)
    unasked = len(names) > 1
    versions = _versions()
    machine = _machine()
    if not json:
        _print_heading(versions, machine)
    verdicts = []
    for name in names:
        verdict = self_test(name, gpu, given.get("threads"), unasked=unasked)
        verdicts.append(verdict)
        if not json:
            _print_verdict(verdict)

    failed = [each.backend for each in verdicts if each.status == "failed"]
    missing = [each for each in verdicts if each.status == "missing"]
    if unasked:  # a machine without a GPU passes
        missing = [each for each in missing if each.backend != "cuda"]
    if json:
        backends = [_as_json(each) for each in verdicts]
        passed = not (failed or missing)
        print_json({"passed": passed, "versions": versions, "backends": backends, "machine": machine})
    else:
        click.echo(f"\n{_last_line(verdicts, failed, [each.backend for each in missing])}")
    _require_passed(failed, missing)


def _backends_to_check(backend: str, gpu: int | None) -> list[str]:
    if gpu is not None:
        return ["cuda"]
    return ["reference", "cpu", "cuda"] if backend == "auto" else [backend]


def _require_passed(failed: list[str], missing: "list[SelfTestResult]") -> None:
    if failed:
        raise LenetError(
            f"{' and '.join(failed)} failed the check; reinstall its libraries, or use another --backend",
            Exit.CHECK_FAILED,
        )
    if missing:
        raise LenetError(missing[0].detail, Exit.BAD_GPU if missing[0].backend == "cuda" else Exit.BAD_INPUT)


def _versions() -> dict[str, str]:
    from importlib.metadata import PackageNotFoundError, version

    versions = {"lenet-train": __version__, "python": platform.python_version()}
    for package in ("numpy", "llvmlite"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _print_heading(versions: dict[str, str], machine: dict[str, object]) -> None:
    click.echo(", ".join(f"{package} {number}" for package, number in versions.items()))
    click.echo(printable(", ".join(f"{part}: {value or 'none'}" for part, value in machine.items())))


def _print_verdict(verdict: "SelfTestResult") -> None:
    click.echo(f"\n{verdict.backend}: {verdict.status} ({printable(verdict.detail)})")
    _print_differences(verdict.differences)
    if verdict.step_ms is not None:
        click.echo(f"  {'step':10} {verdict.step_ms:.3f} ms at batch 64")
        click.echo("  With batch norm, strides and residual blocks:")
        _print_differences(verdict.residual_differences, indent=4)


def _as_json(verdict: "SelfTestResult") -> dict[str, Any]:
    return vars(verdict) | {
        "differences": _finite(verdict.differences),
        "residual_differences": _finite(verdict.residual_differences),
        "images_per_second": verdict.images_per_second,
    }


def _last_line(verdicts: "list[SelfTestResult]", failed: list[str], missing: list[str]) -> str:
    """Say whether the check has passed, and how fast the fastest back end that can be trusted is."""
    problems = [f"{name} failed the check" for name in failed]
    problems += [f"{name} cannot be used" for name in missing]
    parts = [f"Failed: {', and '.join(problems)}." if problems else "Passed."]
    passed = [each for each in verdicts if each.status == "passed"]
    if passed:
        best = max(passed, key=lambda each: each.images_per_second or 0)
        parts.append(
            f"The {best.backend} back end trains LeNet on {best.images_per_second:,.0f} images a second."
        )
    return " ".join(parts)


def _machine() -> dict[str, object]:
    from lenet_cli.backends.cuda.probe import find_card
    from lenet_cli.system.cores import usable_cores

    named = None
    with suppress(OSError):
        named = re.search(r"(?m)^(?:model name|Model)\s*: (.+)", Path("/proc/cpuinfo").read_text("latin-1"))
    return {
        "host": platform.node(),
        "system": platform.platform(),
        "processor": named[1] if named else platform.processor() or platform.machine(),
        "cores": usable_cores(),
        "driver": find_card().driver,
    }


def _print_differences(differences: dict[str, float], indent: int = 2) -> None:
    from lenet_cli.backends.comparison import LIMITS

    for what, gap in differences.items():
        click.echo(f"{'':{indent}}{what:10} off by {gap:.1e}, of {LIMITS[what]:.0e} allowed")


def _finite(differences: dict[str, float]) -> dict[str, float | None]:
    """Replace infinities and NaN by None, since JSON has neither."""
    return {name: gap if math.isfinite(gap) else None for name, gap in differences.items()}
