"""Optional dependencies, and the command that adds one to the running installation."""

import importlib
import importlib.util
import re
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from lenet_cli.system.errors import LenetError
from lenet_cli.system.shell import command_line

_PROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"  # in a checkout


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say what it lacks."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            problem = f"the '{extra}' extra; install it with: {install_command(extra)}"
        else:
            problem = f"{package}, which is installed but does not load ({error}); mend that, or reinstall it"
        raise LenetError(f"{purpose} needs {problem}") from None


def install_command(extra: str, only: tuple[str, ...] = ()) -> str:
    """`only` picks some of the extra's packages, by the starts of their names."""
    environment, named = Path(sys.prefix), _requirements(extra)
    named = [each for each in named if not only or each.startswith(only)]
    if (environment / "pipx_metadata.json").exists():
        return command_line(["pipx", "inject", environment.name, *named])
    if _is_made_by_uv(environment) and not importlib.util.find_spec("pip"):
        return command_line(["uv", "pip", "install", "--python", sys.executable, *named])
    target = ["-e", f"{_PROJECT.parent}[{extra}]"] if _PROJECT.is_file() and not only else named
    return command_line([sys.executable, "-m", "pip", "install", *target])


def _is_made_by_uv(environment: Path) -> bool:
    with suppress(OSError):
        return b"\nuv = " in (environment / "pyvenv.cfg").read_bytes()
    return False


def _requirements(extra: str) -> list[str]:
    """Naming these, and not ourselves, works wherever we were installed from, and keeps the other extras."""
    import tomllib
    from importlib.metadata import PackageNotFoundError, requires

    with suppress(OSError, KeyError):
        return list(tomllib.loads(_PROJECT.read_text("utf-8"))["project"]["optional-dependencies"][extra])
    with suppress(PackageNotFoundError):
        lines = (line.partition(";") for line in requires("lenet-train") or ())
        return [
            name.strip() for name, _, marker in lines if re.search(rf"""extra == ["']{extra}["']""", marker)
        ]
    return [f".[{extra}]"]
