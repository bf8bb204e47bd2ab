"""What the commands that use a store share."""

import functools
import importlib.util
import math
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from shmprof.cli.options import Command, build_option, label_option, name_option
from shmprof.fleet.choice import Choice
from shmprof.fleet.keys import milliseconds
from shmprof.fleet.place import Place
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Labels, Selector

_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SPAN = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_UNITS)})(?: ago)?")
_YEAR_9999 = 253_370_764_800
# An end of a range of time, and whether it was given as an age.
_End = tuple[int | None, bool]


def require_extra(*modules: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise ShmprofError(
            f"this command needs {' and '.join(missing)}",
            "Install shmprof with its extra `fleet`: pip install '.[fleet]' in its source.",
        )


def place_option(flag: str) -> Callable[[Command], Command]:
    def parse(context: click.Context, parameter: click.Parameter, value: str) -> Place | None:
        try:
            return None if context.resilient_parsing else Place.parse(value)
        except ShmprofError as error:
            raise click.BadParameter(str(error)) from None

    text = "A directory, or an s3://, gs:// or az:// URL."
    return click.option(flag, "place", required=True, callback=parse, metavar="URL", help=text)


def check_host(host: str) -> str:
    if not 0 < len(host) <= 255 or not host.isprintable():
        raise click.BadParameter("a host has 1 to 255 printable characters", param_hint="--host")
    return host


def seconds(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    found = _SPAN.fullmatch(value) or _SPAN.fullmatch(f"{value}s")
    if not found or (length := float(found[1]) * _UNITS[found[2]]) > 1e9:
        raise click.BadParameter("give seconds, or a span such as 5min or 1h")
    return length


def parse_moment(
    context: click.Context, parameter: click.Parameter, value: str | None
) -> int | None:
    if value is None:
        return None
    at, text = math.nan, value.strip()
    if found := _SPAN.fullmatch(text):
        at = max(0, time.time() - float(found[1]) * _UNITS[found[2]])
    elif re.fullmatch(r"@\d+(\.\d+)?|\d{9,}(\.\d+)?", text):
        at = float(text.lstrip("@"))
    else:
        try:
            moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
            at = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            pass
    if not 0 <= at < _YEAR_9999:
        raise click.BadParameter(
            "give a time such as 2026-03-01, 2026-03-01T14:00+01:00 or @1772370000, "
            "or an age such as 24h or 7d"
        )
    return milliseconds(at)


def _end(context: click.Context, parameter: click.Parameter, value: str | None) -> _End:
    return parse_moment(context, parameter, value), bool(_SPAN.fullmatch((value or "").strip()))


def choice_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that select from a store, and pass them on as one `choice`."""

    @name_option("Only processes with this name.")
    @label_option("Only processes with this label. May be repeated.")
    @build_option
    @click.option("--host", "hosts", multiple=True, metavar="H", help="Only these hosts.")
    @click.option(
        "--since",
        callback=_end,
        metavar="T",
        help="Only pushes from then on: ISO 8601, by default in UTC, or an age such as 7d.",
    )
    @click.option("--until", callback=_end, metavar="T", help="Only pushes before then.")
    @functools.wraps(command)
    def choose(
        name: str | None,
        labels: Labels,
        build: str | None,
        hosts: tuple[str, ...],
        since: _End,
        until: _End,
        **rest: Any,
    ) -> None:
        (start, _), (end, _) = since, until
        if start is not None and end is not None and start >= end:
            raise click.UsageError("--since must be before --until.")
        selector = Selector(name, labels, build=build)
        ages = frozenset(["since"] * since[1] + ["until"] * until[1])
        choice = Choice(selector, frozenset(map(check_host, hosts)), start, end, ages)
        command(choice=choice, **rest)

    return choose
