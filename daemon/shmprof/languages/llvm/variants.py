"""The top half of a profile's version word, which says what its counters are."""

LOOP_ENTRIES = 1 << 55
IR = 1 << 56
CONTEXT_SENSITIVE = 1 << 57
ENTRY_FIRST = 1 << 58
DEBUG_INFO = 1 << 59
BYTES = 1 << 60
ENTRY_ONLY = 1 << 61
TEMPORAL = 1 << 63

_NAMES = {
    CONTEXT_SENSITIVE: "context-sensitive",
    LOOP_ENTRIES: "loop entries",
    ENTRY_FIRST: "entry first",
    BYTES: "single-byte",
    ENTRY_ONLY: "entry-only",
    TEMPORAL: "temporal",
}
KNOWN = IR | DEBUG_INFO | sum(_NAMES)


def describe(variant: int) -> str:
    extras = [name for bit, name in _NAMES.items() if variant & bit]
    return ", ".join(["IR (PGO)" if variant & IR else "front-end (coverage)", *extras])
