"""Which builds are releases of one binary or Python file, and which of those is the newest."""

import contextlib
import os
import re
from dataclasses import replace

from shmprof.formats.python import module as python
from shmprof.formats.remarks import title_of
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError

# A release's number in a file name: server-1.2, libweb.so.3, or cargo's tests-0123456789abcdef.
_NUMBER = re.compile(r"[-_](v\d+|\d+\.\d+)(\.\d+)*(?=\.so|$)|(?<=\.so)[.\d]+$|-[0-9a-f]{16}$")


def _python_modules(snapshot: Snapshot) -> dict[str, python.Process | python.SourceFile]:
    """One for each build that can be read."""
    modules = {}
    for build, series in {one.layout.build: one for one in snapshot.series}.items():
        if series.layout.format == python.FORMAT:
            with contextlib.suppress(ShmprofError):
                modules[build] = python.decode(series, snapshot.manifests[build])
    return modules


class Releases:
    """
    A build is older if one of the same binary or Python file first attached later. `newest` keeps
    the older manifests, so that their binaries are not taken for ones that never ran.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.whole = snapshot
        self._modules = _python_modules(snapshot)
        processes = (one for one in self._modules.values() if isinstance(one, python.Process))
        self._roots = {root for process in processes for root in process.roots or ()}
        first_attach = {series.layout.build: series.since for series in snapshot.by_build()}
        in_order = sorted(snapshot.series, key=lambda series: first_attach[series.layout.build])
        current = set({self._unit(series): series.layout.build for series in in_order}.values())
        newest = tuple(series for series in snapshot.series if series.layout.build in current)
        self.newest = replace(snapshot, series=newest)
        self.older = [series for series in snapshot.series if series.layout.build not in current]

    def python_file(self, series: Series) -> str | None:
        module = self._modules.get(series.layout.build)
        return module.path if isinstance(module, python.SourceFile) else None

    def in_package(self, path: str) -> str:
        """A Python file's path from what was to be measured, or else from above its package."""
        above = [root for root in self._roots if path.startswith(root.rstrip("/") + "/")]
        top = max(above, key=len, default=os.path.dirname(path))
        while not above and top != "/" and os.path.exists(os.path.join(top, "__init__.py")):
            top = os.path.dirname(top)
        return os.path.relpath(path, top)

    def _unit(self, series: Series) -> tuple[str, ...]:
        """What all its releases have in common."""
        if file := self.python_file(series):
            return "file", series.source.name, self.in_package(file)
        if series.layout.build in self._modules:
            return "process", series.source.name
        if not series.paths or series.layout.format == python.FORMAT:
            return "build", series.layout.build
        path = os.fsdecode(series.paths[-1])
        is_binary = not path.endswith(".gcda")
        return series.layout.format, _NUMBER.sub("", title_of(series)) if is_binary else path
