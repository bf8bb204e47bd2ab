"""`shmprof push`"""

import os

import click

from shmprof.cli.options import binary_option, socket_option
from shmprof.cli.store_options import check_host, place_option, require_extra, seconds
from shmprof.fleet import agent
from shmprof.fleet.place import Place


@click.command("push")
@socket_option
@place_option("--to")
@click.option("--host", metavar="H", help="This host's name in the store. Default: its own.")
@click.option(
    "--every",
    callback=seconds,
    metavar="SECONDS",
    help="Keep pushing at this interval, and once more on SIGTERM.",
)
@click.option(
    "--patience",
    callback=seconds,
    default="20",
    show_default=True,
    metavar="SECONDS",
    help="How long a single or last push tries an unreachable store.",
)
@binary_option
def command(
    socket: str | None,
    place: Place,
    host: str | None,
    every: float | None,
    patience: float,
    binaries: tuple[str, ...],
) -> None:
    """Add what has run since the last push to a store.

    However often it is repeated or cut short, each count arrives once. That also holds if two hosts
    have the same name, or two agents push one daemon. It sends all that its user may read, with the
    maps that give source lines, so nobody needs the binaries.

    Keys for a bucket come from the environment, as docs/fleet.md lists. AWS profiles and Google's
    external_account and impersonated_service_account files are not read. A directory that this
    command creates is open only to its user, so create it first to share it.

    With --every, it pushes at once and then at that interval, give or take a tenth. It retries
    after any failure, with pauses that double up to 5 minutes, but exits if the store refuses the
    first push. A store counts as unreachable, and not as refusing, if it times out, is busy or has
    an internal error.

    \b
    Example:
      shmprof push --to s3://profiles/prod --every 600
    """
    if every == 0:
        raise click.BadParameter("it must be above zero", param_hint="--every")
    host = check_host(os.uname().nodename if host is None else host)
    require_extra("obstore", "pyarrow")
    if every:
        agent.defer_stop_signals()
    from shmprof.daemon.logs import log_to_stderr
    from shmprof.fleet.push import Pusher

    log_to_stderr()
    pusher = Pusher(socket, place, host, binaries)
    if every:
        agent.push_every(pusher, every, patience)
    else:
        click.echo(agent.describe(agent.push_patiently(pusher, patience), pusher))
