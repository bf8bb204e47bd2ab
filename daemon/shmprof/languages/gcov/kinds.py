"""GCC's kinds of counter."""

from shmprof.protocol.manifest import VALUES, Rule

ARCS, TOP_VALUES, INDIRECT_CALLS, FIRST_RUN = 0, 3, 4, 7
SITE_KINDS = (TOP_VALUES, INDIRECT_CALLS)

# By kind. Conditions and paths are both sets of bits, and share a segment.
SEGMENTS = ["arcs", "histograms", "histograms", VALUES, VALUES, "averages", "alignments", "order"]
SEGMENTS += ["conditions", "conditions"]
RULES = {"arcs": Rule.SUM, "histograms": Rule.SUM, "averages": Rule.SUM}
RULES |= {"alignments": Rule.OR, "order": Rule.FIRST, "conditions": Rule.OR}

FUNCTION_TAG = 0x01000000
