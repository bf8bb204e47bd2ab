"""`shmprof merge`"""

import click

from shmprof.cli.options import output_option
from shmprof.cli.reading import read_snapshot, save_and_warn
from shmprof.protocol.source import Selector
from shmprof.system.output import check_output


@click.command("merge")
@output_option
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def command(output: str, files: tuple[str, ...]) -> None:
    """Add up snapshots, region files and stock profiles into one snapshot.

    The windows of the snapshots are joined too. A directory stands for the .profraw and .gcda files
    in and below it, whose counts get the name `profraw` or `gcda`.

    \b
    Example:
      shmprof merge -o all.snapshot host-1.snapshot host-2.snapshot build/
    """
    check_output(output)
    save_and_warn(read_snapshot(None, Selector(), files), output)
