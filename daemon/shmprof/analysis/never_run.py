"""
The current builds' functions that have run in no build, ever or since some time.

A function is known again after an edit and in another directory, as mapping/identity.py says.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from shmprof.analysis.watch import Watch
from shmprof.formats.coverage import Reading
from shmprof.mapping.coverage import Function
from shmprof.mapping.identity import definitions, is_main
from shmprof.mapping.remarks import some_of
from shmprof.profile.stamps import is_bound, stamp_at


class Definition(NamedTuple):
    """A template has run if any of its instances has."""

    path: str
    instances: list[Function]
    last_run: int


@dataclass
class Unused:
    """`idle` has the longest idle first. Of the `unknown` ones, the counts cannot tell."""

    idle: list[Definition] = field(default_factory=list)
    unknown: list[Definition] = field(default_factory=list)


def find_unused(reading: Reading, watch: Watch) -> Unused:
    """The reading must have times. Its remarks get what could hide a run."""
    unused, first = Unused(), stamp_at(watch.since or 0.0)
    # Whatever has counted at all then did so in the period.
    is_whole = watch.since is None or watch.since <= watch.earliest
    for path, file in reading.coverage.items():
        elsewhere = reading.assembly.ran_elsewhere[path]
        for instances in definitions(file.function_rows):
            last_run = max(one.last_run for one in instances)
            has_run = any(one.has_run or one[:2] in elsewhere for one in instances)
            if last_run and is_main(instances[0].symbol):
                continue  # it runs for as long as its process does, and counts nothing meanwhile
            if last_run < first:
                unused.idle.append(Definition(path, instances, last_run))
            elif is_bound(last_run) and not (has_run and is_whole):
                unused.unknown.append(Definition(path, instances, last_run))
    unused.idle.sort(key=lambda one: one.last_run)

    remarks = reading.remarks
    remarks.gaps += remarks.blind_spots
    watch.explain(remarks)
    if unused.unknown:
        paths = some_of(dict.fromkeys(reading.coverage.name_of(one.path) for one in unused.unknown))
        remarks.notes.append(
            f"the last run of some functions in {paths} is unknown, so they are not listed. Their "
            "counts come from a window, a stock file or an older shmprof, or are marks that are "
            "set only once. --json names them"
        )
    return unused
