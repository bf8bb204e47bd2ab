"""`shmprof attach`"""

import click

from shmprof.launch.signalling import attach_by_signal, is_attached


@click.command("attach")
@click.argument("pid", type=click.IntRange(1, 2**31 - 1))
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=5.0,
    metavar="SECONDS",
    help="How long to wait for it. Default: 5.",
)
def command(pid: int, timeout: float) -> None:
    """Make a running process attach.

    The process must have been started with SHMPROF_SIGNAL, and attaches to the daemon that its own
    environment named. No other process is sent anything.

    \b
    Example:
      shmprof attach $(pidof server)
    """
    if is_attached(pid):
        click.echo(f"Process {pid} is attached already.")
        return
    attach_by_signal(pid, timeout)
    click.echo(f"Process {pid} has attached.")
