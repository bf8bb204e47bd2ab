"""One push: from a daemon's pending deltas to objects in a store."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from shmprof.control import Collector, Delta
from shmprof.fleet import keys, tables
from shmprof.fleet.catalogues import count_functions
from shmprof.fleet.deltas import encode_delta, stamp_of
from shmprof.fleet.failures import UnreachableError
from shmprof.fleet.identity import identify
from shmprof.fleet.objects import Objects, in_parallel
from shmprof.fleet.place import Place
from shmprof.protocol.errors import ShmprofError

log = logging.getLogger(__name__)

_MOST_REMEMBERED = 100_000


@dataclass
class Pushed:
    series: int = 0
    objects: int = 0
    size: int = 0


class _Shared(NamedTuple):
    """An object that another host may have uploaded. `size` is None if it can differ by host."""

    encode: Callable[[], bytes]
    size: int | None


class Pusher:
    """
    Remembers which shared objects the store already has. One thread at a time may use it.

    An object's key depends on its content or on the delta's id, and a delta stays pending until all
    its objects are uploaded. A push can therefore stop anywhere, and the next one completes it.
    """

    def __init__(
        self, socket: str | None, place: Place, host: str, binaries: Sequence[str] = ()
    ) -> None:
        self.place = place
        self._socket = socket
        self._host = host
        self._binaries = binaries
        self._cursor = ""
        self._present: set[str] = set()
        self._pushed = Pushed()

    def push(self) -> Pushed:
        """When this returns, the store has all that ran before it was called."""
        self._pushed = Pushed()
        with Collector.connect(self._socket) as collector:
            objects = self._open(collector)
            is_cut = False
            while True:
                while delta := collector.pending(self._cursor):
                    self._upload(objects, delta)
                    collector.delivered(delta.id)
                if is_cut:
                    return self._pushed
                is_cut = collector.cut(self._cursor, str(self.place), self._host)

    def _open(self, collector: Collector) -> Objects:
        objects = Objects(self.place, writing=True)
        try:
            cursor = identify(objects, create=True)
        except UnreachableError:
            with contextlib.suppress(ShmprofError):
                collector.hold(str(self.place))
            raise
        if cursor != self._cursor or len(self._present) > _MOST_REMEMBERED:
            self._cursor, self._present = cursor, set()
        return objects

    def _upload(self, objects: Objects, delta: Delta) -> None:
        """Upload manifests and catalogues before the objects that refer to them."""
        snapshot, stamp = delta.snapshot, stamp_of(delta)
        counted, unlisted = count_functions(snapshot, self._binaries)
        shared = {
            keys.manifest(build): _Shared(partial(bytes, manifest.data), len(manifest.data))
            for build, manifest in snapshot.manifests.items()
        }
        for one in counted:
            encode = partial(tables.encode_functions, one.catalogue)
            shared[keys.functions(one.catalogue.id)] = _Shared(encode, None)
        own = dict(encode_delta(delta))
        if counted:
            own[stamp.table("counts")] = tables.encode_counts(delta, counted)
        if losses := [*snapshot.losses, *unlisted]:
            own[stamp.table("losses")] = tables.encode_losses(delta, losses)

        def put_once(key: str) -> int:
            """Upload the object if it is missing or truncated, and return the bytes sent."""
            found = objects.size(key)
            if found and shared[key].size in (None, found):
                return 0
            objects.put(key, data := shared[key].encode())
            return len(data)

        sent = list(filter(None, in_parallel(put_once, shared.keys() - self._present)))
        self._present.update(shared)
        in_parallel(lambda key: objects.put(key, own[key]), own)
        for loss in unlisted:
            log.warning("%s is in no table, since it is %s", loss.source, loss.detail)
        self._pushed.series += len(snapshot.series)
        self._pushed.objects += len(sent) + len(own)
        self._pushed.size += sum(sent) + sum(map(len, own.values()))
