"""
A manifest is a module's immutable description: a neutral layout, and a body that only the reader of
its format decodes. It holds no address and no count. The first 16 bytes of its SHA-256 identify it,
and are called its build. It is a msgpack map:

    version    1
    format     "llvm", "gcov", "go", "python" or "metric"
    build_id   the ELF build id, or empty
    segments   a map from each segment's name to its merge rule
    runs       lists of an offset, a length and a segment, in words. They cover the module in order.
    sites      optional: the number of value sites
    targets    optional: whether values can be targets, which a reader resolves
    ordinals   optional: whether words can be ordinals, which a reader turns into a trace
    body       bytes. It comes last, and starts within 64 KiB of the manifest's start.

docs/protocol.md says what each merge rule does, and where each format's body is defined.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate
from typing import Any, NamedTuple

import msgpack

from shmprof.protocol.errors import MalformedError, VersionError
from shmprof.protocol.fields import Fields, checked, pack

MANIFEST_VERSION = 1
MAX_WORDS = 1 << 26
MAX_SITES = 1 << 24
MAX_SEGMENTS = 64
MAX_BUILD_ID = 64
MAX_LAYOUT_SIZE = 64 << 10

# msgpack's byte strings, and how many bytes give their size.
_BIN_WIDTHS = {0xC4: 1, 0xC5: 2, 0xC6: 4}

# The segments that a reader adds: all the module's words as they were at its forks, its value
# table, and the orders in which its functions first ran.
INHERITED, VALUES, TRACES = ADDED_SEGMENTS = "inherited", "values", "traces"

# Bits of addresses. They merge as marks do, and say nothing of what has run.
ALIGNMENTS = "alignments"


class Rule(StrEnum):
    """How the words of a segment merge."""

    SUM = "sum"
    OR = "or"
    AND = "and"
    FIRST = "first"  # the smallest that is not zero


class Run(NamedTuple):
    """Consecutive words of a module that belong to one segment."""

    offset: int
    length: int
    segment: str


@dataclass(frozen=True)
class Layout:
    """
    All that it takes to read, merge and select a module. The runs cover its words in order. `sites`
    count values, which can be `targets` in other modules. With `ordinals`, some words are marked as
    holding when a function first ran.
    """

    build: str
    format: str
    build_id: str
    rules: dict[str, Rule]
    runs: tuple[Run, ...]
    lengths: dict[str, int]
    words: int
    sites: int
    targets: bool
    ordinals: bool

    @property
    def marks(self) -> list[str]:
        """The segments that record only whether code has run."""
        marking = (name for name, rule in self.rules.items() if rule in (Rule.OR, Rule.AND))
        return [name for name in marking if name != ALIGNMENTS]


@dataclass(frozen=True)
class Manifest:
    layout: Layout
    data: bytes
    body_at: int

    @classmethod
    def parse(cls, data: bytes) -> "Manifest":
        fields, body_at = _split(data)
        version = fields.get("version", int)
        if not 1 <= version <= MANIFEST_VERSION:
            raise VersionError("a manifest", version, MANIFEST_VERSION)
        build_id = fields.get("build_id", bytes)
        if len(build_id) > MAX_BUILD_ID:
            raise MalformedError(f"a build id has more than {MAX_BUILD_ID} bytes")
        sites = fields.optional("sites", int) or 0
        if sites > MAX_SITES:
            raise MalformedError(f"a module has more than {MAX_SITES} value sites")
        rules = _parse_rules(fields)
        runs = _parse_runs(fields, rules)
        lengths = dict.fromkeys(rules, 0)
        for run in runs:
            lengths[run.segment] += run.length
        layout = Layout(
            build=hashlib.sha256(data).hexdigest()[:32],
            format=fields.get("format", str)[:64],
            build_id=build_id.hex(),
            rules=rules,
            runs=runs,
            lengths=lengths,
            words=sum(lengths.values()),
            sites=sites,
            targets=bool(fields.optional("targets", bool)),
            ordinals=bool(fields.optional("ordinals", bool)),
        )
        return cls(layout, data, body_at)

    @classmethod
    def of(cls, segments: Mapping[str, tuple[Rule, int]], body: bytes, **fields: Any) -> "Manifest":
        """For a module whose segments, each with its rule and length, lie end to end."""
        filled = {name: (rule, length) for name, (rule, length) in segments.items() if length}
        lengths = [length for _, length in filled.values()]
        layout = {
            "version": MANIFEST_VERSION,
            "segments": {name: rule.value for name, (rule, _) in filled.items()},
            "runs": list(zip(accumulate(lengths, initial=0), lengths, filled, strict=False)),
        }
        return cls.parse(pack(layout | fields | {"body": body}))

    def body(self) -> memoryview:
        return memoryview(self.data)[self.body_at :]


def _split(data: bytes) -> tuple[Fields, int]:
    """
    Return the fields before the body, and where the body starts. It comes last, so that a daemon
    decodes only a bounded part, however large the manifest is.
    """
    unpacker = msgpack.Unpacker(max_buffer_size=MAX_LAYOUT_SIZE)
    unpacker.feed(memoryview(data)[:MAX_LAYOUT_SIZE])
    values = {}
    try:
        for _ in range(unpacker.read_map_header() - 1):
            name = unpacker.unpack()
            values[name] = unpacker.unpack()
        last, at = unpacker.unpack(), unpacker.tell()
        width = _BIN_WIDTHS[data[at]]
    except (ValueError, TypeError, LookupError, msgpack.UnpackException) as error:
        raise MalformedError(
            f"a manifest is not a map of at most {MAX_LAYOUT_SIZE} bytes and then a body"
        ) from error
    start = at + 1 + width
    if last != "body" or start + int.from_bytes(data[at + 1 : start], "big") != len(data):
        raise MalformedError("a manifest does not end with its body")
    return Fields(values), start


def _parse_rules(fields: Fields) -> dict[str, Rule]:
    segments = fields.map_of("segments", str)
    if len(segments) > MAX_SEGMENTS or any(s in ADDED_SEGMENTS or len(s) > 64 for s in segments):
        raise MalformedError("a manifest has too many segments, or a name that none may have")
    try:
        return {name: Rule(rule) for name, rule in segments.items()}
    except ValueError:
        raise MalformedError("a manifest has an unknown merge rule", "Upgrade shmprof.") from None


def _parse_runs(fields: Fields, rules: dict[str, Rule]) -> tuple[Run, ...]:
    runs = []
    end = 0
    for item in fields.list_of("runs", list):
        if len(item) != 3:
            raise MalformedError("a run is not an offset, a length and a segment")
        run = Run(
            checked(item[0], int, "a run's offset"),
            checked(item[1], int, "a run's length"),
            checked(item[2], str, "a run's segment"),
        )
        if run.offset != end or not run.length or run.segment not in rules:
            raise MalformedError("a manifest's runs do not cover its words in order")
        end += run.length
        runs.append(run)
    if not 0 < end <= MAX_WORDS:
        raise MalformedError(f"a module has {end} words, and must have 1 to {MAX_WORDS}")
    if {run.segment for run in runs} != rules.keys():
        raise MalformedError("a manifest has a segment with no words")
    return tuple(runs)
