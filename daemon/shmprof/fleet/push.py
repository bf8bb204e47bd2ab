"""One push: from a daemon's pending deltas to objects in a store."""

import contextlib
import logging
import time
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
from shmprof.protocol.losses import Loss

log = logging.getLogger(__name__)

# An object that a delta refers to stays for as long as the delta, and only whole days expire.
_TRUSTED_SECONDS = 86400


@dataclass
class Pushed:
    series: int = 0
    objects: int = 0
    size: int = 0


class Shared(NamedTuple):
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
        self._used_at: dict[str, float] = {}  # when the last delta that refers to a key was cut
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
        if cursor != self._cursor:
            self._cursor, self._used_at = cursor, {}
        recent = time.time() - _TRUSTED_SECONDS
        self._used_at = {key: at for key, at in self._used_at.items() if at > recent}
        return objects

    def _upload(self, objects: Objects, delta: Delta) -> None:
        """Upload manifests and catalogues before the objects that refer to them."""
        shared, own, unlisted = encode_objects(delta, self._binaries)

        def put_once(key: str) -> int:
            """Upload the object if it is missing or truncated, and return the bytes sent."""
            found = objects.size(key)
            if found and shared[key].size in (None, found):
                return 0
            objects.put(key, data := shared[key].encode())
            return len(data)

        unsure = shared.keys() - self._used_at.keys()
        sent = list(filter(None, in_parallel(put_once, unsure)))
        in_parallel(lambda key: objects.put(key, own[key]), own)
        # `compact` may have dropped one of them as unused before the delta arrived.
        if unsure and any(objects.under(keys.DROPPED)):
            sent += filter(None, in_parallel(put_once, unsure))
        self._used_at |= dict.fromkeys(shared, delta.snapshot.taken_at)
        for loss in unlisted:
            log.warning("%s is in no table, since it is %s", loss.source, loss.detail)
        self._pushed.series += len(delta.snapshot.series)
        self._pushed.objects += len(sent) + len(own)
        self._pushed.size += sum(sent) + sum(map(len, own.values()))


def encode_objects(
    delta: Delta, binaries: Sequence[str] = ()
) -> tuple[dict[str, Shared], dict[str, bytes], list[Loss]]:
    """By key, the objects that a delta refers to and its own. Then the series in no table."""
    snapshot, stamp = delta.snapshot, stamp_of(delta)
    listing = count_functions(snapshot, binaries)
    fixed = {keys.template(digest): data for digest, data in listing.templates.items()}
    for build in snapshot.manifests.keys() - listing.fillings.keys():
        fixed[keys.manifest(build)] = snapshot.manifests[build].data
    shared = {key: Shared(partial(bytes, data), len(data)) for key, data in fixed.items()}
    for one in listing.counted:
        encode = partial(tables.encode_functions, one.catalogue)
        shared[keys.functions(one.catalogue.id)] = Shared(encode, None)
    own = dict(encode_delta(delta, listing.fillings))
    if listing.counted:
        own[stamp.table("counts")] = tables.encode_counts(delta, listing.counted)
    if losses := [*snapshot.losses, *listing.unlisted]:
        own[stamp.table("losses")] = tables.encode_losses(delta, losses)
    return shared, own, listing.unlisted
