"""`shmprof size`"""

import json

import click

from shmprof.cli.options import json_option
from shmprof.elf.binary import require_binary
from shmprof.protocol.region import MAX_VALUES_PER_SITE
from shmprof.toolchain.readiness import find_obstacle
from shmprof.toolchain.size import region_size


@click.command("size")
@click.argument("paths", nargs=-1, required=True, metavar="BINARY...")
@click.option(
    "--values",
    type=click.IntRange(1, MAX_VALUES_PER_SITE),
    envvar=["SHMPROF_VALUES", "LLVM_VP_MAX_NUM_VALS_PER_SITE"],
    metavar="N",
    help="The SHMPROF_VALUES that the program will run with. Default: that variable.",
)
@json_option
def command(paths: tuple[str, ...], values: int | None, as_json: bool) -> None:
    """Print the bytes that a supplied region needs.

    That is the file or memory that a program counts in when it has no daemon. Name the executable
    and every instrumented library that it loads. The size is an upper bound. It allows for each
    one's counters, up to five times over, and for its value table, its lanes and its map.

    \b
    Example:
      shmprof size ./server ./libplugin.so
    """
    binaries = [require_binary(path) for path in paths]
    for obstacle in filter(None, map(find_obstacle, binaries)):
        raise obstacle
    size = region_size(binaries, values)
    click.echo(json.dumps({"bytes": size}) if as_json else size)
