"""What all commands share: gflags spellings, grouped help, and options made from the table of flags."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from lenet_cli.cli.gflags import FlagParser
from lenet_cli.cli.terminal import be_quiet
from lenet_cli.config.flags import FLAGS, OUTPUT, Config
from lenet_cli.system.shell import expanded

_Callback = TypeVar("_Callback", bound=Callable[..., Any])
_METAVARS = {int: "N", float: "X", str: "TEXT"}


class Option(click.Option):
    """An option whose value is None unless it was given, so that presets and checkpoints can fill it in."""

    def __init__(self, *args: Any, kind: type, group: str, **settings: Any) -> None:
        settings["type"] = kind
        super().__init__(*args, **settings)
        self.kind = kind
        self.group = group  # its section in the help


class Command(click.Command):
    """A command that accepts gflags' spellings, and whose help lists `main_flags` first."""

    def __init__(self, *args: Any, main_flags: tuple[str, ...] = (), **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.main_flags = main_flags

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        kinds = {str(each.name): each.kind for each in self.params if isinstance(each, Option)}
        takes_words = any(isinstance(each, click.Argument) for each in self.params)
        parser = FlagParser(kinds | {"help": bool}, takes_words=takes_words)
        parser.parse(args)
        ctx.meta["flag files"] = parser.files
        if parser.values.pop("help", False):
            return super().parse_args(ctx, ["--help"])
        plain = [f"--{name}={value}" for name, value in parser.values.items()]
        words = [name for word in parser.words for name in expanded(word)]
        return super().parse_args(ctx, [*plain, "--", *words])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        options = {str(each.name): each for each in self.params if isinstance(each, Option)}
        main_options = {name: options[name] for name in self.main_flags}
        for name, each in (main_options | options).items():
            value = "" if each.kind is bool else f"={each.metavar or _METAVARS[each.kind]}"
            title = "Start here" if name in self.main_flags else each.group
            groups.setdefault(title, []).append((f"--{name}{value}", each.help or ""))
        for title, rows in groups.items():
            with formatter.section(title):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"\n{self.epilog or ''}")


def option(
    name: str, kind: type, help: str, group: str = OUTPUT, **settings: Any
) -> Callable[[_Callback], _Callback]:
    """Return a decorator that adds a flag which only this command has."""
    return click.option(f"--{name}", cls=Option, kind=kind, group=group, help=help, **settings)


def shared(*names: str) -> Callable[[_Callback], _Callback]:
    """Return a decorator that adds these flags from the table in `config/flags.py`.

    The command must pass their values through `check_flags`.
    """

    def decorate(callback: _Callback) -> _Callback:
        for name in reversed(names):
            flag = FLAGS[name]
            default = getattr(Config, name)
            text = flag.help
            if flag.choices:
                text += f" One of {', '.join(flag.choices)}."
            if default is not None and default is not False:
                text += f" [{default}]"
            metavar = "NAME" if flag.choices else flag.metavar
            callback = option(name, flag.kind, text, flag.group, metavar=metavar)(callback)
        return callback

    return decorate


def flag_files() -> list[Path]:
    """Return the files that --flagfile named for the running command."""
    return list(click.get_current_context().meta["flag files"])


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


json_option = option("json", bool, "Print one JSON value in place of the text.")
quiet_option = option(
    "quiet",
    bool,
    "Keep standard error for warnings and errors.",
    expose_value=False,
    callback=lambda _context, _option, quiet: be_quiet() if quiet else None,
)
