"""
The snapshot file. The same bytes travel from the daemon to its readers.

It is a frame (see frame.py) with the magic SHMPROFS and version 1. Its map has these fields:

    taken_at           when it was read, in seconds since 1970
    started_at         optional: it has only what ran from then on
    manifests          each as bytes
    series             as encoding.py defines them
    losses             each with the fields of shmprof.protocol.losses.Loss
    hosts              optional: for each name, a map from a host to when it last ran a process of
                       that name
    windows, rosters   optional: as saved_window.py defines them

A delta has no `hosts`, and its series have neither `stamps` nor `blind_until`. `pull` works all
three out from the deltas' times.
"""

import os
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shmprof.profile.encoding import decode_series, encode_series
from shmprof.profile.frame import Frame
from shmprof.profile.saved_window import SavedWindow, builds_of, decode_windows, encode_windows
from shmprof.profile.snapshot import Hosts, Snapshot
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.fields import Fields
from shmprof.protocol.losses import Loss
from shmprof.protocol.manifest import Layout, Manifest
from shmprof.protocol.region import REGION_MAGIC
from shmprof.system.output import write_output

__all__ = ["load", "save"]

SNAPSHOT_MAGIC = b"SHMPROFS"
SNAPSHOT_VERSION = 1

_FRAME = Frame(SNAPSHOT_MAGIC, SNAPSHOT_VERSION, "snapshot")

Reader = Callable[[bytes, os.stat_result], Snapshot]

_OTHER_FILES = {
    b"\x81rforpl\xff": "a stock .profraw file",
    b"\x81Rforpl\xff": "a .profraw file from a 32-bit program",
    b"\xfflprofi\x81": "an indexed .profdata file",
    b"adcg": "a stock .gcda file",
    b"oncg": "a .gcno file, which goes after --binary",
    b"\x7fELF": "a binary, which goes after --binary",
    b"\x1f\x8b": "compressed with gzip",
    bytes(8): "a region that nothing has attached to",
}


def encode_snapshot(snapshot: Snapshot) -> bytes:
    series = map(encode_series, snapshot.series)
    times = (snapshot.taken_at, snapshot.started_at)
    return encode_parts(
        series,
        snapshot.manifests.values(),
        snapshot.losses,
        *times,
        hosts=snapshot.hosts,
        windows=snapshot.windows,
    )


def encode_parts(
    series: Iterable[dict[str, Any]],
    manifests: Iterable[Manifest],
    losses: Iterable[Loss],
    taken_at: float,
    started_at: float | None,
    *,
    hosts: Hosts | None = None,
    windows: Sequence[SavedWindow] = (),
) -> bytes:
    """Build a file from encoded series, so the caller need not hold all arrays at once."""
    return _FRAME.encode(
        {
            "taken_at": taken_at,
            "started_at": started_at,
            "manifests": [manifest.data for manifest in manifests],
            "series": list(series),
            "losses": [loss.to_fields() for loss in losses],
        }
        | ({"hosts": hosts} if hosts else {})
        | encode_windows(windows)
    )


def decode_snapshot(data: bytes, known: Iterable[Manifest] = ()) -> Snapshot:
    """A daemon leaves out the manifests that it was told are `known`."""
    fields = _FRAME.decode(data)
    parsed = map(Manifest.parse, fields.list_of("manifests", bytes))
    manifests = {manifest.layout.build: manifest for manifest in (*known, *parsed)}

    def find_layout(build: str) -> Layout:
        if build not in manifests:
            raise MalformedError("a series has no manifest")
        return manifests[build].layout

    hosts = fields.map_of("hosts", dict) if fields.optional("hosts", dict) else {}
    windows = decode_windows(fields)
    for build in builds_of(windows):
        find_layout(build)
    return Snapshot.of(
        [decode_series(item, find_layout) for item in fields.records("series")],
        manifests,
        [Loss.from_fields(item) for item in fields.records("losses")],
        fields.get("taken_at", float),
        fields.optional("started_at", float),
        hosts={name: Fields(hosts).map_of(name, float) for name in hosts},
        windows=windows,
    )


def save(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    write_output(path, encode_snapshot(snapshot))


def load(path: str | os.PathLike[str], others: Mapping[bytes, Reader] | None = None) -> Snapshot:
    """Read a saved snapshot or a supplied region. `others` maps further magics to readers."""
    try:
        with open(path, "rb") as file:
            magic = file.read(len(SNAPSHOT_MAGIC))
            if magic == REGION_MAGIC and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                from shmprof.profile.region_file import read_region_file  # few commands need it

                return read_region_file(file.fileno())
            for start, read in (others or {}).items():
                if magic.startswith(start):
                    return read(magic + file.read(), os.fstat(file.fileno()))
            if magic and SNAPSHOT_MAGIC.startswith(magic):
                return decode_snapshot(magic + file.read())
    except OSError as error:
        raise ShmprofError(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    except ShmprofError as error:
        raise ShmprofError(
            f"cannot read {path}: {error.cause}",
            error.remedy or "Copy it again as a binary file, or save a new one.",
        ) from error
    raise _foreign(path, magic)


def _foreign(path: str | os.PathLike[str], start: bytes) -> ShmprofError:
    known = (what for magic, what in _OTHER_FILES.items() if start.startswith(magic))
    what = next(known, "something else") if start else "empty"
    return ShmprofError(
        f"{path} is not a shmprof snapshot or region: it is {what}",
        "Give a file from `shmprof snapshot`, `run` or `merge`, or a stock .profraw or .gcda.",
    )
