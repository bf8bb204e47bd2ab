"""`shmprof doctor`"""

import json
import os
import shutil
import sys
from collections.abc import Iterator

import click

from shmprof.cli.colours import paint
from shmprof.cli.options import json_option, socket_option
from shmprof.doctor.binaries import check_file
from shmprof.doctor.daemons import check_counts, check_daemon
from shmprof.doctor.findings import Finding, Verdict
from shmprof.doctor.processes import check_process
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.toolchain.versions import misfits_on_path

_COLOURS = {Verdict.OK: "green", Verdict.NOTE: "yellow", Verdict.PROBLEM: "red"}


@click.command("doctor")
@socket_option
@json_option
@click.argument("subject", required=False, type=click.Path(readable=False), metavar="[BINARY|PID]")
def command(socket: str | None, as_json: bool, subject: str | None) -> None:
    """Say why a profile is empty, and what to type next.

    Given a binary, it checks that it is built so that it can attach, and how it counts under
    threads. Given a process, it also says why that is not attached, or why a Python measures no
    file. With no argument, it looks at the daemon, its counts and the toolchains on PATH. It fails
    if it finds a problem.

    \b
    Examples:
      shmprof doctor ./server
      shmprof doctor $(pidof server)
    """
    findings: list[Finding] = []
    try:
        findings.extend(_examine(socket, subject))
    except ShmprofError as error:
        is_denied = isinstance(error.__context__, PermissionError)
        findings.append(Finding.of("permission" if is_denied else "subject", error))
    if as_json:
        click.echo(json.dumps({"findings": [one._asdict() for one in findings]}, indent=2))
    else:
        for one in findings:
            click.echo(paint(f"{one.verdict:9}", _COLOURS[one.verdict]) + printable(one.text))
            if one.remedy:
                click.echo(f"{'':9}{printable(one.remedy)}")
    sys.exit(any(one.verdict == Verdict.PROBLEM for one in findings))


def _examine(socket: str | None, subject: str | None) -> Iterator[Finding]:
    if subject is None:
        yield (finding := check_daemon(socket))
        if finding.verdict == Verdict.OK:
            yield from check_counts(socket)
        yield from (Finding.of("toolchain", one, Verdict.NOTE) for one in misfits_on_path())
    elif subject.isascii() and subject.isdigit():
        yield from check_process(int(subject[:20]), socket)
    else:
        yield from check_file(
            subject if os.path.lexists(subject) else shutil.which(subject) or subject
        )
        yield check_daemon(socket, is_needed=False)
