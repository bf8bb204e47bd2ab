"""The files that readers take: ours, and what stock programs write."""

import functools
import os
from collections.abc import Iterator, Sequence

from shmprof.languages.table import LANGUAGES, Entry
from shmprof.profile import snapshot_file
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.source import Source


def _stock_suffixes() -> tuple[str, ...]:
    return tuple(entry.suffix for entry in LANGUAGES.values() if entry.suffix)


def expand(paths: Sequence[str]) -> Iterator[str]:
    """A directory stands for the stock files in and below it."""
    suffixes = _stock_suffixes()
    for path in paths:
        if not os.path.isdir(path):
            yield path
            continue
        found = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
        stock = sorted(name for name in found if name.endswith(suffixes))
        if not stock:
            raise ShmprofError(
                f"{path} is a directory with no {' or '.join(suffixes)} file",
                "Name a snapshot, or the directory that a stock program wrote to.",
            )
        yield from stock


def load(path: str) -> Snapshot:
    """A stock program makes its file at its start and fills it at exit: an empty one is a loss."""
    if path.endswith(_stock_suffixes()) and os.path.isfile(path) and not os.path.getsize(path):
        status = os.stat(path)
        source = Source(status.st_uid, path.rpartition(".")[2], ())
        loss = Loss(source, LossKind.UNWRITTEN, status.st_mtime, detail=path)
        return Snapshot.of([], {}, [loss], status.st_mtime)

    def read_stock(entry: Entry, data: bytes, status: os.stat_result) -> Snapshot:
        return entry.load().read_stock(data, status, path)

    readers: dict[bytes, snapshot_file.Reader] = {
        entry.magic: functools.partial(read_stock, entry)
        for entry in LANGUAGES.values()
        if entry.magic
    }
    return snapshot_file.load(path, readers)
