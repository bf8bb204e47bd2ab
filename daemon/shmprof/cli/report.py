"""`shmprof report`"""

import json

import click

from shmprof.cli.colours import paint
from shmprof.cli.options import binary_option, json_option, path_options, select_options
from shmprof.cli.reading import read_snapshot, require_counts
from shmprof.formats.lines import PathRules
from shmprof.profile.output import check_directory
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Selector
from shmprof.protocol.text import printable


def _percent(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    try:
        if 0 <= (percent := float(value.strip().removesuffix("%"))) <= 100:
            return percent
    except ValueError:
        pass
    raise click.BadParameter("give a percentage from 0 to 100, such as 87.5")


@click.command("report")
@select_options
@click.option(
    "--by",
    type=click.Choice(["file", "function"]),
    default="file",
    help="A row for each. Default: file.",
)
@click.option(
    "--never-run", is_flag=True, help="List the newest builds' functions that no build ran."
)
@click.option("--html", metavar="DIR", help="Write pages with annotated source there.")
@click.option(
    "--fail-under",
    callback=_percent,
    metavar="PERCENT",
    help="Fail if fewer of the lines have run.",
)
@click.option("--strict", is_flag=True, help="Fail if any count is missing or inexact.")
@binary_option
@path_options
@json_option
@click.argument("files", nargs=-1, metavar="[FILE]...")
def command(
    socket: str | None,
    selector: Selector,
    by: str,
    never_run: bool,
    html: str | None,
    fail_under: float | None,
    strict: bool,
    binaries: tuple[str, ...],
    rules: PathRules,
    as_json: bool,
    files: tuple[str, ...],
) -> None:
    """Show how much of the source has run, for all languages together.

    \b
    Examples:
      shmprof report --name web --exclude 'vendor/*' --fail-under 80
      shmprof report --window checkout --html coverage
      shmprof report --never-run
    """
    if html is not None:
        check_directory(html)
    snapshot = read_snapshot(socket, selector, files, preload="shmprof.report.never_run")
    require_counts(snapshot, selector)
    from shmprof.formats.export import to_lines
    from shmprof.report import coverage_text as text
    from shmprof.report.coverage import Coverage
    from shmprof.report.never_run import find_never_run

    if never_run:
        coverage, functions = find_never_run(snapshot, binaries, rules)
    else:
        coverage = Coverage.of(snapshot, *to_lines(snapshot, binaries, rules))
        functions = list(coverage.functions()) if html or by == "function" else []

    lines = list(text.heading_lines(coverage.heading, paint))
    if html:
        from shmprof.report.html.site import write_site

        index = write_site(html, coverage, functions, "Never run" if never_run else "Functions")
        lines.append(f"{coverage.total.lines} of the lines ran. Open {printable(index)}")
    elif never_run:
        lines += ["", *text.never_run_lines(functions, coverage)]
    elif by == "function":
        lines += ["", *text.function_lines(functions)]
    else:
        lines += ["", *text.file_lines(coverage, paint)]
    if as_json:
        listed = functions if never_run or by == "function" else None
        click.echo(json.dumps(coverage.to_fields(listed), indent=2))
    else:
        click.echo("\n".join(lines))

    if strict and coverage.heading.remarks.gaps:
        raise ShmprofError("the counts are not complete", "See the losses, or leave out --strict.")
    if fail_under and (coverage.total.lines.percent or 0) < fail_under:
        raise ShmprofError(
            f"{coverage.total.lines} of the lines ran, and --fail-under asks for {fail_under:g}%",
            "--html DIR shows those that did not.",
        )
