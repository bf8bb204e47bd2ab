"""`shmprof subtract`"""

import click

from shmprof.cli.options import output_option
from shmprof.cli.reading import read_snapshot, save_and_warn
from shmprof.profile.difference import subtract
from shmprof.protocol.source import Selector
from shmprof.system.output import check_output


@click.command("subtract")
@output_option
@click.argument("later", type=click.Path())
@click.argument("earlier", type=click.Path())
def command(output: str, later: str, earlier: str) -> None:
    """Save what ran between two snapshots of one daemon or region.

    \b
    Example:
      shmprof subtract -o tuesday.snapshot wednesday-0000.snapshot tuesday-0000.snapshot
    """
    check_output(output)
    snapshots = (read_snapshot(None, Selector(), [path]) for path in (later, earlier))
    save_and_warn(subtract(*snapshots), output)
