"""`shmprof top`"""

import contextlib
import json
import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator

import click
from rich.console import Console
from rich.live import Live

from shmprof.cli.options import binary_option, json_option, select_options
from shmprof.control import Collector
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.processes import Process
from shmprof.protocol.source import Selector
from shmprof.report.rates import Rates
from shmprof.report.top import top_lines, top_screen

_DEFAULT_TOP = 20

Reader = Callable[[], tuple[Snapshot, list[Process]]]


@click.command("top")
@select_options
@click.option(
    "--interval",
    type=click.FloatRange(0.05, 3600),
    default=1.0,
    metavar="SECONDS",
    help="The time between readings. Default: 1.",
)
@click.option(
    "--top",
    "most",
    type=click.IntRange(0),
    metavar="N",
    help=f"How many functions; 0 for all. Default: {_DEFAULT_TOP} in a pipe, or all in JSON.",
)
@binary_option
@json_option
def command(
    socket: str | None,
    selector: Selector,
    interval: float,
    most: int | None,
    binaries: tuple[str, ...],
    as_json: bool,
) -> None:
    """Watch the attached processes and their most called functions.

    Press q to quit. A figure with ~ is the function's busiest counter, since LLVM's PGO builds
    count no calls. Python programs show only if they count every execution, as with --counts.

    In a pipe, and with --json, it measures one interval and prints that. With --window, the rates
    are those of the whole window.

    \b
    Example:
      shmprof top --name web
    """

    def read() -> tuple[Snapshot, list[Process]]:
        with Collector.connect(socket) as collector:
            chosen = (selector.name, dict(selector.labels), selector.pid)
            snapshot = collector.snapshot(*chosen, selector.build, selector.window)
            return snapshot, collector.processes(*chosen).processes

    earlier, processes = read()
    if sys.stdout.isatty() and not as_json and not selector.window:
        _watch(read, earlier, interval, most, binaries)
        return
    if selector.window:
        earlier, later = Snapshot.of([], {}, [], earlier.period[0]), earlier
    else:
        time.sleep(interval)
        later, processes = read()
    rates = Rates.between(earlier, later, processes, binaries)
    if as_json:
        click.echo(json.dumps(rates.to_fields(most or None), indent=2))
    else:
        click.echo("\n".join(top_lines(rates, _DEFAULT_TOP if most is None else most or None)))


def _watch(
    read: Reader, earlier: Snapshot, interval: float, most: int | None, binaries: tuple[str, ...]
) -> None:
    """It goes on while the daemon restarts."""
    console = Console()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the terminal is restored
    rates, status = None, "measuring"
    with (
        _keyboard() as quits_within,
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            live.update(top_screen(rates, status, console.height, most), refresh=True)
            if quits_within(interval):
                return
            try:
                later, processes = read()
                rates, earlier = Rates.between(earlier, later, processes, binaries), later
                status = f"{time.strftime('%H:%M:%S')}   {len(processes)} attached"
            except ShmprofError as error:
                rates, status = None, error.cause


@contextlib.contextmanager
def _keyboard() -> Iterator[Callable[[float], bool]]:
    keys = [sys.stdin.fileno()] if sys.stdin and sys.stdin.isatty() else []

    def quits_within(seconds: float) -> bool:
        end = time.monotonic() + seconds
        while select.select(keys, [], [], max(end - time.monotonic(), 0))[0]:
            if (typed := os.read(keys[0], 64)) in (b"", b"\x1b") or b"q" in typed.lower():
                return True
        return False

    with contextlib.ExitStack() as stack:
        for fd in keys:
            stack.callback(termios.tcsetattr, fd, termios.TCSADRAIN, termios.tcgetattr(fd))
            tty.setcbreak(fd)
        yield quits_within
