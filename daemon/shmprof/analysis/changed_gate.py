"""Why a change does not pass."""

from collections.abc import Callable, Iterator

from shmprof.analysis.changed_lines import Diff, Status
from shmprof.mapping.remarks import some_of
from shmprof.mapping.totals import Share
from shmprof.protocol.errors import ShmprofError

_LEAVE_OUT = "--exclude or the setting `exclude`"
_REFUSALS = {
    Status.STALE: (
        "no build has the present text of {}",
        "Rebuild, and run the tests again.",
    ),
    Status.NOT_LOADED: (
        "nothing loaded {}, where the change has code",
        "Rebuild, run the tests that use that code, and give all their counts. Leave out what is "
        f"not meant to be measured with {_LEAVE_OUT}.",
    ),
    Status.UNPROVEN: (
        "a build has no hash of {}, so its counts may be for another text",
        "Rebuild with `shmprof cc` or `shmprof cargo`, without --no-map, and give only the new "
        "counts.",
    ),
    Status.UNREADABLE: (
        "the changed code in {} cannot be read",
        "A file must be readable, its syntax must be known to the Python that runs shmprof, and a "
        f"submodule needs both of its commits. Or leave it out with {_LEAVE_OUT}.",
    ),
}


def failures_of_diff(
    diff: Diff, minimum: float | None, name_of: Callable[[str], str]
) -> Iterator[ShmprofError]:
    """A change with no line to run reaches any minimum."""
    for status, (cause, remedy) in _REFUSALS.items():
        if files := diff.having(status):
            names = some_of(name_of(file.edit.path) for file in files)
            is_stray = status == Status.NOT_LOADED and any(one.edit.is_untracked for one in files)
            hint = " A generated file belongs in .gitignore." * is_stray
            yield ShmprofError(cause.format(names), remedy + hint)
    if not minimum:
        return
    asked = f"and --fail-under asks for {minimum:g}%"
    if _is_below(diff.lines, minimum):
        yield ShmprofError(f"{diff.lines} of the changed lines ran, {asked}", "Test the others.")
    elif _is_below(diff.cautious, minimum):
        yield ShmprofError(
            f"{diff.cautious} of the changed statements are known to have run, {asked}",
            " ".join(_remedies(diff)),
        )


def _remedies(diff: Diff) -> Iterator[str]:
    if any(file.missed or file.missed_continued for file in diff.files):
        yield "Test those that did not run."
    if any(file.unknown for file in diff.files):
        yield "For the unknown ones, measure from the start of the process."
    if any(file.uncompiled for file in diff.files):
        yield (
            "For those that were not compiled, add the counts of a build that has them, or put "
            "them between LCOV_EXCL_START and LCOV_EXCL_STOP."
        )


def _is_below(share: Share, minimum: float) -> bool:
    return share.percent is not None and share.percent < minimum
