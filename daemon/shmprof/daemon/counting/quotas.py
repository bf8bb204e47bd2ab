"""The limits on the resources that one user can take."""

import contextlib
import errno
import resource
from collections import Counter
from collections.abc import Iterator

from shmprof.daemon.config import Limits
from shmprof.daemon.state.builds import Builds
from shmprof.daemon.state.region import Region
from shmprof.daemon.state.totals import Usage
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.source import Source

# Descriptors kept back for the databases, the listeners and short-lived uses.
_RESERVED_DESCRIPTORS = 64
# The share that one user may take of the descriptors that other users have left free. Connections
# get more than regions, so a user whose attach is refused can still run `ps` and `forget`.
_SHARE_FOR_REGIONS = 0.85
_SHARE_FOR_CONNECTIONS = 0.88
_MOST_OPEN_COMMANDS = 1000
_SHARE_FOR_BUFFERS = 0.9
# Lanes are mostly sparse, but their size is limited too because it bounds the time to read them.
_LANES_PER_REGION_SIZE = 4


def raise_descriptor_limit() -> None:
    """Call this before starting a daemon, because the quotas assume the hard limit."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _over(code: int, what: str, setting: str, limit: int, advice: str) -> RefusedError:
    return RefusedError(
        code,
        f"{what} (limits.{setting} is {limit})",
        f"{advice}, or raise that limit in the daemon's config.",
    )


def check_snapshot_size(limits: Limits, size: int) -> None:
    if size > limits.snapshot_size:
        what, advice = "the snapshot would be too large", "Select less with --name or --build"
        raise _over(errno.EFBIG, what, "snapshot_size", limits.snapshot_size, advice)


def check_window_count(limits: Limits, owner: int, count: int) -> None:
    if count >= limits.windows_per_user:
        what, advice = f"user {owner} has too many windows", "Run `shmprof forget --window NAME`"
        raise _over(errno.EDQUOT, what, "windows_per_user", limits.windows_per_user, advice)


def check_command_count(owner: int, count: int) -> None:
    """Every fold has work to do for each."""
    if count >= _MOST_OPEN_COMMANDS:
        raise RefusedError(
            errno.EDQUOT,
            f"user {owner} has {count} open windows of commands and tests, which is the limit",
            "Find those of killed commands with `shmprof window list`, and stop them.",
        )


def check_cursor_count(limits: Limits, owner: int, count: int) -> None:
    if count >= limits.cursors_per_user:
        what, advice = f"user {owner} pushes to too many stores", "Run `shmprof cursor drop`"
        raise _over(errno.EDQUOT, what, "cursors_per_user", limits.cursors_per_user, advice)


class Quotas:
    """Owns the counts of what each user has in use. Only the event loop may use it."""

    def __init__(self, limits: Limits, builds: Builds) -> None:
        self._limits = limits
        self._builds = builds
        self._free = resource.getrlimit(resource.RLIMIT_NOFILE)[1] - _RESERVED_DESCRIPTORS
        self._connections: Counter[int] = Counter()
        self._regions: Counter[int] = Counter()
        self._open: Counter[int] = Counter()  # descriptors of any kind
        self._memory: Counter[int] = Counter()
        self._files: Counter[int] = Counter()
        # Counted apart, because lanes that outgrow the limit must block attaches but not readers.
        self._lanes_in_memory: Counter[int] = Counter()
        self.usage: dict[int, Usage] = {}

    def add_connection(self, owner: int) -> None:
        limit = self._limits.connections_per_user
        if self._connections[owner] >= limit:
            what = f"user {owner} has too many connections"
            raise _over(errno.EMFILE, what, "connections_per_user", limit, "Close some")
        self._check_descriptors(owner, _SHARE_FOR_CONNECTIONS)
        self._connections[owner] += 1
        self.count_descriptors(owner, 1)

    def remove_connection(self, owner: int) -> None:
        self._connections[owner] -= 1
        self.count_descriptors(owner, -1)

    def count_descriptors(self, owner: int, change: int) -> None:
        self._open[owner] += change
        self._free -= change

    def _check_descriptors(self, owner: int, share: float) -> None:
        own = self._open[owner]
        if own >= (self._free + own) * share:
            raise RefusedError(
                errno.EMFILE,
                f"user {owner} has used their share of the daemon's descriptors",
                "End some processes, or raise the daemon's RLIMIT_NOFILE.",
            )

    def check_source(self, source: Source) -> None:
        limit = self._limits.labels
        if len(source.labels) > limit:
            what = f"the process has {len(source.labels)} labels"
            raise _over(errno.E2BIG, what, "labels", limit, "Use fewer")
        if not self.has_room_for_series(source.owner):
            what = f"user {source.owner} has too many series"
            limit = self._limits.series_per_user
            raise _over(errno.EDQUOT, what, "series_per_user", limit, "Run `shmprof forget`")

    def has_room_for_series(self, owner: int) -> bool:
        return self.usage.get(owner, Usage()).series < self._limits.series_per_user

    def check_manifest(self, owner: int, size: int) -> None:
        limit = self._limits.manifest_size
        if size > limit:
            what = f"a module's manifest has {size} bytes"
            raise _over(errno.EFBIG, what, "manifest_size", limit, "Instrument less")
        self._check_disk(owner, size)

    @property
    def most_sparse_bytes(self) -> int:
        return _LANES_PER_REGION_SIZE * self._limits.region_size

    def check_lanes(self, size: int) -> None:
        limit = self._limits.region_size
        if size > self.most_sparse_bytes:
            what = (
                f"the process needs {size} bytes of address space for lanes, which is more than "
                f"{_LANES_PER_REGION_SIZE} times what a region may have"
            )
            raise _over(errno.EFBIG, what, "region_size", limit, "Instrument less")

    def check_region(self, owner: int, backing: str, charge: int) -> None:
        limit = self._limits.region_size
        if charge > limit:
            what = f"the process needs a region of {charge} bytes"
            raise _over(errno.EFBIG, what, "region_size", limit, "Instrument less")
        limit = self._limits.regions_per_user
        if self._regions[owner] >= limit:
            what = f"user {owner} has too many regions"
            raise _over(errno.EMFILE, what, "regions_per_user", limit, "End some processes")
        self._check_descriptors(owner, _SHARE_FOR_REGIONS)
        self._check_memory(owner, 0 if backing == "file" else charge + self._lanes_in_memory[owner])
        self._check_disk(owner, charge if backing == "file" else 0)

    def _check_memory(self, owner: int, more: int) -> None:
        limit = self._limits.memory_per_user
        if self._memory[owner] + more > limit:
            what = f"user {owner} would have too much shared memory"
            raise _over(errno.ENOMEM, what, "memory_per_user", limit, "End some processes")

    def _check_disk(self, owner: int, more: int) -> None:
        limit = self._limits.disk_per_user
        saved = self.usage.get(owner, Usage()).size + self._builds.bytes_of(owner)
        if saved + self._files[owner] + more > limit:
            what = f"user {owner} would have too much in the state directory"
            raise _over(errno.EDQUOT, what, "disk_per_user", limit, "Run `shmprof forget`")

    def check_window(self, owner: int) -> None:
        self._check_disk(owner, 0)

    def count_region(self, region: Region, change: int) -> None:
        self._regions[region.owner] += change
        self.count_descriptors(region.owner, change)
        pool = self._files if region.backing == "file" else self._memory
        pool[region.owner] += change * region.charge
        pool = self._files if region.backing == "file" else self._lanes_in_memory
        pool[region.owner] += change * region.lanes_charge

    @contextlib.contextmanager
    def buffer(self, owner: int, size: int) -> Iterator[None]:
        """Count a memfd that is lent to a client."""
        self._check_memory(owner, size)
        self._check_descriptors(owner, _SHARE_FOR_BUFFERS)
        self._memory[owner] += size
        self.count_descriptors(owner, 1)
        try:
            yield
        finally:
            self._memory[owner] -= size
            self.count_descriptors(owner, -1)
