"""`shmprof snapshot`"""

import click

from shmprof.cli.options import output_option, select_options
from shmprof.cli.reading import read_snapshot, require_counts, save_and_warn
from shmprof.profile.output import check_output
from shmprof.protocol.source import Selector


@click.command("snapshot")
@select_options
@output_option
def command(socket: str | None, selector: Selector, output: str) -> None:
    """Save the counts as they are now.

    The file needs no daemon and no binary, and `show`, `export` and `merge` read it.

    \b
    Example:
      shmprof snapshot --name web -o web.snapshot
    """
    check_output(output)
    snapshot = read_snapshot(socket, selector, ())
    if not snapshot.losses:
        require_counts(snapshot, selector)
    save_and_warn(snapshot, output)
