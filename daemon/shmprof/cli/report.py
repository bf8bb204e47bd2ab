"""`shmprof report`"""

import json
from dataclasses import replace

import click

from shmprof.cli.colours import paint
from shmprof.cli.main import say
from shmprof.cli.options import binary_option, json_option, path_options, select_options
from shmprof.cli.reading import read_snapshot, require_counts
from shmprof.cli.settings import A_MINIMUM, Minimum, as_minimum, with_settings
from shmprof.cli.store_options import parse_moment
from shmprof.mapping.rules import PathRules
from shmprof.protocol.source import Selector
from shmprof.protocol.text import printable
from shmprof.system.output import check_directory
from shmprof.system.times import moment

_DETAILS = """
With --revision, a file is left out, as a loss, if no build has that commit's text or its build has
no map. The files of submodules are not part of a revision, so they get their text only from where
they were built.

--diff takes the lines that `git diff` adds, with uncommitted edits and with untracked files that
git does not ignore. With --revision, the change ends at that commit. A renamed file has only its
edits, and a checked-out submodule is compared too. --markdown stays within 60,000 bytes, which fits
a comment on GitHub.

--json has `failures`, the messages that make the exit status 1. A function has `lines`, `last_run`
in seconds since 1970 or null, and `last_run_is_bound`, which means that it may have been any time
before. With coverage.py's settings, `stock_totals.coveragepy` has that tool's total. --never-run
adds `unknown_functions`, and `watch` with `since`, `started_at`, `ended_at` and `hosts`.

With --diff, the other fields stay those of all the code, and `diff` has `revision`, `base`, `total`
and `files`. Each file has:

\b
  path, old_path    absolute paths; old_path is null for a new file
  status            one of those in docs/ci.md
  lines, branches   hit, found and percent on the changed lines
  ran, missed       line numbers
  partial           lines that ran and have a branch that was not taken
  missed_continued  statements that did not run, changed only on later lines
  unknown           Python lines that may have run before measuring began
  uncompiled        lines that the compiler left out
"""


def _minimum(
    context: click.Context, parameter: click.Parameter, value: str | None
) -> Minimum | None:
    if value is not None and as_minimum(value) is None:
        raise click.BadParameter(f"give {A_MINIMUM}")
    return as_minimum(value)


