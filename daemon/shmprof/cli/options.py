"""Options that several commands share."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.source import Labels, Selector, decode_text, parse_labels
from shmprof.protocol.windows import check_window_name

Command = TypeVar("Command", bound=Callable[..., Any])


def _as_text(value: str) -> str:
    """The text that the daemon makes of the same bytes from a client."""
    return decode_text(os.fsencode(value))


def _name(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value == "":
        raise click.BadParameter("it is empty")
    return value and _as_text(value)


def _labels(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> Labels:
    items = [item for value in values for item in _as_text(value).split(",")]
    try:
        labels = parse_labels(items)
    except MalformedError as error:
        raise click.BadParameter(f"{error} A value cannot hold a comma.") from None
    if values and not labels:
        raise click.BadParameter("it is empty")
    return labels


def _build(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and not re.fullmatch("[0-9a-fA-F]{4,128}", value):
        raise click.BadParameter("give at least 4 hex digits of a build or of an ELF build id")
    return value


def name_option(text: str) -> Callable[[Command], Command]:
    return click.option("--name", callback=_name, metavar="NAME", help=text)


def label_option(text: str) -> Callable[[Command], Command]:
    return click.option(
        "--label", "labels", multiple=True, callback=_labels, metavar="K=V", help=text
    )


def socket_option(command: Command) -> Command:
    text = "The daemon's socket. Default: $SHMPROF_SOCKET, the user's, then the system's."
    return click.option("--socket", metavar="PATH", help=text)(command)


def json_option(command: Command) -> Command:
    return click.option("--json", "as_json", is_flag=True, help="Print JSON.")(command)


def output_option(command: Command) -> Command:
    text = "The file to write, or - for standard output."
    return click.option("-o", "--output", required=True, metavar="FILE", help=text)(command)


def build_option(command: Command) -> Command:
    text = "Only this build, or ELF build id."
    return click.option("--build", callback=_build, metavar="HEX", help=text)(command)


def window_name(
    context: click.Context, parameter: click.Parameter, value: str | None
) -> str | None:
    try:
        return None if value is None else check_window_name(_as_text(value))
    except MalformedError as error:
        raise click.BadParameter(error.cause) from None


def complete_window(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from shmprof.control import Collector

    try:
        with Collector.connect(context.params.get("socket"), timeout=2) as collector:
            names = [window.name for window in collector.windows()]
    except ShmprofError:
        return []
    return [name for name in names if name.startswith(start) and name.isprintable()]


def select_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --socket and the SELECT options, and pass the latter on as one `selector`."""

    @socket_option
    @name_option("Only processes with this name.")
    @label_option("Only processes with this label. May be repeated.")
    @click.option(
        "--pid", type=click.IntRange(1, 2**31 - 1), metavar="PID", help="Only this running process."
    )
    @build_option
    @click.option(
        "--window",
        callback=window_name,
        shell_complete=complete_window,
        metavar="NAME",
        help="Only what ran in this window.",
    )
    @functools.wraps(command)
    def select(
        name: str | None,
        labels: Labels,
        pid: int | None,
        build: str | None,
        window: str | None,
        **rest: Any,
    ) -> None:
        if window and pid:
            raise click.UsageError("A window does not tell processes apart: leave out --pid.")
        command(selector=Selector(name, labels, pid, build, window), **rest)

    return select


def _path_map(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> list[tuple[str, str]]:
    pairs = [value.partition("=") for value in values]
    if not all(old and equals for old, equals, _ in pairs):
        raise click.BadParameter("write it as OLD=NEW")
    return [(old, new) for old, _, new in pairs]


def path_map_option(command: Command) -> Command:
    return click.option(
        "--path-map",
        multiple=True,
        callback=_path_map,
        metavar="OLD=NEW",
        help="Move source paths.",
    )(command)


def root_option(command: Command) -> Command:
    text = "The checkout. Default: the git tree around here."
    return click.option("--root", metavar="DIR", help=text)(command)


def path_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options about source files, and pass them on as `rules`."""

    @click.option("--include", multiple=True, metavar="GLOB", help="Only these source files.")
    @click.option("--exclude", multiple=True, metavar="GLOB", help="Not these source files.")
    @path_map_option
    @root_option
    @click.option("--revision", metavar="REV", help="Report on this commit's text.")
    @click.option(
        "--all-releases", is_flag=True, help="Add other builds' counts for unchanged functions."
    )
    @click.option(
        "--markers/--no-markers",
        default=None,
        help="Whether to heed LCOV_EXCL_ and GCOVR_EXCL_ comments. Default: yes.",
    )
    @functools.wraps(command)
    def with_rules(**given: Any) -> None:
        from shmprof.mapping.rules import PathRules

        names = given.keys() & {field.name for field in dataclasses.fields(PathRules)}
        own = {name: given.pop(name) for name in names}
        command(rules=PathRules(**own), **given)

    return with_rules


def binary_option(command: Command) -> Command:
    text = "Binaries that never ran, or those of builds with no map. For GCC, also .gcno files."
    return click.option("--binary", "binaries", multiple=True, metavar="FILE|DIR", help=text)(
        command
    )
