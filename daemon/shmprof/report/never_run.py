"""What `shmprof report --never-run` shows, apart from how."""

from dataclasses import replace

from shmprof.analysis.never_run import Definition, find_unused
from shmprof.analysis.watch import Watch
from shmprof.formats.coverage import Reading, read_coverage
from shmprof.mapping.finder import Finder
from shmprof.mapping.rules import PathRules
from shmprof.profile.snapshot import Snapshot
from shmprof.report.report import Function, Report


def find_never_run(
    snapshot: Snapshot, finder: Finder, rules: PathRules, since: float | None = None
) -> tuple[Reading, Report, list[Function]]:
    """Also returns the reading of, and the report on, the current builds."""
    watch = Watch.of(snapshot, since)
    reading = read_coverage(snapshot, finder, rules, with_past=True, for_current_builds=True)
    unused = find_unused(reading, watch)
    report = Report.of(snapshot, reading.coverage, reading.remarks)
    files = {file.path: file for file in report.files}

    def shown(definition: Definition) -> Function:
        instances = (files[definition.path].function([one]) for one in definition.instances)
        return min(instances, key=lambda one: one.name)._replace(last_run=definition.last_run)

    undecided = list(map(shown, unused.unknown))
    return reading, replace(report, watch=watch, undecided=undecided), list(map(shown, unused.idle))
