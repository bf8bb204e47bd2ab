"""Where a binary's summed counters are, and whether its code adds to them atomically."""

from shmprof.elf.binary import COUNTERS, Binary
from shmprof.elf.gcc_binary import gcov_marks
from shmprof.elf.record import KINDS, Linked, Record, read_record
from shmprof.elf.scan import Writes, find_writes
from shmprof.protocol.region import ROW_PAGES

X86_64 = "EM_X86_64"


def summed_counters(binary: Binary) -> dict[Linked, range]:
    """The addresses of LLVM's counters and of GCC's arcs, by the flag that says they are exact."""
    start, marks = binary.address_of(COUNTERS), gcov_marks(binary) or [0, 0]
    spans = {
        Linked.LLVM_IS_EXACT: range(start, start + binary.size_of(COUNTERS), 8),
        Linked.GCOV_IS_EXACT: range(marks[0], marks[1], 8),
    }
    return {kind: span for kind, span in spans.items() if span}


def lanes_size(binary: Binary) -> int:
    """The bytes of address space that the binary reserves for lanes."""
    spans, areas = summed_counters(binary), (read_record(binary) or Record()).areas
    kinds = (kind for kind, area in zip(KINDS, areas, strict=True) if area)
    return sum(8 * len(spans.get(kind, ())) * ROW_PAGES for kind in kinds)


def exact_kinds(binary: Binary, expects_atomics: bool) -> Linked:
    """
    The kinds of counter that threads cannot lose increments of. This decides only whether users are
    warned, so it looks for bytes, which is quick. On other targets than x86-64 it goes by
    `expects_atomics`, which is what the link's own flags suggest.
    """
    spans = summed_counters(binary)
    if binary.machine != X86_64:
        return Linked(sum(spans) * expects_atomics)
    writes = dict.fromkeys(spans, Writes(0))
    for section in binary.code:
        code, address = binary.read(section), binary.address_of(section)
        for kind, span in spans.items():
            writes[kind] |= find_writes(code, span.start - address, span.stop - address)
    return Linked(sum(kind for kind in spans if writes[kind] == Writes.EXACT))
