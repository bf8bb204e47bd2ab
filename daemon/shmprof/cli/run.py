"""`shmprof run`"""

import errno
import gc
import os
import sys

import click

from shmprof.cli.main import say
from shmprof.cli.options import label_option, name_option
from shmprof.cli.reading import DEFAULT_SNAPSHOT
from shmprof.launch.command import CannotRunError, Launch
from shmprof.launch.preparing import RAISE_IT, prepare
from shmprof.launch.python import PythonOptions
from shmprof.launch.supervisor import Supervisor
from shmprof.mapping.remarks import label_of
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.losses import LossKind
from shmprof.protocol.source import Labels
from shmprof.system.limits import low_limits
from shmprof.system.output import check_output
from shmprof.transport.address import connect, named_socket

OWN_FAILURE = 125


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--socket", metavar="PATH", help="The daemon to attach to. Default: $SHMPROF_SOCKET.")
@name_option("The name to keep the counts under. Default: the program's.")
@label_option("A label for the counts. May be repeated.")
@click.option("--fd", "by_descriptor", is_flag=True, help="Pass on a connection, not a path.")
@click.option("--python", is_flag=True, help="Measure every Python that the command starts.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="DIR",
    help="With --python: only this directory, file or package. May be repeated. Default: "
    "coverage.py's `source`, or else all that is not installed.",
)
@click.option(
    "--branch/--no-branch",
    default=None,
    help="With --python: branches too. Default: coverage.py's `branch`.",
)
@click.option("--counts", is_flag=True, help="With --python: count every execution.")
@click.option("-o", "--output", metavar="FILE", help="Save this command's counts alone, here.")
@click.argument("words", nargs=-1, required=True, metavar="-- CMD...")
def command(
    socket: str | None,
    name: str | None,
    labels: Labels,
    by_descriptor: bool,
    python: bool,
    sources: tuple[str, ...],
    branch: bool | None,
    counts: bool,
    output: str | None,
    words: tuple[str, ...],
) -> None:
    """Run a command so that it and its children attach.

    With -o, or when no daemon is named, it starts a private one and saves the counts, by default to
    ./shmprof.snapshot. It ends as the command does; its own failures are 125 to 127.

    \b
    Examples:
      shmprof run -- make check
      shmprof run --python --source src -- pytest
      shmprof run --socket /run/shmprof/shmprof.sock --name web -- ./server
    """
    if socket and output:
        raise click.UsageError("-o starts a private daemon, so it cannot go with --socket.")
    if not python and (sources or branch or counts):
        raise click.UsageError("--source, --branch and --counts go with --python.")
    options = _python_options(sources, branch, counts) if python else None
    launch = Launch(words, name, labels, by_descriptor, options)
    try:
        if not words[0]:
            raise CannotRunError("an empty name", FileNotFoundError(errno.ENOENT, "No such file"))
        for caution in launch.cautions():
            say("warning", caution)
        if not output and (named := named_socket(socket)):
            if obstacle := launch.obstacle():
                say("warning", obstacle)
            launch.become(named, lambda text: say("warning", text))
        sys.exit(_run_privately(launch, output))
    except (ShmprofError, OSError) as error:
        say("error", error)
        sys.exit(error.status if isinstance(error, CannotRunError) else OWN_FAILURE)


def _python_options(sources: tuple[str, ...], branch: bool | None, counts: bool) -> PythonOptions:
    from shmprof.launch.project import options_for_run

    options, note = options_for_run(sources, branch, counts)
    if note:
        say(label_of(note), note)
    return options


def _run_privately(launch: Launch, output: str | None) -> int:
    supervisor = Supervisor()  # before numpy, which starts threads
    prepare()

    from shmprof.languages.table import LANGUAGES
    from shmprof.launch.private_run import run_privately
    from shmprof.mapping.remarks import race_cautions
    from shmprof.profile.snapshot_file import save

    gc.freeze()
    gc.enable()  # the daemon lasts as long as the command
    if not output and (running := _default_daemon()):
        say(
            "note",
            f"the counts will go to ./{DEFAULT_SNAPSHOT}. For the daemon that is running, give "
            f"--socket {running} or set SHMPROF_SOCKET",
        )
    output = output or DEFAULT_SNAPSHOT
    check_output(output)
    try:
        outcome = run_privately(launch, supervisor)
    except (ShmprofError, OSError, MemoryError) as error:
        if isinstance(error, CannotRunError) or not (limits := low_limits()):
            raise
        cause = error.cause if isinstance(error, ShmprofError) else str(error) or "out of memory"
        raise ShmprofError(
            f"the private daemon failed under {limits}: {cause.rstrip('.')}", RAISE_IT
        ) from error
    # Even an empty one, so that no reader takes the last run's counts for this one's.
    save(outcome.snapshot, output)

    problems: list[object] = [*outcome.failures, *outcome.snapshot.losses]
    if not outcome.snapshot.series:
        reason = problems[0] if problems else launch.obstacle() or _guess(launch)
        problems[:1] = [f"nothing attached: {reason}"]
    elif launch.python:
        language = LANGUAGES[launch.python.format].load()
        if not any(loss.kind == LossKind.UNMEASURED for loss in outcome.snapshot.losses):
            problems += filter(None, [language.why_unmeasured(outcome.snapshot)])
        paths = (path for series in outcome.snapshot.series for path in series.paths)
        problems += [
            f"--source {name} is no directory or file, and no package of that name was imported"
            for name in launch.python.never_found(paths)
        ]
    problems += race_cautions(outcome.snapshot)
    if outcome.still_running:
        problems.append(
            f"{outcome.still_running} of the command's processes are still running, and what they "
            "count from now on is lost. Attach them to a `shmprof daemon` instead."
        )
    for problem in problems:
        say("warning", problem)
    if outcome.limit:
        say("error", f"counts are missing because of {outcome.limit}. {RAISE_IT}")
    return supervisor.end_as(outcome.status or (OWN_FAILURE if outcome.limit else 0))


def _default_daemon() -> str | None:
    """Readers would ask it, and not find the counts there."""
    try:
        connection, path = connect(None, timeout=1)
    except ShmprofError:
        return None
    connection.close()
    return path


def _guess(launch: Launch) -> str:
    if launch.python:
        return "no Python ran, or it was started with -E, -I or -S, or with another PYTHONPATH"
    if os.path.basename(launch.command[0]).startswith("python"):
        return "Python is measured only with `shmprof run --python`"
    if os.environ.get("SHMPROF_SIGNAL"):
        return "SHMPROF_SIGNAL is set, so programs wait for `shmprof attach PID`"
    return (
        "no program that was built with `shmprof cc`, `cargo` or `go` ran, or it could not see "
        "the daemon's socket. For a sandbox give --fd, and for Python --python"
    )
