"""`lenet-train check`: the self-test of a machine."""

import math
import platform
from contextlib import suppress
from typing import Any

import click

from lenet_cli import __version__
from lenet_cli.cli.command import Command, json_option, print_json, quiet_option, shared
from lenet_cli.cli.terminal import printable
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.training.options import HARDWARE, checked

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
    from importlib.metadata import PackageNotFoundError, version

    from lenet_cli.backends.choice import require_consistent
    from lenet_cli.backends.comparison import LIMITS
    from lenet_cli.inference.selftest import self_test

    given = checked(flags)
    name, gpu = given.get("backend", "auto"), given.get("gpu")
    require_consistent(name, gpu)
    names = ["cuda"] if gpu is not None else ["reference", "cpu", "cuda"] if name == "auto" else [name]
    versions = {"lenet-train": __version__, "python": platform.python_version()}
    for package in ("numpy", "llvmlite"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    if not json:
        click.echo(", ".join(f"{package} {number}" for package, number in versions.items()))
    verdicts = []
    for each in names:
        verdicts.append(verdict := self_test(each, gpu, given.get("threads"), unasked=len(names) > 1))
        if json:
            continue
        click.echo(f"\n{verdict.backend}: {verdict.status} ({printable(verdict.detail)})")
        for what, gap in verdict.differences.items():
            click.echo(f"  {what:10} off by {gap:.1e}, of {LIMITS[what]:.0e} allowed")
        if verdict.step_ms is not None:
            click.echo(f"  {'step':10} {verdict.step_ms:.3f} ms at batch 64")

    failed = [each.backend for each in verdicts if each.status == "failed"]
    missing = [
        each for each in verdicts if each.status == "missing" and (len(names) == 1 or each.backend != "cuda")
    ]
    if json:
        backends = [
            vars(each)
            | {"differences": {k: v if math.isfinite(v) else None for k, v in each.differences.items()}}
            for each in verdicts
        ]
        print_json({"passed": not (failed or missing), "versions": versions, "backends": backends})
    if failed:
        raise LenetError(
            f"{' and '.join(failed)} failed the check; reinstall its libraries, or use another --backend",
            Exit.CHECK_FAILED,
        )
    if missing:
        raise LenetError(missing[0].detail, Exit.BAD_GPU if missing[0].backend == "cuda" else Exit.BAD_INPUT)