@click.command("report", epilog=_DETAILS)
@select_options
@click.option(
    "--by",
    type=click.Choice(["file", "function"]),
    default="file",
    help="A row for each. Default: file.",
)
@click.option(
    "--never-run", is_flag=True, help="List the current builds' functions that no build ran."
)
@click.option(
    "--since",
    callback=parse_moment,
    metavar="T",
    help="With --never-run, since when: ISO 8601, by default in UTC, or an age such as 30d.",
)
@click.option(
    "--diff", metavar="REV", help="Only the lines changed since the merge base with this commit."
)
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@click.option("--html", metavar="DIR", help="Write pages with annotated source there.")
@click.option(
    "--no-windows",
    is_flag=True,
    help="Do not name in the pages the windows, such as tests, that ran each line.",
)
@click.option(
    "--fail-under",
    callback=_minimum,
    metavar="PERCENT",
    help="Fail if fewer of the lines, or of the changed lines, have run. "
    "With coveragepy for PERCENT, go by coverage.py's own fail_under and total.",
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
    since: int | None,
    diff: str | None,
    markdown: bool,
    html: str | None,
    no_windows: bool,
    fail_under: Minimum | None,
    strict: bool,
    binaries: tuple[str, ...],
    rules: PathRules,
    as_json: bool,
    files: tuple[str, ...],
) -> None:
    """Show how much of the source has run, for all languages together.

    It reads the FILEs, or else the daemon, or else ./shmprof.snapshot. Run it in your source tree,
    or name that with --root.

    \b
    Examples:
      shmprof report --name web --exclude 'vendor/*' --fail-under 80
      shmprof report --window checkout --html coverage
      shmprof report --diff origin/main --fail-under 90
      shmprof report --never-run --since 30d
    """
    if since is not None and not never_run:
        raise click.UsageError(
            "--since goes with --never-run. For a period's counts, use a window or `pull`."
        )
    if diff is not None and (never_run or by == "function"):
        raise click.UsageError("--diff goes by lines: leave out --never-run and --by.")
    if markdown and as_json:
        raise click.UsageError("Give --json or --markdown, not both.")
    rules, usual_minimum = with_settings(rules)
    rules = replace(rules, lists_all=never_run or diff is not None)
    fail_under = usual_minimum if fail_under is None and not never_run else fail_under
    if html is not None:
        check_directory(html)
    is_listed = never_run or by == "function"
    is_timed = is_listed or html is not None
    windows = html is not None and not (no_windows or selector.window or selector.pid)
    snapshot = read_snapshot(
        socket, selector, files, "shmprof.report.never_run", last_runs=is_timed, windows=windows
    )
    require_counts(snapshot, selector)
    from shmprof.analysis import gate
    from shmprof.formats.coverage import read_coverage
    from shmprof.mapping.finder import Finder
    from shmprof.report import function_text
    from shmprof.report import report_text as text
    from shmprof.report.last_run import PRECISION
    from shmprof.report.never_run import find_never_run
    from shmprof.report.report import Report

    change, finder, closing = None, Finder(binaries), []
    if never_run:
        reading, report, functions = find_never_run(snapshot, finder, rules, since and since / 1000)
        closing = list(function_text.closing_lines(functions, report))
    else:
        reading = read_coverage(snapshot, finder, rules, with_past=is_timed)
        if diff is not None:
            from shmprof.report.diff import DiffReport

            change = DiffReport.since(diff, reading)
        report = Report.of(snapshot, reading.coverage, reading.remarks)
        functions = list(report.functions()) if is_listed else []
        closing = [PRECISION] * bool(functions)

    failures = list(gate.incomplete(report.heading.remarks) if strict else ())
    totals = reading.stock_totals()
    if isinstance(fail_under, str):
        total = gate.total_with_minimum(totals, fail_under)
        failures += change.failures(total.minimum) if change else gate.too_low(total)
    elif change:
        failures += change.failures(fail_under)
    else:
        failures += gate.too_few_lines(report.total.lines, fail_under)
    if not rules.lists_all:  # which lists files that the tools would not
        report = replace(report, stock_totals=totals)

    if change:
        from shmprof.report.diff_text import diff_lines

        body = diff_lines(change, paint)
    elif never_run:
        body = function_text.never_run_lines(functions, report)
    elif by == "function":
        body = function_text.function_lines(functions)
    else:
        body = text.file_lines(report, paint)
    listed = functions if is_listed else None
    lines = list(text.heading_lines(report.heading, paint))
    if html:
        from shmprof.analysis.line_windows import windows_by_line
        from shmprof.report.html.site import Listing, Site

        unused = "Never run" if since is None else f"Not run since {moment(since / 1000)}"
        listing = Listing(unused, functions, closing) if never_run else None
        has_windows = windows and snapshot.windows
        ran = windows_by_line(snapshot, reading, finder, reading.coverage) if has_windows else None
        index = Site(report, listing, change, ran, failures).write(html)
        outcome = change.outcome if change else f"{report.total.lines} of the lines ran."
        lines.append(f"{outcome} Open {printable(index)}")
    if as_json:
        fields = report.to_fields(listed) | ({"diff": change.to_fields()} if change else {})
        click.echo(json.dumps(fields | {"failures": list(map(str, failures))}, indent=2))
    elif markdown:
        from shmprof.report.markdown import as_markdown

        click.echo(as_markdown(report, change, None if listed is None else body, closing, failures))
    else:
        click.echo("\n".join(lines if html else [*lines, "", *body, *closing]))

    for failure in failures[:-1]:
        say("error", failure)
    if failures:
        raise failures[-1]
