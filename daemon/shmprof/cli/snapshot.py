"""`shmprof snapshot`"""

import click

from shmprof.cli.options import output_option, select_options
from shmprof.cli.reading import read_snapshot, require_counts, save_and_warn
from shmprof.protocol.source import Selector
from shmprof.system.output import check_output


@click.command("snapshot")
@select_options
@click.option("--windows", is_flag=True, help="Also save your stopped windows.")
@output_option
def command(socket: str | None, selector: Selector, windows: bool, output: str) -> None:
    """Save the counts as they are now.

    The file needs no daemon and no binary, and `show`, `export` and `merge` read it.

    \b
    Example:
      shmprof snapshot --name web -o web.snapshot
    """
    if windows and (selector.window or selector.pid):
        raise click.UsageError("--windows saves all windows, so leave out --window and --pid.")
    check_output(output)
    snapshot = read_snapshot(socket, selector, (), last_runs=True, windows=windows)
    if not (snapshot.losses or snapshot.windows):
        require_counts(snapshot, selector)
    save_and_warn(snapshot, output)
