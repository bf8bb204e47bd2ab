"""The layout of a region. shmprof_protocol.h holds the same for C."""

import struct
from enum import IntFlag
from typing import NamedTuple

REGION_MAGIC = b"SHMPROFR"
REGION_VERSION = 1
REGION_VERSION_WITH_LANES = 2
REGION_VERSION_WITH_BUNDLES = 3

BUNDLE_MAGIC = b"SHMPBNDL"
BUNDLE_ROWS = 10

KEY_SIZE = 16
NAME_SIZE = 256
LABELS_SIZE = 2048
PATH_SIZE = 4096
SPARE_SIZE = 16 << 20
MOST_FILLED = 256 << 10

POOL_SEATS = 1024
SPARE_SEATS = 64
POOL_OPEN = 1
POOL_CLOSED = 2

# The bytes that are locked: by whoever can write, by a daemon that has accepted a pool, and from
# the last one on by the process in each seat of a pool.
WRITER_BYTE = 0
DAEMON_BYTE = 1
FIRST_SEAT_BYTE = 2

WORD_SIZE = 8
TAG_SHIFT = 56
CORRECTIONS_PER_WORD = 2

# An area of lanes has a row for each page of counters.
LANES = 128
LANE_PAGE = 4096
ROW_PAGES = 129

UNCOUNTED_THREADS = 1024

KEY_MASK = 0x3D4F8A61C2B7E519
MAX_VALUES_PER_SITE = 255
LLVM_VALUES_PER_SITE = 24
GCOV_VALUES_PER_SITE = 32
TABLE_UNIT = 65536

TARGET_SHIFT = 34
TARGET_OWN = 1
TARGET_UNKNOWN = 2
TARGET_OTHER = 4

ORDINAL_PREFIX = 0x80 << 48

# The words of a named counter or histogram.
METRIC_VERSION = 1
METRIC_PARTS = 4
METRIC_TOTAL = 0
METRIC_NEGATIVE = 4
METRIC_REFUSED = 8
METRIC_BUCKETS = 9
MAX_BOUNDS = 256

HOLDER_PID_BITS = 22
FIRST_HOLDER_BYTE = 1 << 32
LEVEL_ROWS = 85

# Every entry starts a page of its own, and no page is smaller than this.
ENTRY_ALIGNMENT = 4096

# All backings put this in the name that /proc/PID/maps shows.
REGION_NAME = "shmprof-region"

HEADER = struct.Struct(f"<8sIIQQQQQQQQQQQQ144x{NAME_SIZE}s{LABELS_SIZE}s")
ENTRY = struct.Struct(f"<QII{KEY_SIZE}sQQQQQQQQQQQIIQQIIQ")
MEMBER = struct.Struct(f"<{KEY_SIZE}sQIIIIIIH5xB")
POOL_SIZE_AT, POOL_AT = 72, 80  # the two words of a header that a daemon writes
SEAT = struct.Struct("<QIIII")  # holder, start, size, used, entries
SLOT = struct.Struct("<QQQQ")  # key, count, error, origin


class Header(NamedTuple):
    magic: bytes
    version: int
    pid: int
    size: int
    used: int
    newest_entry: int
    births: int
    dropped: int
    released_by: int
    threads: int
    pool_size: int
    pool: int
    seats: int
    seatings: int
    late_members: int
    name: bytes
    labels: bytes

    @property
    def directory_state(self) -> tuple[int, int]:
        """It changes whenever the region gains a module."""
        return self.newest_entry, self.late_members


class Entry(NamedTuple):
    older_entry: int
    flags: int
    path_size: int
    key: bytes
    path: int
    manifest: int
    manifest_size: int
    words: int
    live: int
    corrections: int
    origin: int
    inherited: int
    values: int = 0
    earlier_values: int = 0
    sites: int = 0
    values_per_site: int = 0
    target_id: int = 0
    lanes: int = 0
    lanes_used: int = 0
    size: int = 0
    turn: int = 0
    more_runs: int = 0
    # This is not in a region. It is set in the entry that a reader makes for a bundle's member.
    bundle_sites: int | None = None


class Member(NamedTuple):
    key: bytes
    earlier_runs: int
    word: int
    words: int
    site: int
    sites: int
    text: int
    manifest_size: int
    path_size: int
    is_ready: int


class EntryFlag(IntFlag):
    READY = 0x01
    ABANDONED = 0x02
    UNLOADED = 0x04
    CONTINUED = 0x08
    INHERITED = 0x10
    COPIED = 0x20
    MERGED = 0x40
    DIVERTED = 0x80
    BRANCHED = 0x100
    SHARED = 0x200
    CROWDED = 0x400
    PLAIN = 0x800
