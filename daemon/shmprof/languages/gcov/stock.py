"""Reading a stock .gcda file into a snapshot."""

import os
import random

from shmprof.languages.gcov.gcda import decode_gcda
from shmprof.languages.gcov.kinds import ARCS, SEGMENTS
from shmprof.languages.gcov.module import SUFFIX, module_of
from shmprof.profile.series import EPOCH_LIMIT, Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.source import Source

NAME = "gcda"


def read_gcda(data: bytes, status: os.stat_result, path: str) -> Snapshot:
    """The file does not say where it belongs, so its own place stands for that."""
    one = decode_gcda(data, os.path.abspath(path).removesuffix(SUFFIX) + SUFFIX)
    manifest, segments = module_of(one)
    # The same file gets the same epoch, so that adding it twice is noticed.
    chance = random.Random(f"{status.st_dev} {status.st_ino} {status.st_mtime_ns}")
    series = Series(
        Source(status.st_uid, NAME, ()),
        manifest.layout,
        segments,
        status.st_mtime,
        chance.randrange(EPOCH_LIMIT),
        one.runs,
        {SEGMENTS[ARCS]: one.sum_max},
        (os.fsencode(one.path),),
        until=status.st_mtime,
    )
    return Snapshot.of([series], {manifest.layout.build: manifest}, [], status.st_mtime)
