"""Whose counts they are: an owner, a name and labels; and selecting by those."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.region import LABELS_SIZE, NAME_SIZE

if TYPE_CHECKING:  # `ps` starts sooner without it
    from shmprof.protocol.manifest import Layout

Labels = tuple[tuple[str, str], ...]

_BLANKS = "".join(map(chr, range(ord(" ") + 1)))


def decode_text(raw: bytes) -> str:
    """A client's bytes as text. What is not UTF-8 becomes `\\xNN`."""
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
                f"a name has 1 to {NAME_SIZE - 1} bytes, and labels have up to {LABELS_SIZE - 1}",
                "Shorten them.",
            )
        return cls(owner, decode_text(name), parse_labels(decode_text(labels).split(",")))

    @classmethod
    def from_fields(cls, fields: Fields) -> "Source":
        labels = tuple(sorted(fields.map_of("labels", str).items()))
        return cls(fields.get("owner", int), fields.get("name", str), labels)

    def to_fields(self) -> dict[str, Any]:
        return {"owner": self.owner, "name": self.name, "labels": dict(self.labels)}

    def __str__(self) -> str:
        return f"{self.name}{{{format_labels(self.labels)}}}" if self.labels else self.name


@dataclass(frozen=True)
class Selector:
    """
    All given parts must match. `build` is the start of our build hash or of an ELF build id. With a
    `window`, they select from what ran in it.
    """

    name: str | None = None
    labels: Labels = ()
    pid: int | None = None
    build: str | None = None
    window: str | None = None

    def matches_source(self, source: Source) -> bool:
        return self.name in (None, source.name) and set(self.labels) <= set(source.labels)

    def matches_build(self, layout: "Layout") -> bool:
        wanted = (self.build or "").lower()
        return layout.build.startswith(wanted) or layout.build_id.startswith(wanted)

    @classmethod
    def from_fields(cls, fields: Fields) -> "Selector":
        labels = fields.map_of("labels", str) if fields.optional("labels", dict) else {}
        return cls(
            fields.optional("name", str),
            tuple(sorted(labels.items())),
            fields.optional("pid", int),
            fields.optional("build", str),
            fields.optional("window", str),
        )

    def to_fields(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "labels": dict(self.labels),
            "pid": self.pid,
            "build": self.build,
            "window": self.window,
        }

    def __str__(self) -> str:
        options = [("name", self.name), ("pid", self.pid), ("build", self.build)]
        options += [("window", self.window)]
        options += [("label", f"{key}={value}") for key, value in self.labels]
        return " ".join(f"--{option} {value}" for option, value in options if value is not None)
