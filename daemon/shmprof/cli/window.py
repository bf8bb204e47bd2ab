"""`shmprof window`"""

import json
import sys
import time
from collections.abc import Callable

import click

from shmprof.cli.main import say
from shmprof.cli.options import (
    binary_option,
    build_option,
    complete_window,
    json_option,
    label_option,
    name_option,
    socket_option,
    window_name,
)
from shmprof.cli.reading import open_windows
from shmprof.cli.run import OWN_FAILURE
from shmprof.control import Collector
from shmprof.launch.command import CannotRunError, Launch
from shmprof.launch.supervisor import Supervisor
from shmprof.mapping.work_tree import describe_work_tree
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.fields import pack
from shmprof.protocol.source import Labels, format_labels, parse_labels
from shmprof.protocol.windows import Command, Doubt, split_tags, with_tags
from shmprof.report.windows import window_lines


def _name_argument(command: Callable[..., None]) -> Callable[..., None]:
    options = {"callback": window_name, "shell_complete": complete_window, "metavar": "NAME"}
    return socket_option(click.argument("window", **options)(command))  # type: ignore[arg-type]


def _scope_options(command: Callable[..., None]) -> Callable[..., None]:
    command = label_option("Only processes with this label.")(build_option(command))
    return name_option("Only processes with this name.")(command)


@click.group("window")
def command() -> None:
    """Keep what ran between two moments.

    Commands that read counts then take --window NAME, also while it is open. Windows may overlap,
    and outlast a restart of the daemon. Each user has their own. A stopped one stays until the
    daemon's retention.age has passed, or until `shmprof forget --window NAME`.

    \b
    Example:
      shmprof window run checkout -- curl localhost:8000/checkout
      shmprof report --window checkout
    """


@command.command()
@_name_argument
@_scope_options
def start(
    socket: str | None, window: str, name: str | None, labels: Labels, build: str | None
) -> None:
    """Open a window. It replaces a stopped one of that name.

    \b
    Example:
      shmprof window start load-test --name web
    """
    with Collector.connect(socket) as collector:
        collector.start_window(window, name, dict(labels), build)


@command.command()
@_name_argument
def stop(socket: str | None, window: str) -> None:
    """Close a window.

    \b
    Example:
      shmprof window stop load-test
    """
    with Collector.connect(socket) as collector:
        collector.stop_window(window)


@command.command()
@_name_argument
@_scope_options
@click.argument("words", nargs=-1, required=True, metavar="-- CMD...")
def run(
    socket: str | None,
    window: str,
    name: str | None,
    labels: Labels,
    build: str | None,
    words: tuple[str, ...],
) -> None:
    """
    Keep a window open while a command runs.

    The window has the command, its children, and every process that is not part of another
    `window run`. So a shared server shows in all windows that are open at the time. A child that
    outlasts its window or loses SHMPROF_LABELS counts as shared. If nothing of the command
    attaches, as with curl, the window has all processes.

    This ends as the command does; its own failures are 125 to 127.

    \b
    Example:
      shmprof window run smoke --name web -- ./smoke-test.sh
    """
    supervisor = Supervisor()
    try:
        with Collector.connect(socket) as collector:
            path = collector.path
            environment = Launch(words).environment(path)
            inherited = parse_labels(environment.get("SHMPROF_LABELS", "").split(","))
            commit, edits = describe_work_tree(".")
            own = Command(split_tags(inherited)[1], commit=commit, edits=edits)
            if tag := collector.start_window(window, name, dict(labels), build, command=own).tag:
                environment["SHMPROF_LABELS"] = format_labels(with_tags(inherited, tag))
        status = 1
        try:
            status = supervisor.run(words, environment, lambda: None)
        finally:
            with Collector.connect(path) as collector:  # the daemon may have restarted
                doubt = Doubt.UNFINISHED.value if status else None
                collector.stop_window(window, reported=pack({"doubt": doubt}))
    except (ShmprofError, OSError) as error:
        say("error", error)
        sys.exit(error.status if isinstance(error, CannotRunError) else OWN_FAILURE)
    sys.exit(supervisor.end_as(status))


@command.command("list")
@socket_option
@click.option(
    "--ran",
    "globs",
    multiple=True,
    metavar="GLOB|FILE:LINE",
    help="Only those in which this function or line ran.",
)
@binary_option
@json_option
@click.argument("files", nargs=-1, metavar="[FILE]...")
def list_(
    socket: str | None,
    globs: tuple[str, ...],
    binaries: tuple[str, ...],
    as_json: bool,
    files: tuple[str, ...],
) -> None:
    """List your windows, or those of saved snapshots.

    --ran takes a line, or a glob for a function's name, which may follow the end of a path. A
    template's name stands for all its instances. If several matching functions have one name,
    --json puts each one's path within its project before it.

    \b
    Example:
      shmprof window list --ran lpushCommand
      shmprof window list --ran blog/views.py:home
      shmprof window list --ran src/list.c:120 tests.snapshot
    """
    with open_windows(socket, files) as (every, readers):
        windows, counts = every, None
        if globs:
            from shmprof.report.searching import counts_by_window

            counts, remarks = counts_by_window(readers, globs, binaries)
            windows = [window for window in windows if counts[window.name]]
            for note in remarks:
                say("note", note)
    if as_json:
        more = (({"ran": counts[window.name]} if counts else {}) for window in windows)
        listed = [window.to_fields() | ran for window, ran in zip(windows, more, strict=True)]
        click.echo(json.dumps({"windows": listed}, indent=2))
    else:
        click.echo("\n".join(window_lines(windows, counts, time.time())))
