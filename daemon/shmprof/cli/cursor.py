"""`shmprof cursor`"""

import json
import time

import click

from shmprof.cli.options import json_option, socket_option
from shmprof.control import Collector
from shmprof.report.processes import user_name
from shmprof.report.table import table
from shmprof.system.times import age


@click.group("cursor")
def command() -> None:
    """See and drop the daemon's record of what each store has been given.

    \b
    Example:
      shmprof cursor list
    """


@command.command("list")
@socket_option
@json_option
def list_(socket: str | None, as_json: bool) -> None:
    """List the stores that are pushed to, and how far behind each is.

    \b
    Example:
      shmprof cursor list --json
    """
    with Collector.connect(socket) as collector:
        cursors = collector.status().cursors
    if as_json:
        click.echo(json.dumps({"cursors": [cursor.to_fields() for cursor in cursors]}, indent=2))
        return
    rows = []
    for one in cursors:
        pushed = age(time.time() - one.pushed_at) if one.pushed_at else "never"
        rows.append([one.name, one.place, user_name(one.owner), pushed, str(one.pending)])
    lines = table(["CURSOR", "STORE", "USER", "PUSHED", "PENDING"], rows)
    click.echo("\n".join(lines) if rows else "Nothing has been pushed.")


@command.command()
@socket_option
@click.argument("cursor")
def drop(socket: str | None, cursor: str) -> None:
    """Stop keeping counts for a store that is no longer used.

    Pushing to that store again would count twice what the daemon still has.

    \b
    Example:
      shmprof cursor drop 6f1c0d3e9a7b45c2b8e4d1a09c53f7e6
    """
    with Collector.connect(socket) as collector:
        collector.drop_cursor(cursor.encode(errors="replace").decode())
