"""The entry point: picks the command, and turns every failure into one message and an exit status."""

import gc
import importlib
import io
import logging
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import click

from lenet_cli.cli.terminal import abandon_errors, abandon_output, show_remarks
from lenet_cli.distributed.launcher import find_launch
from lenet_cli.system.atomic import STOP_SIGNALS
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import spelled_for_command
from lenet_cli.system.guessing import likeliest

log = logging.getLogger(__name__)

COMMANDS = ("train", "evaluate", "predict", "export", "plot", "info", "check")  # each is a module here


class _Stopped(BaseException):
    """Ctrl-C, SIGTERM or SIGHUP. Unlike KeyboardInterrupt, click lets it pass."""

    def __init__(self, number: int) -> None:
        super().__init__("interrupted" if number == signal.SIGINT else "terminated")
        self.exit_code = 128 + number


def _stop(number: int, _frame: object) -> NoReturn:
    raise _Stopped(number)


def _on_lost_exception(lost: "sys.UnraisableHookArgs") -> None:
    """Exit if a stop signal was raised in one of LLVM's callbacks, where Python would print it and go on."""
    if not isinstance(lost.exc_value, _Stopped):
        sys.__unraisablehook__(lost)
        return
    log.error("%s", lost.exc_value)
    os._exit(lost.exc_value.exit_code)


def main() -> NoReturn:
    """Set the process up, run the command in `sys.argv`, and exit with its status."""
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    # OpenBLAS's idle threads spin on our cores, for two to the power of this many cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    sys.unraisablehook = _on_lost_exception
    if sys.stderr is None:  # closed by the caller
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    for number in STOP_SIGNALS:
        if number in (signal.SIGINT, signal.SIGTERM) or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = execute(sys.argv[1:])
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if status in (Exit.BAD_GPU, Exit.CHECK_FAILED):
        # On a card that has faulted, CuPy would print a traceback for each kernel that it frees at exit.
        abandon_errors()
    gc.freeze()  # spares the collector a last search of every module, which takes tens of milliseconds
    sys.exit(status)


@spelled_for_command()
def execute(arguments: list[str]) -> int:
    """Run a command line in this process, and return its exit status."""
    silent = False
    show_remarks(logging.INFO)
    try:
        name, program, rest = _split_command(arguments)
        silent = name == "train" and find_launch().rank > 0  # under MPI, only the first rank reports
        if silent:
            show_remarks(logging.ERROR)
        _refuse_mistyped_command(arguments)
        command = importlib.import_module(f"lenet_cli.cli.{name}").command
        return int(command.main(rest, program, standalone_mode=False) or 0)
    except (LenetError, _Stopped) as error:
        message, status = str(error), error.exit_code
    except click.ClickException as error:
        message, status = f"{error.format_message()} See --help.", Exit.BAD_INPUT
    except MemoryError:
        message, status = "out of memory; use a smaller --batch_size, model or data set", Exit.BAD_INPUT
    except OSError as error:  # what no reader foresaw, or standard output on a full disk
        message, status = f"{error.filename or 'standard output'}: {error.strerror}", Exit.BAD_INPUT
        abandon_output()
    if not silent:
        log.error("%s", message)
    return status


def _split_command(arguments: list[str]) -> tuple[str, str, list[str]]:
    """Return the command's name, its name in help texts, and its arguments. The default is `train`."""
    if arguments and arguments[0] in COMMANDS:
        return arguments[0], f"lenet-train {arguments[0]}", arguments[1:]
    return "train", "lenet-train", arguments


def _refuse_mistyped_command(arguments: list[str]) -> None:
    first = arguments[0] if arguments else ""
    if first in COMMANDS or not first.isalpha():
        return
    if meant := likeliest(first, COMMANDS, cutoff=0.7):
        raise LenetError(f"unknown command {first!r}; did you mean {meant}?")
