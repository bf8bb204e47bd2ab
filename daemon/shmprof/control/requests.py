"""What each request says and what its answer means, for both collectors. No socket is used here."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from shmprof.protocol import messages
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.fields import Fields
from shmprof.protocol.messages import Role
from shmprof.protocol.processes import Listing
from shmprof.protocol.source import Selector
from shmprof.protocol.windows import Window
from shmprof.transport.channel import Packet
from shmprof.transport.memory import read_payload

if TYPE_CHECKING:
    from shmprof.profile.snapshot import Snapshot
    from shmprof.protocol.manifest import Manifest
    from shmprof.protocol.status import Status

T = TypeVar("T")

_MOST_KEPT = 32  # so that their builds fit the smallest limit on a message


class Answer(NamedTuple):
    fields: Fields
    payload: bytes


class Request(NamedTuple, Generic[T]):
    message: bytes
    parse: Callable[[Answer], T]


@dataclass(frozen=True)
class Delta:
    """What ran on a host between two cuts. Its id is random, and the same at every attempt."""

    id: str
    host: str
    snapshot: "Snapshot"


def select(
    name: str | None = None,
    labels: Mapping[str, str] | None = None,
    pid: int | None = None,
    build: str | None = None,
    window: str | None = None,
) -> Selector:
    return Selector(name, tuple(sorted((labels or {}).items())), pid, build, window)


def _request(
    op: str, parse: Callable[[Answer], T], selector: Selector | None = None, **fields: object
) -> Request[T]:
    chosen = (selector or Selector()).to_fields()
    return Request(messages.request(Role.CONTROL, op, select=chosen, **fields), parse)


def _decode(data: bytes, known: Iterable["Manifest"] = ()) -> "Snapshot":
    from shmprof.profile.snapshot_file import decode_snapshot  # `ps` does without numpy

    return decode_snapshot(data, known)


class Snapshots:
    """One connection's. Manifests are most of an answer, so the last one's do not travel again."""

    def __init__(self) -> None:
        self._kept: list[Manifest] = []

    def request(self, selector: Selector, format: str | None) -> Request["Snapshot"]:
        known = self._kept  # which another task's answer may replace before this one comes

        def parse(answer: Answer) -> "Snapshot":
            snapshot = _decode(answer.payload, known)
            by_size = sorted(snapshot.manifests.values(), key=lambda one: len(one.data))
            self._kept = by_size[-_MOST_KEPT:]
            return snapshot

        builds = [manifest.layout.build for manifest in known]
        return _request("snapshot", parse, selector, format=format, known=builds)


def snapshot_file(selector: Selector) -> Request[bytes]:
    return _request("snapshot", lambda answer: answer.payload, selector)


def processes(selector: Selector) -> Request[Listing]:
    return _request(
        "ps", lambda answer: Listing.from_fields(Fields.unpack(answer.payload)), selector
    )


def status() -> Request["Status"]:
    from shmprof.protocol.status import Status  # `ps` starts sooner without it

    return _request("status", lambda answer: Status.from_fields(Fields.unpack(answer.payload)))


def forget(selector: Selector) -> Request[int]:
    return _request("forget", lambda answer: answer.fields.get("series", int), selector)


def _window(answer: Answer) -> Window:
    return Window.from_fields(answer.fields)


def start_window(selector: Selector, restart: bool) -> Request[Window]:
    return _request("start", _window, selector, restart=restart)


def stop_window(window: str) -> Request[Window]:
    return _request("stop", _window, Selector(window=window))


def windows() -> Request[list[Window]]:
    def parse(answer: Answer) -> list[Window]:
        return list(map(Window.from_fields, Fields.unpack(answer.payload).records("windows")))

    return _request("windows", parse)


def cut(cursor: str, place: str, host: str) -> Request[bool]:
    fields = {"cursor": cursor, "place": place, "host": host}
    return _request("cut", lambda answer: answer.fields.get("is_new", bool), None, **fields)


def pending(cursor: str) -> Request[Delta | None]:
    def parse(answer: Answer) -> Delta | None:
        fields = Fields.unpack(answer.payload)
        if (identity := fields.optional("id", str)) is None:
            return None
        return Delta(identity, fields.get("host", str), _decode(fields.get("snapshot", bytes)))

    return _request("pending", parse, cursor=cursor)


def delivered(delta: str) -> Request[None]:
    return _request("delivered", lambda _: None, id=delta)


def hold(place: str) -> Request[None]:
    return _request("hold", lambda _: None, place=place)


def drop_cursor(cursor: str) -> Request[None]:
    return _request("drop", lambda _: None, cursor=cursor)


def open_answer(packet: Packet, path: str) -> Answer:
    """Closes the packet's descriptors. A refusal is raised."""
    try:
        if not packet.data:
            raise ConnectionError("it closed the connection")
        reply = messages.parse_reply(packet.data)
        if reply.get("op", str) != "payload":
            return Answer(reply, b"")
        if not packet.descriptors:
            raise MalformedError("its answer came without a payload")
        return Answer(reply, read_payload(packet.descriptors[0]))
    except MalformedError as error:
        raise ShmprofError(
            f"{path} does not answer as a shmprof daemon does: {error.cause}",
            "Check the socket's path.",
        ) from error
    finally:
        for descriptor in packet.descriptors:
            descriptor.close()


@contextlib.contextmanager
def talking(path: str, close: Callable[[], object]) -> Iterator[None]:
    """Whatever cuts an exchange short closes it: a late answer must not pass for the next one."""
    try:
        yield
    except ShmprofError:
        raise
    except OSError as error:
        close()
        raise ShmprofError(
            f"the daemon at {path} did not answer: {error.strerror or str(error) or 'timed out'}",
            "Check that it is running and not stopped, and see its log.",
        ) from error
    except BaseException:
        close()
        raise
