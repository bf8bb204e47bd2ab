"""`shmprof export`"""

import click

from shmprof.cli.main import say
from shmprof.cli.options import binary_option, output_option, select_options
from shmprof.cli.reading import read_snapshot, require_counts
from shmprof.formats.lines import PathRules
from shmprof.profile.output import check_directory, check_output, write_output, write_tree
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Selector

_FORMATS = ["profdata", "lcov", "gcda", "coveragepy", "prometheus"]


def _path_map(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> list[tuple[str, str]]:
    pairs = [value.partition("=") for value in values]
    if not all(old and equals for old, equals, _ in pairs):
        raise click.BadParameter("write it as OLD=NEW")
    return [(old, new) for old, _, new in pairs]


@click.command("export")
@click.option("--format", "kind", required=True, type=click.Choice(_FORMATS))
@output_option
@select_options
@binary_option
@click.option("--include", multiple=True, metavar="GLOB", help="Only these source files.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Not these source files.")
@click.option(
    "--path-map", multiple=True, callback=_path_map, metavar="OLD=NEW", help="Move source paths."
)
@click.option("--strict", is_flag=True, help="Fail if any count is missing or inexact.")
@click.argument("files", nargs=-1, metavar="[FILE]...")
def command(
    kind: str,
    output: str,
    socket: str | None,
    selector: Selector,
    binaries: tuple[str, ...],
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    path_map: list[tuple[str, str]],
    strict: bool,
    files: tuple[str, ...],
) -> None:
    """Write the counts in a standard format.

    For gcda the output is a directory, and the filters apply to the paths of the .gcda files.

    \b
    Examples:
      shmprof export --format profdata -o web.profdata --name web
      shmprof export --format lcov -o coverage.info --exclude 'tests/*'
      shmprof export --format gcda -o /        (each file where GCC would put it)
      shmprof export --format coveragepy -o .coverage
      shmprof export --format prometheus -o -
    """
    if kind in ("profdata", "prometheus") and (include or exclude or path_map):
        raise click.UsageError(
            f"--include, --exclude and --path-map apply to source files, and {kind} has none."
        )
    (check_directory if kind == "gcda" else check_output)(output)
    snapshot = read_snapshot(socket, selector, files, preload="shmprof.formats.export")
    require_counts(snapshot, selector)
    from shmprof.formats.export import to_coveragepy, to_gcda, to_lcov, to_profdata, to_prometheus

    data: bytes | memoryview | dict[str, bytes]
    rules = PathRules(include, exclude, path_map)
    if kind == "profdata":
        data, remarks = to_profdata(snapshot, binaries)
    elif kind == "prometheus":
        data, remarks = to_prometheus(snapshot)
    elif kind == "coveragepy":
        data, remarks = to_coveragepy(snapshot, rules)
    else:
        data, remarks = (to_gcda if kind == "gcda" else to_lcov)(snapshot, binaries, rules)
    for note in remarks.notes:
        say("note", note)
    for gap in remarks.gaps:
        say("warning", gap)
    if strict and remarks.gaps:
        raise ShmprofError(
            f"the counts are not complete, so {output} was not written",
            "See the warnings above, or leave out --strict.",
        )
    if isinstance(data, dict):
        write_tree(output, data)
    else:
        write_output(output, data)
