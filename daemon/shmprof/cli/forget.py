"""`shmprof forget`"""

import click

from shmprof.cli.options import select_options
from shmprof.control import Collector
from shmprof.protocol.source import Selector


@click.command("forget")
@select_options
@click.option("--all", "everything", is_flag=True, help="All that you may read.")
def command(socket: str | None, selector: Selector, everything: bool) -> None:
    """Delete counts and losses from the daemon.

    Processes that are running stay attached, and count on from zero. --window deletes that window
    and nothing else, and --all deletes your windows too.

    \b
    Example:
      shmprof forget --name web
    """
    if everything == bool(str(selector)):
        raise click.UsageError(
            "Give either --all, or any of --name, --label, --pid, --build and --window."
        )
    with Collector.connect(socket) as collector:
        count = collector.forget(
            selector.name, dict(selector.labels), selector.pid, selector.build, selector.window
        )
    click.echo("Forgot the window." if selector.window else f"Forgot {count} series.")
