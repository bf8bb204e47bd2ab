"""A region that a host supplied, read with no daemon. It carries its own manifests."""

import os
import random

from shmprof.profile.region_reader import RegionReader, Writer, read_region
from shmprof.profile.series import EPOCH_LIMIT
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import Layout, Manifest
from shmprof.protocol.region import Entry
from shmprof.protocol.source import Source


def read_region_file(fd: int) -> Snapshot:
    status = os.fstat(fd)
    reader = RegionReader(fd, status.st_size)
    header = reader.header()
    if header is None:
        raise MalformedError("its process died before it had attached", "Run it again.")
    by_key = {
        entry.key: Manifest.parse(reader.bytes(entry.manifest, entry.manifest_size))
        for entry in reader.entries(header)
        if entry.manifest
    }

    def find_layout(entry: Entry) -> Layout:
        if entry.key not in by_key:
            raise MalformedError(
                "it is a daemon's region, and the daemon has its manifests",
                "Ask that daemon with `shmprof snapshot`.",
            )
        return by_key[entry.key].layout

    source = Source.from_client(status.st_uid, header.name, header.labels)
    reading = read_region(reader, Writer(source, header.pid, status.st_mtime), True, find_layout)
    # Two readings of one region have the same epoch, as two snapshots of one daemon do.
    epoch = random.Random(f"{status.st_dev} {status.st_ino} {header.pid}").randrange(EPOCH_LIMIT)
    for series in reading.series.values():
        series.epoch, series.until = epoch, status.st_mtime
    manifests = {manifest.layout.build: manifest for manifest in by_key.values()}
    return Snapshot.of(reading.series.values(), manifests, reading.losses, status.st_mtime)
