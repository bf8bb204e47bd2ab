"""`shmprof ps`"""

import time

import click

from shmprof.cli.options import json_option, label_option, name_option, socket_option
from shmprof.control import Collector
from shmprof.protocol.source import Labels
from shmprof.report.processes import process_lines


@click.command("ps")
@socket_option
@name_option("Only processes with this name.")
@label_option("Only processes with this label. May be repeated.")
@json_option
def command(socket: str | None, name: str | None, labels: Labels, as_json: bool) -> None:
    """List the attached processes, and any losses.

    BACKING is the kind of shared memory that a process counts in. MODULES is the number of its
    binaries, Python files and named counters. COUNTERS is the room for counters, which is padded to
    whole pages.

    \b
    Example:
      shmprof ps --label env=prod
    """
    with Collector.connect(socket) as collector:
        listing = collector.processes(name, dict(labels))
    if as_json:
        import json

        click.echo(json.dumps(listing.to_fields(), indent=2))
    else:
        click.echo("\n".join(process_lines(listing, time.time())))
