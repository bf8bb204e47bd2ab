"""`shmprof attach`"""

import click

from shmprof.cli.main import say
from shmprof.cli.options import label_option, name_option, socket_option
from shmprof.launch.remote.family import Wishes, attach_family
from shmprof.launch.remote.interpreter import named_version
from shmprof.launch.signalling import asks_for_signal, attach_by_signal, is_attached
from shmprof.mapping.remarks import label_of, some_of
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Labels


@click.command("attach")
@click.argument("pid", type=click.IntRange(1, 2**31 - 1))
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=5.0,
    metavar="SECONDS",
    help="How long to wait for it. Default: 5.",
)
@socket_option
@name_option("The name to keep the counts under. Default: the program's.")
@label_option("A label for the counts. May be repeated.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="DIR",
    help="Only this directory or package. May be repeated. Default: as coverage.py's settings in "
    "the process's directory say, or else all that is not installed.",
)
@click.option(
    "--branch/--no-branch", default=None, help="Branches too. Default: as those settings say."
)
@click.option("--counts", is_flag=True, help="Count every execution.")
def command(
    pid: int,
    timeout: float,
    socket: str | None,
    name: str | None,
    labels: Labels,
    sources: tuple[str, ...],
    branch: bool | None,
    counts: bool,
) -> None:
    """Make a running process attach.

    A process that was started with SHMPROF_SIGNAL is sent that signal, and attaches as its own
    environment says. Python 3.14 or later needs no preparation: it attaches with its workers, as
    the options here say. No other process is touched.

    For Python, the workers are the descendants that run the same executable. A second call takes up
    any that is not attached, and one that fails makes the exit status 1. The timeout applies to the
    process and again to its workers. The socket is yours, or else the process's, or the default
    one. For a container, give the path that the socket has there.

    It uses Python's interface for debuggers (PEP 768), so it needs root, or the same user where
    kernel.yama.ptrace_scope is 0. The process's threads stop for a moment, and one that waits for
    input is woken with EINTR, after which Python waits on. A process that runs no Python within the
    timeout, such as one that waits only for a lock, is not attached.

    \b
    Examples:
      shmprof attach $(pidof server)
      shmprof attach $(cat gunicorn.pid) --source shop --name web
    """
    wishes = Wishes(socket, name, labels, sources, branch, counts)
    was_attached = is_attached(pid)
    if asks_for_signal(pid) or not named_version(pid):
        if wishes != Wishes() and asks_for_signal(pid):
            raise ShmprofError(
                f"process {pid} waits for a signal, and then attaches as its own environment says",
                "Leave out all options but --timeout.",
            )
        if not was_attached:
            attach_by_signal(pid, timeout)
        click.echo(f"Process {pid} {'is attached already' if was_attached else 'has attached'}.")
        return

    outcome = attach_family(pid, wishes, timeout)
    for note in outcome.notes:
        say(label_of(note), note)
    if was_attached:
        click.echo(f"Process {pid} is attached already.")
        if wishes != Wishes():
            say("warning", "a process that is attached keeps its options")
    elif pid in outcome.attached:
        click.echo(f"Process {pid} has attached.")
    if workers := [str(one) for one in outcome.attached if one != pid]:
        click.echo(f"Its workers have attached: {some_of(workers, 20)}.")
    for failure in outcome.failures[:-1]:
        say("error", failure)
    if outcome.failures:
        raise outcome.failures[-1]
