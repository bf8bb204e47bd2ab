"""A source is the owner, name and labels of a process. A selector filters by them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.record import OPTIONAL, Record, decode, encode
from shmprof.protocol.region import LABELS_SIZE, NAME_SIZE

if TYPE_CHECKING:  # imported for types only, so that `ps` starts sooner
    from shmprof.protocol.manifest import Layout

Labels = tuple[tuple[str, str], ...]

_BLANKS = "".join(map(chr, range(ord(" ") + 1)))


def decode_text(raw: bytes) -> str:
    """Decode a client's NUL-terminated bytes. Bytes that are not UTF-8 are escaped in hex."""
    return raw.partition(b"\0")[0].decode(errors="backslashreplace")


def parse_labels(items: Iterable[str]) -> Labels:
    """Parse `k=v` items. Blank ones are skipped, and the last value of a key wins."""
    labels = {}
    for item in items:
        key, equals, value = (part.strip(_BLANKS) for part in item.partition("="))
        if key and equals:
            labels[key] = value
        elif key or equals:
            raise MalformedError(f"{item!r} is not a label", "Write it as KEY=VALUE.")
    return tuple(sorted(labels.items()))


def format_labels(labels: Labels) -> str:
    return ",".join(f"{key}={value}" for key, value in labels)


class Source(NamedTuple):
    """Processes with the same source and build are merged into one series."""

    owner: int
    name: str
    labels: Labels

    @classmethod
    def from_client(cls, owner: int, name: bytes, labels: bytes) -> "Source":
        name, labels = name.partition(b"\0")[0], labels.partition(b"\0")[0]
        if not 0 < len(name) < NAME_SIZE or len(labels) >= LABELS_SIZE:
            raise MalformedError(
                f"a name needs 1 to {NAME_SIZE - 1} bytes, and labels at most {LABELS_SIZE - 1}",
                "Shorten them.",
            )
        return cls(owner, decode_text(name), parse_labels(decode_text(labels).split(",")))

    # A NamedTuple cannot inherit these two methods from Record.
    @classmethod
    def from_fields(cls, fields: Fields) -> "Source":
        return decode(cls, fields)

    def to_fields(self) -> dict[str, Any]:
        return encode(self)

    def __str__(self) -> str:
        return f"{self.name}{{{format_labels(self.labels)}}}" if self.labels else self.name


@dataclass(frozen=True)
class Selector(Record):
    """
    A series is selected if it matches every field that is set. `build` is a prefix of the
    manifest's hash or of an ELF build id. `window` restricts the counts to that window.
    """

    name: str | None = None
    labels: Annotated[Labels, OPTIONAL] = ()
    pid: int | None = None
    build: str | None = None
    window: str | None = None

    def matches_source(self, source: Source) -> bool:
        return self.name in (None, source.name) and set(self.labels) <= set(source.labels)

    def matches_build(self, layout: "Layout") -> bool:
        wanted = (self.build or "").lower()
        return layout.build.startswith(wanted) or layout.build_id.startswith(wanted)

    def __str__(self) -> str:
        options = [("name", self.name), ("pid", self.pid), ("build", self.build)]
        options += [("window", self.window)]
        options += [("label", f"{key}={value}") for key, value in self.labels]
        return " ".join(f"--{option} {value}" for option, value in options if value is not None)
