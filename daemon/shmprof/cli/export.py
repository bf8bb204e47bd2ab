"""`shmprof export`"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from shmprof.cli.main import say
from shmprof.cli.options import binary_option, output_option, path_options, select_options
from shmprof.cli.reading import read_snapshot, require_counts
from shmprof.formats.lines import PathRules
from shmprof.profile.output import check_directory, check_output, write_output, write_tree
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Selector

if TYPE_CHECKING:
    from shmprof.formats.remarks import Remarks

_FORMATS = ["profdata", "lcov", "gcda", "coveragepy", "cobertura", "prometheus"]


@click.command("export")
@click.option("--format", "kind", required=True, type=click.Choice(_FORMATS))
@output_option
@select_options
@binary_option
@path_options
@click.option("--strict", is_flag=True, help="Fail if any count is missing or inexact.")
@click.argument("files", nargs=-1, metavar="[FILE]...")
def command(
    kind: str,
    output: str,
    socket: str | None,
    selector: Selector,
    binaries: tuple[str, ...],
    rules: PathRules,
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
    if kind in ("profdata", "prometheus") and (rules.include or rules.exclude or rules.path_map):
        raise click.UsageError(
            f"--include, --exclude and --path-map apply to source files, and {kind} has none."
        )
    (check_directory if kind == "gcda" else check_output)(output)
    snapshot = read_snapshot(socket, selector, files, preload="shmprof.formats.export")
    require_counts(snapshot, selector)
    from shmprof.formats import export

    writers: dict[str, Callable[[], tuple[bytes | memoryview | dict[str, bytes], Remarks]]] = {
        "profdata": lambda: export.to_profdata(snapshot, binaries),
        "lcov": lambda: export.to_lcov(snapshot, binaries, rules),
        "gcda": lambda: export.to_gcda(snapshot, binaries, rules),
        "coveragepy": lambda: export.to_coveragepy(snapshot, rules),
        "cobertura": lambda: export.to_cobertura(snapshot, binaries, rules),
        "prometheus": lambda: export.to_prometheus(snapshot),
    }
    data, remarks = writers[kind]()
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
