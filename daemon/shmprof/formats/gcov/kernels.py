"""The kernels of daemon/c for flow graphs, with the checks that make them safe."""

import numpy as np
from numpy.typing import NDArray

from shmprof.profile.arrays import Indices
from shmprof.profile.kernels import call

Table = NDArray[np.void]

# Where its record lies; GCC's number for the function with its two checksums; how many it has.
GRAPH = np.dtype(
    [
        *((name, "<i8") for name in ("record", "record_size")),
        ("identity", "S12"),
        *((name, "<u4") for name in ("blocks", "arcs", "counters")),
    ]
)
ARC = np.dtype([(name, "<u4") for name in ("owner", "source", "target", "flags")])


def read_graphs(data: bytes, at: int, unit: int) -> tuple[Table, Table] | None:
    """The graphs and the arcs of the records from `at` on, or None if they are damaged."""
    graphs, arcs = np.empty(len(data) // 20, GRAPH), np.empty(len(data) // 8, ARC)
    count = call("read_graphs", graphs, arcs, data, at, len(data), unit)
    if count < 0 or graphs["blocks"][:count].sum() > len(data):
        return None
    return graphs[:count].copy(), arcs[: graphs["arcs"][:count].sum()].copy()


def solve_graphs(counts: Indices, graphs: Table, arcs: Table) -> None:
    """Fills in the counts of the arcs on the tree. The tables are as `read_graphs` gave them."""
    assert counts.nbytes == 8 * len(arcs) and counts.flags.writeable
    blocks = np.empty((graphs["blocks"].max(initial=0), 3), np.uint64)
    call("solve_graphs", counts, graphs, len(graphs), arcs, blocks)
