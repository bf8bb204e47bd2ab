"""A snapshot's GCC modules as .gcda files."""

import os
from collections import Counter

from shmprof.languages.gcov.flow import Findings
from shmprof.languages.gcov.gcda import encode_gcda, evicted_sites
from shmprof.languages.gcov.module import SUFFIX
from shmprof.languages.gcov.notes import REMEDY, Notes, NotesFinder
from shmprof.languages.gcov.totals import Total, add_up
from shmprof.mapping.remarks import LeftOut, Remarks, some_of
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.system.progress import tracked


def _path_of(total: Total, notes: Notes | None) -> str:
    """A stock file from under a GCOV_PREFIX belongs beside its .gcno."""
    path = total.counts.path
    beside = os.path.splitext(notes.graphs.path)[0] + SUFFIX if notes else path
    is_prefixed = total.is_stock and os.path.isabs(beside) and path.endswith(beside)
    return os.path.normpath(beside if is_prefixed else path)


def export_gcda(snapshot: Snapshot, finder: NotesFinder, remarks: Remarks) -> dict[str, bytes]:
    """By recorded path. Of several compilations, a path gets the one whose .gcno is there."""
    totals, failures = add_up(snapshot)
    if failures and not totals:
        raise failures[0].error
    remarks.gaps += [LeftOut(failure.error) for failure in failures]
    found: list[tuple[Total, Notes | None, str]] = []
    findings = Findings()
    for total in tracked(totals, "Solving flow graphs"):
        try:
            notes = finder.find(total.counts, total.build)
        except ShmprofError as error:
            found.append((total, None, error.cause))
            continue
        total.counts = findings.repaired(total.counts, notes, total.under_way)
        found.append((total, notes, ""))
    findings.explain(remarks)

    chosen: dict[str, tuple[Total, str]] = {}
    outdated: dict[str, list[str]] = {}
    uses = Counter(_path_of(total, own) for total, own, _ in found)
    found.sort(
        key=lambda one: uses[_path_of(*one[:2])] > 1 and not finder.is_on_disk(one[0].counts)
    )
    for total, own, problem in found:
        if chosen.setdefault(path := _path_of(total, own), (total, problem))[0] is not total:
            outdated.setdefault(total.build, []).append(path)
    for build, paths in outdated.items():
        remarks.gaps.append(
            LeftOut(
                f"another compilation of {some_of(paths)}, since a file can hold only one. "
                f"Export that with --build {build[:12]}"
            )
        )
    if problems := [problem for _, problem in chosen.values() if problem]:
        remarks.notes.append(
            f"{first_of(problems)}, so arcs of running functions may be below zero there, which "
            f"-fprofile-use takes only with -fprofile-correction. {REMEDY}"
        )
    remarks.note_evictions(sum(evicted_sites(total.counts) for total, _ in chosen.values()))
    return {path: encode_gcda(total.counts) for path, (total, _) in chosen.items()}


def first_of(problems: list[str]) -> str:
    more = f" (and {len(problems) - 1} more objects lack their .gcno)" * (len(problems) > 1)
    return problems[0] + more
