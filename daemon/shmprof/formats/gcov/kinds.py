"""GCC's kinds of counter, and what differs between its versions."""

from typing import NamedTuple

from shmprof.profile.gcc_binary import KNOWN_GCCS
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import VALUES, Rule

ARCS, TOP_VALUES, INDIRECT_CALLS, FIRST_RUN = 0, 3, 4, 7
SITE_KINDS = (TOP_VALUES, INDIRECT_CALLS)

# By kind. Conditions and paths are both sets of bits, and share a segment.
SEGMENTS = ["arcs", "histograms", "histograms", VALUES, VALUES, "averages", "alignments", "order"]
SEGMENTS += ["conditions", "conditions"]
RULES = {"arcs": Rule.SUM, "histograms": Rule.SUM, "averages": Rule.SUM}
RULES |= {"alignments": Rule.OR, "order": Rule.FIRST, "conditions": Rule.OR}

FUNCTION_TAG = 0x01000000


class Dialect(NamedTuple):
    """`unit` is the bytes that a record's length counts in."""

    major: int
    unit: int
    has_checksum: bool

    @classmethod
    def of(cls, version: int) -> "Dialect":
        """The version word of 12.2 reads "B22*"."""
        major = ((version >> 24) - ord("A")) * 10 + (version >> 16 & 0xFF) - ord("0")
        if major not in KNOWN_GCCS:
            maker = f"GCC {major}" if 0 < major < 100 else "clang, or a GCC before 7"
            raise MalformedError(
                f"it comes from {maker}, and this shmprof knows GCC "
                f"{KNOWN_GCCS[0]} to {KNOWN_GCCS[-1]}",
                "Build with one of those, or upgrade shmprof.",
            )
        return cls(major, 4, False) if major == 11 else cls(major, 1, True)
