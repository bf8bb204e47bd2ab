"""`shmprof show`"""

import json

import click

from shmprof.cli.options import binary_option, json_option, select_options
from shmprof.cli.reading import read_snapshot, require_counts
from shmprof.formats.functions import list_functions
from shmprof.protocol.source import Selector
from shmprof.report.counts import count_lines, summarise

_DEFAULT_TOP = 20


@click.command("show")
@select_options
@click.option(
    "--function",
    "globs",
    multiple=True,
    metavar="GLOB",
    help="Only functions with this name or symbol, even if they never ran.",
)
@click.option(
    "--top",
    type=click.IntRange(0),
    metavar="N",
    help=f"How many functions in each list; 0 for all. Default: {_DEFAULT_TOP}, or all in JSON.",
)
@binary_option
@json_option
@click.argument("files", nargs=-1, metavar="[FILE]...")
def command(
    socket: str | None,
    selector: Selector,
    globs: tuple[str, ...],
    top: int | None,
    binaries: tuple[str, ...],
    as_json: bool,
    files: tuple[str, ...],
) -> None:
    """Show each program's busiest functions, and their most frequent values.

    For a coverage build, the number is the function's calls. LLVM's PGO builds count no calls, so
    there PEAK is the function's largest counter. With single-byte counters, RAN is 1 or 0. Under a
    function come the five most frequent targets or sizes of each indirect call or memcpy in it.

    A program's three newest builds are shown, or all with --top 0 or --json. LLVM's counters are
    called `front-end` for coverage and `IR` for PGO.

    \b
    Example:
      shmprof show --name redis-server --function 'set*'
    """
    snapshot = read_snapshot(socket, selector, files, last_runs=True)
    if not snapshot.losses and not as_json:
        require_counts(snapshot, selector)
    if top is None and not as_json:
        top = _DEFAULT_TOP
    listings = list_functions(snapshot, binaries)
    summary = summarise(snapshot, listings, globs, top)
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        click.echo("\n".join(count_lines(snapshot, listings, summary, top)))
