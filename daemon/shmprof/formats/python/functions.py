"""The functions of Python's series."""

from collections.abc import Sequence

from shmprof.formats.listing import Functions
from shmprof.formats.python.module import Process, decode
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError


def list_functions(snapshot: Snapshot, binaries: Sequence[str] = ()) -> list[Functions]:
    listed = []
    for series in snapshot.series:
        try:
            module = decode(series, snapshot.manifests[series.layout.build])
        except ShmprofError as error:
            listed.append(Functions.unreadable(error))
            continue
        if isinstance(module, Process):
            listed.append(Functions.of(f"the interpreter, Python {module.python}", "ran", [], []))
            continue
        names = [function.name for function in module.calls]
        measure = "calls" if module.is_counted else "ran"
        kind = f"Python {module.python}"
        listed.append(Functions.of(kind, measure, names, list(module.calls.values())))
    return listed
