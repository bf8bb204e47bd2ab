"""The files that readers take: ours, and what stock programs write."""

import os
from collections.abc import Iterator, Sequence

from shmprof.formats.gcov import gcda
from shmprof.formats.gcov.stock import read_gcda
from shmprof.formats.llvm import profraw
from shmprof.profile import snapshot_file
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.source import Source

_STOCK_SUFFIXES = (".profraw", ".gcda")


def expand(paths: Sequence[str]) -> Iterator[str]:
    """A directory stands for the stock files in and below it."""
    for path in paths:
        if not os.path.isdir(path):
            yield path
            continue
        found = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
        stock = sorted(name for name in found if name.endswith(_STOCK_SUFFIXES))
        if not stock:
            raise ShmprofError(
                f"{path} is a directory with no {' or '.join(_STOCK_SUFFIXES)} file",
                "Name a snapshot, or the directory that a stock program wrote to.",
            )
        yield from stock


def load(path: str) -> Snapshot:
    """A stock program makes its file at its start and fills it at exit: an empty one is a loss."""
    if path.endswith(_STOCK_SUFFIXES) and os.path.isfile(path) and not os.path.getsize(path):
        status = os.stat(path)
        source = Source(status.st_uid, path.rpartition(".")[2], ())
        loss = Loss(source, LossKind.UNWRITTEN, status.st_mtime, detail=path)
        return Snapshot.of([], {}, [loss], status.st_mtime)
    readers: dict[bytes, snapshot_file.Reader] = {
        profraw.MAGIC: profraw.read_profraw,
        gcda.MAGIC: lambda data, status: read_gcda(data, status, path),
    }
    return snapshot_file.load(path, readers)
