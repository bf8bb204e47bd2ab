"""`shmprof export`"""

import click

from shmprof.cli.main import say
from shmprof.cli.options import binary_option, output_option, path_options, select_options
from shmprof.cli.reading import read_snapshot, require_counts
from shmprof.cli.settings import with_settings
from shmprof.languages.table import Shape, export_formats, writers_of
from shmprof.mapping.rules import PathRules
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Selector
from shmprof.system.output import check_directory, check_output, write_output, write_tree

_SHAPES = export_formats()


@click.command("export")
@click.option("--format", "kind", required=True, type=click.Choice(list(_SHAPES)))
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

    Export in your checkout, so that Cobertura has paths from its top. To hand the file to a
    coverage service, set these, which have not been run with shmprof's files:

    \b
      Codecov          files, for codecov/codecov-action
      Coveralls        file and `format: lcov`, for coverallsapp/github-action
      GitLab           path and `coverage_format: cobertura`, under
                       artifacts:reports:coverage_report
      Azure Pipelines  summaryFileLocation, for PublishCodeCoverageResults@2
      Jenkins          recordCoverage, with the parser COBERTURA
      SonarQube        sonar.cfamily.cobertura.reportPaths,
                       sonar.rust.cobertura.reportPaths or
                       sonar.python.coverage.reportPaths

    \b
    Examples:
      shmprof export --format profdata -o web.profdata --name web
      shmprof export --format lcov -o coverage.info --exclude 'tests/*'
      shmprof export --format gcda -o /        (each file where GCC would put it)
      shmprof export --format coveragepy -o .coverage
      shmprof export --format coverprofile -o cover.out
      shmprof export --format prometheus -o -
    """
    shape = _SHAPES[kind]
    has_sources = shape in (Shape.SOURCES, Shape.LINES)
    if shape == Shape.COUNTS and (rules.include or rules.exclude or rules.path_map):
        raise click.UsageError(
            f"--include, --exclude and --path-map apply to source files, and {kind} has none."
        )
    if not has_sources and (rules.root or rules.revision):
        raise click.UsageError(f"--root and --revision apply to source files, and {kind} has none.")
    if shape != Shape.LINES and (rules.all_releases or rules.markers is not None):
        raise click.UsageError("--all-releases and --markers apply to lcov and cobertura.")
    if has_sources:
        rules, _ = with_settings(rules)
    (check_directory if shape == Shape.TREE else check_output)(output)
    writers = ["shmprof.formats.coverage"] if shape == Shape.LINES else writers_of(kind)
    snapshot = read_snapshot(socket, selector, files, "shmprof.formats.export", *writers)
    require_counts(snapshot, selector)
    from shmprof.formats.export import to_format
    from shmprof.mapping.remarks import label_of

    data, remarks = to_format(snapshot, kind, binaries, rules, seek_races=strict)
    for note in remarks.notes:
        say(label_of(note), note)
    for gap in remarks.gaps:
        say("warning", gap)
    if strict and remarks.gaps:
        raise ShmprofError(
            f"the counts are not complete, so {output} was not written",
            "See the warnings above, or leave out --strict.",
        )
    if isinstance(data, dict):
        write_tree(output, data.items())
    else:
        write_output(output, data)
