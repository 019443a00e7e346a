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
    """Import an optional dependency, or raise a LenetError that says how to install it."""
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
    """Return the command that installs an extra, or `only` its packages whose names start like these."""
    environment = Path(sys.prefix)
    packages = _requirements(extra)
    if only:
        packages = [each for each in packages if each.startswith(only)]
    if (environment / "pipx_metadata.json").exists():
        return command_line(["pipx", "inject", environment.name, *packages])
    if _is_made_by_uv(environment) and not importlib.util.find_spec("pip"):
        return command_line(["uv", "pip", "install", "--python", sys.executable, *packages])
    target = ["-e", f"{_PROJECT.parent}[{extra}]"] if _PROJECT.is_file() and not only else packages
    return command_line([sys.executable, "-m", "pip", "install", *target])


def _is_made_by_uv(environment: Path) -> bool:
    with suppress(OSError):
        return b"\nuv = " in (environment / "pyvenv.cfg").read_bytes()
    return False


def _requirements(extra: str) -> list[str]:
    """Return the packages of an extra.

    Installing these, and not `lenet-train[extra]`, works wherever we came from and keeps the other extras.
    """
    import tomllib
    from importlib.metadata import PackageNotFoundError, requires

    with suppress(OSError, KeyError):
        project = tomllib.loads(_PROJECT.read_text("utf-8"))["project"]
        return list(project["optional-dependencies"][extra])
    with suppress(PackageNotFoundError):
        lines = (line.partition(";") for line in requires("lenet-train") or ())
        return [
            name.strip() for name, _, marker in lines if re.search(rf"""extra == ["']{extra}["']""", marker)
        ]
    return [f".[{extra}]"]
